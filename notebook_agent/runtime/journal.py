"""What each Turn changed in this process, and the copies that can put it back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from ..session.turns import TurnLog


@dataclass(frozen=True, slots=True)
class Copy:
    """A `caveat` says what the copy and the fingerprint cannot cover."""

    size: int
    restore: Callable[[], None]
    caveat: str = ""


class Place(Protocol):
    """Something that a tool can change, such as a variable or a file."""

    @property
    def label(self) -> str: ...

    def fingerprint(self) -> object:
        """Equal for equal content; None if that cannot be told."""

    def copy(self, limit: int) -> Copy | str:
        """A copy of at most `limit` bytes, or the reason why there is none. It follows `fingerprint`."""


@dataclass(slots=True)
class Change:
    """`other` is the state that the place is not in: the old one, or after an undo the new one."""

    place: Place
    other: Copy | str
    other_print: object
    print: object = None
    undone: bool = False

    @property
    def is_real(self) -> bool:
        return self.print is None or self.print != self.other_print

    @property
    def caveat(self) -> str:
        return self.other.caveat if isinstance(self.other, Copy) else ""

    def follows(self, earlier: "Change") -> bool:
        return self.other_print == earlier.print

    def stands(self) -> bool:
        return self.print is not None and self.place.fingerprint() == self.print


@dataclass(slots=True)
class Restored:
    """What an undo put back, and what it could not, with the reason."""

    restored: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        done = (
            f"Restored {', '.join(dict.fromkeys(self.restored))}." if self.restored else "Restored nothing."
        )
        return "\n".join([done, *(f"Not restored: {line}" for line in self.skipped)])


class Journal:
    """When the copies outgrow `limit` bytes, the oldest go first."""

    def __init__(self) -> None:
        self.limit = 0
        self._turns: dict[str, dict[str, Change]] = {}
        self._calls: dict[str, set[str]] = {}
        self._size = 0

    def before(self, place: Place) -> Change:
        fingerprint = place.fingerprint()
        return Change(place, place.copy(self.limit), fingerprint)

    def after(self, turn: str, call: str, changes: Iterable[Change]) -> list[Change]:
        """Record a call's changes, and return those that made a difference."""
        self._calls.setdefault(turn, set()).add(call)
        known = self._turns.setdefault(turn, {})
        real = []
        for change in changes:
            change.print = change.place.fingerprint()
            if change.is_real:
                real.append(change)
            elif not change.caveat:
                change.other = "unchanged"
            first = known.get(change.place.label)
            if first and first.is_real:
                first.print = change.print
            else:
                known[change.place.label] = change
                self._size += _size(change)
        self._make_room()
        return real

    def rename(self, old: str, new: str) -> None:
        """A replay's changes count as those of the Turn that it replayed."""
        if old in self._turns:
            self._size -= sum(map(_size, self._turns.pop(new, {}).values()))
            self._turns[new] = self._turns.pop(old)
            self._calls[new] = self._calls.pop(old)

    def stands(self, turn: TurnLog, later: Iterable[TurnLog] = ()) -> bool:
        """Whether the Turn ran in this process, and all that it touched is as it, or later Turns, left it."""
        changes = self._turns.get(turn.id)
        for other in later:
            newer = self._turns.get(other.id, {})
            changes = changes and {
                label: newer[label] if label in newer and newer[label].follows(change) else change
                for label, change in changes.items()
            }
        return changes is not None and all(
            not change.undone and not change.caveat and change.stands() for change in changes.values()
        )

    def touched(self, turn: TurnLog) -> set[str]:
        return set(self._turns.get(turn.id, ()))

    def left_by(self, turn: TurnLog) -> list[str]:
        changes = self._turns.get(turn.id, {})
        return [
            label
            for label, c in changes.items()
            if c.is_real and not c.undone and c.place.fingerprint() == c.print
        ]

    def unrecorded(self, turn: TurnLog) -> list[str]:
        """The Turn's effects of which there is no copy."""
        recorded = self._calls.get(turn.id, ())
        names = [
            call.call.name
            for call in turn.story.calls.values()
            if call.intent and call.intent.effect and call.call.id not in recorded
        ]
        return list(dict.fromkeys(names))

    def restore(self, undo: list[TurnLog], redo: list[TurnLog], force: bool) -> Restored:
        report = Restored()
        for turn, undone in [*((turn, True) for turn in reversed(undo)), *((turn, False) for turn in redo)]:
            for label, change in self._turns.get(turn.id, {}).items():
                if change.caveat:
                    report.skipped.append(f"any change inside {label} ({change.caveat})")
                if change.is_real and change.undone != undone:
                    if reason := self._swap(change, force):
                        report.skipped.append(f"{label} ({reason})")
                    else:
                        report.restored.append(label)
            report.skipped += [
                f"what {name} did in Turn {turn.label} (no copy was kept, or it was lost in a restart)"
                for name in self.unrecorded(turn)
            ]
        self._make_room()
        return report

    def _swap(self, change: Change, force: bool) -> str:
        if isinstance(change.other, str):
            return change.other
        if not force and not change.stands():
            return "changed since; force overwrites it"
        now = self.before(change.place)
        try:
            change.other.restore()
        except OSError as error:
            return str(error)
        self._size += _size(now) - _size(change)
        change.other, change.other_print = now.other, now.other_print
        change.print, change.undone = change.place.fingerprint(), not change.undone
        return ""

    def _make_room(self) -> None:
        for changes in self._turns.values():
            if self._size <= self.limit:
                return
            for change in changes.values():
                if self._size > self.limit and _size(change):
                    self._size -= _size(change)
                    change.other = "its copy was dropped to stay within undo_megabytes"


def _size(change: Change) -> int:
    return change.other.size if isinstance(change.other, Copy) else 0
