"""A model behind HTTP: one request from end to end, in whichever format its endpoint speaks."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import SettingError
from ..runtime.model import Emit, ModelError, Request
from ..session.entries import Reply, Usage
from . import prices
from .chat import Chat
from .draft import Counts, Draft, join
from .encoding import Encoder
from .failures import Complaint
from .messages import Messages
from .providers import Endpoint, Provider, Wire, locate
from .responses import Responses
from .truncation import SMALLEST_WINDOW, TruncationGuard
from .windows import ask_window

if TYPE_CHECKING:
    from .transport import Transport

FORMATS: Mapping[Wire, type[Encoder]] = {"chat": Chat, "responses": Responses, "messages": Messages}

HOSTED_STALL_SECONDS = 300.0
SELF_HOSTED_STALL_SECONDS = 1200.0
"""A CPU can take many minutes over a long prompt before the first token."""

_RESERVED = ("model", "messages", "input", "system", "tools", "stream")
_CUT_OFF = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_FAILED = ("error", "insufficient_system_resource", "abort", "schema_enforcement_failed")
_FILTERED = ("content_filter", "refusal")


@dataclass(slots=True)
class _Link:
    """All that holds for as long as the endpoint and the event loop stay the same."""

    endpoint: Endpoint
    loop: asyncio.AbstractEventLoop
    transport: "Transport"
    encoder: Encoder
    listing: prices.Listing
    window: int | None = None
    replied: bool = False
    guard: TruncationGuard = field(default_factory=TruncationGuard)


class WireModel:
    """Makes one attempt per `reply`. The runtime owns retries."""

    def __init__(
        self,
        name: str,
        provider: Provider,
        model: str,
        *,
        wire: Wire | None = None,
        context_window: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self._provider = provider
        self._model = model
        self._wire = wire
        self._given_window = context_window
        self._options = _checked(options or {})
        self._stall: float | None = self._options.pop("stall_timeout", None)
        self._link: _Link | None = None

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    @property
    def context_window(self) -> int | None:
        link = self._link
        if link is None:
            return self._given_window
        if link.endpoint.ollama and link.window and self._given_window:
            return min(link.window, self._given_window)
        return self._given_window or link.window or (SMALLEST_WINDOW if link.endpoint.ollama else None)

    def price(self, usage: Usage) -> float | None:
        """In US dollars. None if the price is unknown, as it is until `prepare` has run."""
        listing = self._link.listing if self._link else prices.UNLISTED
        return listing.price(Counts(usage.input, usage.output, usage.cached))

    async def prepare(self, emit: Emit = lambda delta: None) -> None:
        """Learn the window and the price. Cheap after the first time."""
        await self._connect(emit)

    async def reply(self, request: Request, emit: Emit) -> Reply:
        link = await self._connect(emit)
        endpoint, encoder = link.endpoint, link.encoder
        body = encoder.encode(request)
        if endpoint.ollama:
            await self._learn_window(link)  # It may have been restarted with a smaller one.
            link.guard.check(body, link.window or self._given_window or SMALLEST_WINDOW)

        draft = encoder.open_draft(request, emit)
        slow = endpoint.provider.self_hosted or endpoint.loopback
        stall = self._stall or (SELF_HOSTED_STALL_SECONDS if slow else HOSTED_STALL_SECONDS)
        try:
            ended = await link.transport.stream(encoder.path, body, draft.feed, stall)
        except Complaint as complaint:
            if complaint.about_form and (change := encoder.adapt(complaint.said, request)):
                raise ModelError(change, "retry", 0.0) from None
            raise
        reply = self._finish(draft, link, ended)

        if not link.replied:
            link.replied = True
            if link.window is None and endpoint.provider.self_hosted:
                with suppress(ModelError):
                    await self._learn_window(link)  # Some servers load a model at its first request.
        if endpoint.ollama:
            link.guard.record(body, reply.usage.input)
        return reply

    async def close(self) -> None:
        link, self._link = self._link, None
        await _release(link)

    async def _locate(self, emit: Emit) -> tuple[Endpoint, Mapping[str, Any]]:
        """Where the next request goes, and the options that this server wants by default."""
        return locate(self._provider, self._wire), {}

    def _format(self, endpoint: Endpoint) -> type[Encoder]:
        return FORMATS[endpoint.wire]

    async def _connect(self, emit: Emit) -> _Link:
        endpoint, defaults = await self._locate(emit)
        loop = asyncio.get_running_loop()
        if (link := self._current(endpoint, loop)) is not None:
            return link

        transport, listing = await asyncio.to_thread(_load, endpoint, self._model)
        encoder = self._format(endpoint)(endpoint, self._model, {**defaults, **self._options})
        link = _Link(endpoint, loop, transport, encoder, listing, listing.window)
        try:
            await self._learn_window(link)
        except BaseException:
            await _release(link)
            raise
        if (earlier := self._current(endpoint, loop)) is not None:  # Another request got here first.
            await _release(link)
            return earlier
        replaced, self._link = self._link, link
        await _release(replaced)
        return link

    def _current(self, endpoint: Endpoint, loop: asyncio.AbstractEventLoop) -> _Link | None:
        link = self._link
        return link if link and link.endpoint == endpoint and link.loop is loop else None

    async def _learn_window(self, link: _Link) -> None:
        if link.endpoint.ollama or not (self._given_window or link.window):
            link.window = await ask_window(link.transport, link.endpoint, self._model)

    def _finish(self, draft: Draft, link: _Link, ended: bool) -> Reply:
        where, stop = link.endpoint.shown, (draft.stop or "").lower()
        if not (stop or ended):
            raise ModelError(f"The stream from {where} ended before the reply did.", "retry")
        if stop in _FAILED or "malformed_function_call" in stop:
            raise ModelError(f"{where} could not finish the reply: {stop}.", "retry")
        if stop in _FILTERED:
            raise ModelError(f"{where} withheld the reply ({stop}). Reword the request, or change model.")

        # llama.cpp reports a response as completed even when it ran into the cap.
        cap = link.endpoint.wire == "responses" and link.encoder.options.get("max_tokens")
        cut_off = stop in _CUT_OFF or bool(cap and draft.counts.output >= cap)
        if not cut_off:
            for call in draft.calls:
                draft.complete(call)
        text, reasoning, counts = join(draft.text), join(draft.reasoning), draft.counts
        opaque = {} if cut_off else draft.opaque(text, reasoning)
        cost = counts.cost
        if cost is None and (counts.input or link.listing is prices.FREE):
            cost = link.listing.price(counts)
        return Reply(
            model=self.name,
            text=text,
            reasoning=reasoning,
            calls=tuple(call.close() for call in draft.calls),
            cut_off=cut_off,
            usage=Usage(counts.input, counts.output, counts.cached, cost),
            opaque={"origin": link.encoder.origin, **opaque} if opaque else {},
        )


def _load(endpoint: Endpoint, model: str) -> tuple["Transport", prices.Listing]:
    """The slow imports. On the event loop they would hold up a cancel."""
    from .transport import Transport

    return Transport(endpoint, model), prices.look_up(endpoint, model)


async def _release(link: _Link | None) -> None:
    if link and link.loop is asyncio.get_running_loop():
        await link.transport.close()


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    if reserved := [name for name in _RESERVED if name in options]:
        raise SettingError(f"The agent writes `{reserved[0]}` itself. Remove it from the model's options.")
    stall = options.get("stall_timeout")
    if stall is not None and not (isinstance(stall, int | float) and stall > 0):
        raise SettingError(f"stall_timeout is {stall!r}. Give a number of seconds above 0.")
    try:
        return dict(json.loads(json.dumps(dict(options), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise SettingError(f"The model's options are not JSON: {error}. Use plain values.") from None
