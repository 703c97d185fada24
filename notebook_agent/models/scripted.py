"""A model that follows a script, for tests and lessons. It is always labelled as scripted."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ..runtime.model import Delta, Emit, ModelError, Request
from ..session.entries import FREE, Call, Reply, Result

Line = str | Call | Reply | Exception | list[str | Call]
Cue = Callable[[Request], Line | Awaitable[Line]]


def call(name: str, /, **arguments: Any) -> Call:
    """A tool call for a script."""
    return Call("", name, json.dumps(arguments, ensure_ascii=False))


class ScriptedModel:
    """Gives the script's replies in order, and keeps each request in `requests`.

    A reply is text, a `call(...)`, a list of those, an exception to raise, or a function (sync or async)
    from the request to one of them. One function in place of the script answers every request.
    `delay` is the seconds between streamed words.
    """

    name = "scripted"

    def __init__(
        self, script: Iterable[Line | Cue] | Cue, *, delay: float = 0, context_window: int | None = None
    ) -> None:
        self.requests: list[Request] = []
        self.context_window = context_window
        self._script = script if callable(script) else iter(script)
        self._delay = delay

    async def reply(self, request: Request, emit: Emit) -> Reply:
        self.requests.append(request)
        await asyncio.sleep(0)
        line = await self._next_line(request)
        if isinstance(line, Exception):
            raise line
        if not isinstance(line, Reply):
            parts = line if isinstance(line, list) else [line]
            if not all(isinstance(part, str | Call) for part in parts):
                raise ModelError(
                    f"A script cannot hold {line!r:.80}. Give text, call(...), or a list of them."
                )
            text = "".join(part for part in parts if isinstance(part, str))
            calls = tuple(part for part in parts if isinstance(part, Call))
            line = Reply(model=self.name, text=text, calls=calls, usage=FREE)
        if line.reasoning:
            emit(Delta("reasoning", line.reasoning))
        pieces: list[Delta | Call] = [Delta("text", word) for word in re.findall(r"\s*\S+|\s+", line.text)]
        for piece in (*pieces, *line.calls):
            emit(piece)
            if self._delay:
                await asyncio.sleep(self._delay)
        return line

    async def close(self) -> None:
        """Nothing is held."""

    async def _next_line(self, request: Request) -> Line:
        spent = ModelError(f"The scripted model has no reply for request {len(self.requests)}. Add one.")
        cue = self._script if callable(self._script) else next(self._script, spent)
        line = cue(request) if callable(cue) else cue
        return await line if inspect.isawaitable(line) else line


def demo() -> ScriptedModel:
    """The model called `demo`: whatever it is asked, it makes one call and says that it is scripted."""

    def reply(request: Request) -> Line:
        advice = "I am a scripted demo and did not read your prompt. Set `model` to get a real answer."
        if isinstance(last := request.messages[-1], Result):
            return f"The call {'ran' if last.status == 'ok' else 'did not run'}. {advice}"
        if any(tool.name == "python" for tool in request.tools):
            return ["This is how a call looks.", call("python", code="sum(range(1, 101))")]
        return advice

    model = ScriptedModel(reply, delay=0.02)
    model.name = "demo (scripted)"
    return model
