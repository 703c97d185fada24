"""Calls as code blocks, for a small model that writes better Python there than in a JSON string."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..runtime.model import Delta, Emit, Request
from ..session.entries import Call, Reply, Result, ToolSpec
from .chat import Chat, ChatDraft
from .draft import Counts, Draft, OpenCall, join, parse_object
from .encoding import Json
from .providers import Endpoint

FENCE = "```"
PROTOCOL = (
    "To use a tool, write one code block that is marked with the tool's name, and stop. "
    "Its output comes back to you. The tools:"
)
EXAMPLES = {
    "inspect": "For a question about a table, first see how its values are written:\n"
    f"{FENCE}inspect\nname_of_the_table\n{FENCE}",
    "python": "Say which rows and columns matter, and compute in short lines, without reloading the table:\n"
    f"{FENCE}python\nrows = ...\nresult = ...\nprint(result)\n{FENCE}",
}
_BARE_NAME = re.compile(r"'?[^\W\d].{0,60}(?<!\.)")
_QUOTED_CODE = re.compile(r"\A((?s:.*))^line \d+(: .*)?\n( +.*\n)*", re.MULTILINE)


def _sole_argument(tool: ToolSpec) -> str | None:
    """The name of the one text that the tool needs, if that is all it needs."""
    match tool.parameters.get("required"):
        case [str(name)] if tool.parameters.get("properties", {}).get(name, {}).get("type") == "string":
            return name
    return None


def _describe(tool: ToolSpec) -> str:
    sole = _sole_argument(tool)
    holds = f"the {sole}." if sole else f"JSON of this schema: {json.dumps(tool.parameters)}"
    if sole and len(keys := tool.parameters["properties"]) > 1:
        holds = f"the {sole}, or JSON with the keys {', '.join(keys)}."
    return f"- {tool.name}: {tool.description} The block holds {holds}"


def _guide(tools: Sequence[ToolSpec]) -> str:
    examples = [text for name, text in EXAMPLES.items() if any(tool.name == name for tool in tools)]
    return "\n".join([PROTOCOL, *map(_describe, tools), "", *examples])


def _arguments(tool: ToolSpec, body: str) -> str:
    sole = _sole_argument(tool)
    if not sole or sole in (parse_object(body) or ()):
        return body
    return json.dumps({sole: body}, ensure_ascii=False)


class FencedDraft(ChatDraft):
    """The first block that names a tool ends the reply: what followed would be a guess at its output."""

    def __init__(self, emit: Emit, tools: Sequence[ToolSpec]) -> None:
        super().__init__(emit)
        self._openings = {FENCE + tool.name: tool for tool in tools}
        self._openings[f"{FENCE}py"] = self._openings[f"{FENCE}python"]
        self._held = ""
        self._mid_line = False
        self._call: OpenCall | None = None
        self._indent = 0
        self._body: list[str] = []

    def feed(self, event: Json) -> bool:
        super().feed(event)
        if timings := event.get("timings"):
            cached = timings["cache_n"]
            self.counts = Counts(cached + timings["prompt_n"], timings["predicted_n"], cached)
        if self.stop and self._held:
            self._line(self._held)
        if self._call and not self._call.whole and self.stop == "stop":
            self._close(self._call)
        if self._call and self._call.whole:
            self.stop = "tool_calls"
            return True
        return False

    def say(self, text: str) -> None:
        """Holds back the start of a line for as long as it could be a fence."""
        for part in text.splitlines(keepends=True):
            self._held += part
            fences = [FENCE] if self._call else self._openings
            could_be = not self._mid_line and any(fence.startswith(self._held.strip()) for fence in fences)
            if part.endswith("\n") or not could_be:
                self._line(self._held)

    def _line(self, text: str) -> None:
        fence, indent = "" if self._mid_line else text.strip(), len(text) - len(text.lstrip())
        self._held, self._mid_line = "", not text.endswith("\n")
        if not self._call:
            if tool := self._openings.get(fence):
                self._call, self._indent = self.open_call(None, tool.name), indent
            else:
                super().say(text)
        elif not self._call.whole:
            if fence == FENCE and indent <= self._indent + 3:
                self._close(self._call)
            else:
                self._body.append(text)
                self._emit(Delta("arguments", text))

    def _close(self, call: OpenCall) -> None:
        body = re.sub(rf"(?m)^ {{0,{self._indent}}}", "", join(self._body)).rstrip()
        call.parts.append(_arguments(self._openings[FENCE + call.name], body))
        self.complete(call)


class FencedChat(Chat):
    """Uses blocks while `python` is on offer, for all tools: given two ways to call, the model loops."""

    def __init__(self, endpoint: Endpoint, model: str, options: Mapping[str, Any]) -> None:
        # A reply that is broken off never reports its usage, so llama.cpp is asked to count as it goes.
        super().__init__(endpoint, model, {**options, "timings_per_token": True})
        self._fenced: tuple[ToolSpec, ...] = ()

    def encode(self, request: Request) -> bytes:
        if (fenced := _fenced_tools(request)) != self._fenced:
            self._fenced = fenced
            self._forget()
        return super().encode(as_sent(request))

    def open_draft(self, request: Request, emit: Emit) -> Draft:
        return FencedDraft(emit, tools) if (tools := _fenced_tools(request)) else ChatDraft(emit)

    def assistant(self, reply: Reply, opaque: Json) -> list[Json]:
        if not self._fenced:
            return super().assistant(reply, opaque)
        text = reply.text + "\n" * bool(reply.calls and reply.text[-1:].strip())
        return [{"role": "assistant", "content": text + "\n".join(map(self._block, reply.calls))}]

    def _block(self, call: Call) -> str:
        sole = [_sole_argument(tool) for tool in self._fenced if tool.name == call.name]
        given = parse_object(call.arguments) or {}
        body = next(iter(given.values())) if given and list(given) == sole else call.arguments
        return f"{FENCE}{call.name}\n{body}\n{FENCE}"


def raised(result: Result) -> bool:
    """Whether the code itself failed. It may have run to its end even though the call did not."""
    return result.status == "error" and bool(_QUOTED_CODE.match(result.text))


def as_sent(request: Request) -> Request:
    """The tools are described in the system prompt, and of Python that failed only the error is left.

    A model that sees its failed code writes it again, word for word, whatever it is told.
    """
    if not (tools := _fenced_tools(request)):
        return request
    messages = list(request.messages)
    for n, (reply, result) in enumerate(itertools.pairwise(request.messages)):
        match reply, result:
            case Reply(calls=[Call(name="python")]) as reply, Result() as result if raised(result):
                messages[n] = replace(reply, text="", calls=())
                messages[n + 1] = replace(result, text=_QUOTED_CODE.sub(r"\1", result.text))
            case Reply(calls=[Call(name="python")]), Result(status="ok") as result if _BARE_NAME.fullmatch(
                result.text
            ):
                # The model overlooks a bare name, and answers with one from an earlier result.
                messages[n + 1] = replace(result, text=f"The code printed: {result.text}")
    return Request(f"{request.system}\n\n{_guide(tools)}".lstrip(), (), tuple(messages), request.load)


def _fenced_tools(request: Request) -> tuple[ToolSpec, ...]:
    return request.tools if any(tool.name == "python" for tool in request.tools) else ()
