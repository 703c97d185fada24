"""What observers are shown: each entry as it is logged, and a few things that never are."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ..session.entries import AnyEntry
from .model import Delta


@dataclass(frozen=True, slots=True)
class Requesting:
    """A request goes out. Deltas that came before it, and no reply, belong to a failed attempt."""

    step: int
    model: str
    tokens: int
    window: int | None


@dataclass(frozen=True, slots=True)
class Running:
    """A call has begun. `output` holds the newest pieces of what it prints, and keeps changing."""

    call: str
    output: deque[str]


Event = AnyEntry | Delta | Requesting | Running
Observer = Callable[[Event], None]
