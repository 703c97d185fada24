"""A loopback server that plays back prepared answers, and the few words that the tests write them in."""

import asyncio
import json
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pytest

from notebook_agent.runtime.model import Model, ModelError, Request
from notebook_agent.session.context import Message, UserMessage
from notebook_agent.session.entries import Reply, Result, ToolSpec

LOOKUP = ToolSpec(
    "lookup",
    "Look up a record.",
    {"type": "object", "properties": {"i": {"type": "integer"}}, "required": ["i"]},
)
HELLO = UserMessage("Hello")
KEY = "sk-dummy-0123456789"
DONE = "data: [DONE]\n\n"


@dataclass
class Answer:
    """Each piece is written as one chunk; a dict as an event. An Event is waited for, and None hangs up."""

    pieces: Iterable[dict[str, Any] | str | bytes | threading.Event | None]
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict[str, str]
    raw: bytes
    port: int

    @property
    def body(self) -> Any:
        return json.loads(self.raw)


class Stage(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.answers: list[Answer] = []
        self.pages: dict[str, Any] = {}
        """JSON by path, for all but a model request."""
        self.requests: list[Seen] = []
        self.visits: list[Seen] = []
        self.over = threading.Event()

    def play(self, *pieces: Any) -> None:
        self.answers.append(Answer(pieces))

    def refuse(self, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        body = {"error": {"message": body}} if isinstance(body, str) else body
        self.answers.append(Answer([json.dumps(body)], status, headers or {}))

    @property
    def sent(self) -> Any:
        return self.requests[-1].body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Stage

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        stage, path = self.server, self.path.partition("?")[0]
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.path, {k.lower(): v for k, v in self.headers.items()}, raw, self.client_address[1])
        if path.endswith(("/completions", "/responses", "/messages")):
            stage.requests.append(seen)
            answer = stage.answers.pop(0) if stage.answers else Answer(_FINE[path.rpartition("/")[2]])
        else:
            stage.visits.append(seen)
            page = stage.pages.get(path, Answer(["404 page not found"], 404))
            answer = page if isinstance(page, Answer) else Answer([json.dumps(page)])
        self.close_connection = True
        self._write(answer)

    do_GET = do_POST

    def _write(self, answer: Answer) -> None:
        self.send_response_only(answer.status)
        for name, value in {"Transfer-Encoding": "chunked", **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in answer.pieces:
            if piece is None or (isinstance(piece, threading.Event) and not piece.wait(20)):
                return
            if not isinstance(piece, threading.Event):
                text = f"data: {json.dumps(piece)}\n\n" if isinstance(piece, dict) else piece
                data = text.encode() if isinstance(text, str) else text
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")
        self.close_connection = False

    def log_message(self, *arguments: Any) -> None:
        pass


def chunk(finish: str | None = None, **delta: Any) -> dict[str, Any]:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def fragment(arguments: Any = "", name: str | None = None, **rest: Any) -> dict[str, Any]:
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **rest}])


def usage(**counts: Any) -> dict[str, Any]:
    return {"choices": [], "usage": counts}


def completed(status: str = "completed", **response: Any) -> dict[str, Any]:
    return {"type": f"response.{status}", "response": {"status": status, **response}}


def stopped(reason: str = "end_turn", **counts: int) -> list[dict[str, Any]]:
    return [
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": counts},
        {"type": "message_stop"},
    ]


_FINE: dict[str, list[Any]] = {
    "completions": [chunk("stop", content="Fine."), DONE],
    "responses": [completed()],
    "messages": stopped(),
}


class Talk:
    """Blocking requests to one model, all on one event loop."""

    def __init__(self, model: Model, runner: asyncio.Runner) -> None:
        self.model = model
        self.run = runner.run
        self.events: list[Any] = []
        self.watch: Callable[[Any], object] = lambda event: None

    def request(self, *messages: Message, **fields: Any) -> Request:
        defaults = {"system": "Be brief.", "tools": (LOOKUP,), "load": lambda blob: blob.name.encode()}
        return Request(messages=messages or (HELLO,), **defaults | fields)

    def ask(self, *messages: Message, **fields: Any) -> Reply:
        self.events.clear()
        return self.run(self.model.reply(self.request(*messages, **fields), self._emit))

    def fail(self, *messages: Message, **fields: Any) -> ModelError:
        with pytest.raises(ModelError) as caught:
            self.ask(*messages, **fields)
        return caught.value

    def streamed(self, kind: str) -> str:
        return "".join(event.text for event in self.events if getattr(event, "kind", None) == kind)

    def _emit(self, event: Any) -> None:
        self.events.append(event)
        self.watch(event)


def answered(reply: Reply) -> tuple[Message, ...]:
    """The conversation after `reply`, as it would be read back from the log."""
    stored = replace(reply, opaque=json.loads(json.dumps(reply.opaque)))
    return (HELLO, stored, *(Result(call=call.id, text="blue") for call in reply.calls))
