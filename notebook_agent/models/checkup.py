"""Three small requests that show whether a model can do an agent's work."""

import secrets
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from ..errors import AgentError
from ..runtime.model import Delta, Model, Request
from ..session.context import Message, UserMessage
from ..session.entries import Call, Result, ToolSpec
from .draft import parse_object

SMALLEST_USEFUL_WINDOW = 4096

_SYSTEM = "You are being checked. Do exactly what is asked, briefly."
_LOOKUP = ToolSpec(
    "lookup",
    "Look up the code of a record.",
    {"type": "object", "properties": {"record": {"type": "integer"}}, "required": ["record"]},
)


class Finding(NamedTuple):
    name: str
    ok: bool
    detail: str


async def check(model: Model) -> AsyncIterator[Finding]:
    """Yield `key`, `streaming`, `tools` and `window`; only `key` if no request gets through."""
    events: list[Delta | Call] = []
    started = time.monotonic()
    try:
        await model.reply(_request(UserMessage("Count from 1 to 20.")), events.append)
    except AgentError as error:
        yield Finding("key", False, str(error))
        return
    yield Finding("key", True, f"{model.name} answered in {time.monotonic() - started:.1f} s.")

    pieces = sum(isinstance(event, Delta) and event.kind != "status" for event in events)
    if pieces > 1:
        yield Finding("streaming", True, f"The reply came in {pieces} pieces.")
    else:
        yield Finding(
            "streaming", False, "The reply did not stream. Turn on streaming in the server or proxy."
        )

    try:
        yield Finding("tools", *await _round_trip(model))
    except AgentError as error:
        yield Finding("tools", False, str(error))

    yield Finding("window", *_judge_window(model.context_window))


async def _round_trip(model: Model) -> tuple[bool, str]:
    question = UserMessage("Call lookup for record 7, then tell me its code.")
    first = await model.reply(_request(question, tools=(_LOOKUP,)), lambda event: None)
    if not first.calls:
        return False, "The model made no call. Turn on tool calling in the server, or change model."
    if first.cut_off or any(c.name != "lookup" or parse_object(c.arguments) is None for c in first.calls):
        return False, "The model's call was cut off or malformed. Raise max_tokens, or change model."

    code = str(secrets.randbelow(900) + 100)
    results = [Result(call=call.id, text=f"The code is {code}.") for call in first.calls]
    second = await model.reply(_request(question, first, *results, tools=(_LOOKUP,)), lambda event: None)
    if code not in second.text:
        return False, "The model called the tool but did not report its result. Try a stronger model."
    return True, "The model called a tool and reported its result."


def _judge_window(window: int | None) -> tuple[bool, str]:
    if window is None:
        return False, "Neither the server nor the price list gives the window. Set context_window."
    if window < SMALLEST_USEFUL_WINDOW:
        return False, f"{window:,} tokens is too few. Load the model with {SMALLEST_USEFUL_WINDOW:,} or more."
    return True, f"{window:,} tokens."


def _request(*messages: Message, tools: tuple[ToolSpec, ...] = ()) -> Request:
    return Request(_SYSTEM, tools, messages, lambda blob: b"")
