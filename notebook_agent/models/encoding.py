"""What the wire formats share when they write a request, and the cache that writes each message once."""

import base64
import hashlib
import json
import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar

from ..runtime.model import Emit, Request
from ..session.context import Message, UserMessage
from ..session.entries import Blob, Call, Reply, Result, ToolSpec
from .draft import Draft, parse_object
from .providers import Endpoint

Json = dict[str, Any]
Load = Callable[[Blob], bytes]

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Encoder(ABC):
    """Writes the requests of one model at one endpoint. A subclass is a wire format."""

    path: ClassVar[str]
    draft: ClassVar[type[Draft]]
    history_field: ClassVar[str] = "messages"
    id_pattern = re.compile(r"[A-Za-z0-9_-]{1,40}")

    def __init__(self, endpoint: Endpoint, model: str, options: Mapping[str, Any]) -> None:
        self.endpoint = endpoint
        self.model = model
        self.options = dict(options)
        self.origin = f"{endpoint.wire} {endpoint.provider.name} {endpoint.host} {model}"
        """Names who may be sent a reply's `opaque`."""
        self._images = endpoint.provider.images
        self._distrusted: dict[int, Reply] = {}
        self._forget()

    def _forget(self) -> None:
        self._setup: tuple[str, tuple[ToolSpec, ...]] | None = None
        self._head = b""
        self._history = bytearray()
        self._messages: tuple[Message, ...] = ()
        # Where each run of replies, or of other messages, starts: as a position and as a byte.
        self._starts = [0]
        self._offsets = [0]

    @abstractmethod
    def fields(self, system: str, tools: Sequence[ToolSpec], options: Json) -> Json:
        """The request without its history, but with any messages that come before the history."""

    @abstractmethod
    def assistant(self, reply: Reply, opaque: Json) -> list[Json]:
        """A past reply. `opaque` is empty unless it came from this endpoint and model."""

    @abstractmethod
    def between(self, results: Sequence[Result], texts: Sequence[str], load: Load) -> list[Json]:
        """All that lies between two replies: the results of the first, then any user messages."""

    def encode(self, request: Request) -> bytes:
        if self._setup != (request.system, request.tools):
            self._head = self._encode_head(request)
            self._setup = (request.system, request.tools)
        self._update(request.messages, request.load)
        with memoryview(self._history) as history:
            # Each message is stored after a comma, which the first in the list must not have.
            return b"".join((self._head, history[self._head.endswith(b"[") :], b"]}"))

    def open_draft(self, request: Request, emit: Emit) -> Draft:
        return self.draft(emit)

    def adapt(self, said: str, request: Request) -> str | None:
        """Change what is sent if that would meet the server's complaint, and say what changed."""
        # A word in the model's name, such as "vision", is no part of the complaint.
        change = self._adapt(re.sub(rf"\b{re.escape(self.model.lower())}\b", "", said), request.messages)
        if change:
            self._forget()
        return change

    def _adapt(self, said: str, messages: Sequence[Message]) -> str | None:
        if re.search(r"encrypted.content|signature|thinking.{0,40}block|'rs_\w+'", said):
            signed = {id(m): m for m in messages if isinstance(m, Reply) and self._opaque(m)}
            if signed:
                self._distrusted |= signed
                return "The server no longer accepts its earlier reasoning, so that is left out."
        shown = self._images and any(self._pictures(m) for m in messages if isinstance(m, Result))
        if shown and re.search(r"image|\bvision|multi-?modal|content must be a string", said):
            self._images = False
            return "The model does not accept these pictures, so pictures are left out."
        return None

    def _encode_head(self, request: Request) -> bytes:
        options = dict(self.options)
        if not request.tools:
            options.pop("tool_choice", None)
            options.pop("parallel_tool_calls", None)
        fields = {"model": self.model, "stream": True} | self.fields(request.system, request.tools, options)
        opening = fields.pop(self.history_field, [])
        present = {name: value for name, value in fields.items() if value is not None}
        return _bytes(present | {self.history_field: opening}).removesuffix(b"]}")

    def _update(self, messages: tuple[Message, ...], load: Load) -> None:
        old = self._messages
        same = len(old)
        if messages[:same] != old:  # Tuples compare by identity first, so this is quick.
            pairs = enumerate(zip(old, messages, strict=False))
            same = next((i for i, (a, b) in pairs if a != b), len(messages))
        if 0 < same < len(messages) and not any(isinstance(m, Reply) for m in messages[same - 1 : same + 1]):
            same -= 1  # The run before goes on, and may be written differently now.
        kept = bisect_right(self._starts, same)
        del self._starts[kept:], self._offsets[kept:], self._history[self._offsets[-1] :]
        self._messages = ()  # If writing fails halfway, the next request starts over.

        for _, group in groupby(messages[self._starts[-1] :], lambda m: isinstance(m, Reply)):
            run = list(group)
            self._history += b"".join(b"," + _bytes(item) for item in self._items(run, load))
            self._starts.append(self._starts[-1] + len(run))
            self._offsets.append(len(self._history))
        self._messages = messages

    def _items(self, run: list[Message], load: Load) -> list[Json]:
        if replies := [m for m in run if isinstance(m, Reply)]:
            return [item for r in replies if r.text or r.calls for item in self.assistant(r, self._opaque(r))]
        results = [m for m in run if isinstance(m, Result)]
        return self.between(results, [m.text for m in run if isinstance(m, UserMessage) and m.text], load)

    def _opaque(self, reply: Reply) -> Json:
        ours = reply.opaque.get("origin") == self.origin and id(reply) not in self._distrusted
        return reply.opaque if ours else {}

    def _pictures(self, result: Result) -> list[Blob]:
        return [blob for blob in result.blobs if blob.mime in IMAGE_TYPES] if self._images else []

    def images(self, result: Result, load: Load) -> list[tuple[str, str]]:
        """The type and base64 of each picture that the model can be shown."""
        images = []
        for blob in self._pictures(result):
            try:
                images.append((blob.mime, base64.b64encode(load(blob)).decode()))
            except OSError:
                continue  # A log can be copied without the folder beside it.
        return images

    def image_urls(self, result: Result, load: Load) -> list[str]:
        return [f"data:{mime};base64,{data}" for mime, data in self.images(result, load)]

    def call_id(self, id: str) -> str:
        """Another provider's id may not be valid here. Its stand-in is the same in every request."""
        if self.id_pattern.fullmatch(id):
            return id
        return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:9]


def describe_tool(tool: ToolSpec, schema_field: str = "parameters") -> Json:
    return {"name": tool.name, "description": tool.description, schema_field: tool.parameters}


def call_name(call: Call) -> str:
    """A model can invent a name that its own server refuses to read back."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"


def call_arguments(call: Call) -> str:
    """Servers refuse a history with broken JSON, so that goes back inside an object."""
    if parse_object(call.arguments) is not None:
        return call.arguments
    return _dumps({"invalid_json": call.arguments} if call.arguments.strip() else {})


def _bytes(value: Json) -> bytes:
    return _dumps(value).encode(errors="replace")
