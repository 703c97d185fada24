"""A reply while it streams. Each wire format reads its own events into one of these."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from ..runtime.model import Delta, Emit
from ..session.entries import Call

Span = list[int | None]
"""Where a piece lies in the reply's text or reasoning, so that `opaque` need not repeat the words."""


@dataclass(slots=True)
class OpenCall:
    id: str = ""
    name: str = ""
    parts: list[str] = field(default_factory=list)
    whole: bool = False

    def close(self) -> Call:
        return Call(self.id, self.name, join(self.parts).strip() or ("{}" if self.whole else ""))


@dataclass(slots=True)
class Counts:
    """`cached` and `written` (to the cache) are parts of `input`. `cost` is the server's own figure."""

    input: int = 0
    output: int = 0
    cached: int = 0
    written: int = 0
    cost: float | None = None


class Draft(ABC):
    def __init__(self, emit: Emit) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[OpenCall] = []
        self.counts = Counts()
        self.stop: str | None = None
        """Why the model stopped, in the server's own word."""
        self._emit = emit
        self._released = 0

    @abstractmethod
    def feed(self, event: dict[str, Any]) -> bool:
        """Take one event, and say whether it was the last."""

    @abstractmethod
    def opaque(self, text: str, reasoning: str) -> dict[str, Any]:
        """What the provider needs back besides the text, the reasoning and the calls."""

    def say(self, text: str) -> None:
        if text:
            self._emit(Delta("text", text))
            self.text.append(text)

    def think(self, text: str) -> None:
        if text:
            self._emit(Delta("reasoning", text))
            self.reasoning.append(text)

    def open_call(self, id: str | None, name: str | None) -> OpenCall:
        self.calls.append(call := OpenCall(id or "", name or ""))
        return call

    def extend(self, call: OpenCall, arguments: str) -> None:
        if not arguments:
            return
        self._emit(Delta("arguments", arguments))
        call.parts.append(arguments)
        if arguments.rstrip().endswith("}") and parse_object("".join(call.parts)) is not None:
            self.complete(call)

    def complete(self, call: OpenCall) -> None:
        """Emit every whole call that no unfinished one comes before."""
        call.whole = True
        for waiting in self.calls[self._released :]:
            if not (waiting.whole and waiting.name):
                break
            self._released += 1
            self._emit(waiting.close())


def join(parts: list[str]) -> str:
    """Mends a character that was split between two chunks, so that the text can be written as UTF-8."""
    return "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_object(text: str) -> dict[str, Any] | None:
    try:
        value = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):  # A lone surrogate is a TypeError.
        return None
    return value if isinstance(value, dict) else None


class Spans:
    """Finds pieces in a whole, in order."""

    def __init__(self, whole: str) -> None:
        self._whole = whole
        self._at = 0

    def of(self, piece: str) -> Span | str:
        """A piece that is not part of the whole stands for itself."""
        start = self._whole.find(piece, self._at) if piece else -1
        if start < 0:
            return piece
        self._at = start + len(piece)
        # An open end keeps the last words even if redaction changes the length.
        return [start, None if self._at == len(self._whole) else self._at]


def piece(whole: str, span: Span | str) -> str:
    return span if isinstance(span, str) else whole[span[0] : span[1]]
