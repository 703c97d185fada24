"""The Session: every entry, the head, and the indexes that follow from them."""

import difflib
import gc
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from ..errors import SessionError
from .context import Context
from .entries import VERSION, AnyEntry, Delivered, Head, Header, Marked, Opened, Queued, Result, Withdrawn
from .lines import damage
from .store import FileStore, MemoryStore, Store
from .turns import TurnLog

E = TypeVar("E", bound=AnyEntry)

# These hang beside the conversation: they belong to no Turn and hold on every branch.
ASIDES = frozenset({Header, Head, Queued, Withdrawn, Marked})
LAST_TIME = 1e10


class Session:
    """Only one thread may change a Session. An agent's is changed on the agent's own thread."""

    def __init__(self, store: Store | None = None) -> None:
        self.store = store or MemoryStore()
        self.entries: dict[str, AnyEntry] = {}
        self.turns: dict[str, TurnLog] = {}
        self.names: dict[str, TurnLog] = {}
        self.messages: dict[str, Queued] = {}
        self.pending: dict[str, Queued] = {}
        self.withdrawn: set[str] = set()
        self.warnings: list[str] = []
        self.root = self.head = ""
        self.on_entry: Callable[[AnyEntry], None] = lambda entry: None
        self._turn_of: dict[str, TurnLog] = {}
        self._context: Context | None = None
        self._draft: list[AnyEntry] | None = None
        self._draft_base = ""
        try:
            with _without_collection():
                self._load()
        except BaseException:
            self.store.close()
            raise

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Session":
        """Open a log to look at, even while an agent writes it."""
        session = cls(FileStore(path, write=False))
        session.store.close()
        return session

    @property
    def last_turn(self) -> TurnLog | None:
        """The Turn that the head is in."""
        return self._turn_of.get(self.head)

    @property
    def context(self) -> Context:
        if self._context is None:
            self._context = Context(self.messages)
            for entry in self.path(self.head):
                self._context.apply(entry)
        return self._context

    def turn_of(self, entry: str) -> TurnLog | None:
        return self._turn_of.get(entry)

    def branch(self, end: str | None = None) -> list[TurnLog]:
        """The Turns that lead to an entry (by default the head), oldest first."""
        turn = self._turn_of.get(end or self.head)
        return list(turn.lineage())[::-1] if turn else []

    def path(self, end: str, start: str | None = None) -> list[AnyEntry]:
        """The entries from after `start` (by default the root) to `end`."""
        entries = []
        while end not in (self.root, start):
            entries.append(self.entries[end])
            end = entries[-1].parent or self.root
        return entries[::-1]

    def find(self, label: str) -> tuple[TurnLog, str]:
        """The Turn and the entry that a label means: a Turn's name or id, with `:N` for its Step N."""
        name, _, number = (label, "", "") if label in self.names else label.partition(":")
        turn = self.names.get(name) or self.turns.get(name)
        if turn is None:
            known = difflib.get_close_matches(name, self.names) or list(self.names)[-8:]
            hint = f"Names in use: {', '.join(known)}. " if known else ""
            raise SessionError(f"No Turn is called {name!r}. {hint}The session's tree shows every label.")
        if not number:
            return turn, turn.end
        steps = turn.story.steps
        if not number.isdecimal() or not 1 <= int(number) <= len(steps):
            raise SessionError(f"Turn {name} has Steps 1 to {len(steps)}, and no Step {number}.")
        return turn, steps[int(number) - 1].end

    def append(self, entry: E, *, sync: bool = False) -> E:
        """Write an entry under the head. If the write fails, nothing changes."""
        if not self.root and not isinstance(entry, Header):
            self.append(Header(version=VERSION))
        while (id := os.urandom(4).hex()) in self.entries:
            pass
        aside = type(entry) in ASIDES
        if (
            not aside
            and type(entry) is not Opened
            and not (self.last_turn and self.last_turn.end == self.head)
        ):
            raise SessionError(
                "The head has left the Turn that this entry is for. Use inject() for late news."
            )
        parent = self._draft_base if aside and self._draft is not None else self.head
        entry = replace(entry, id=id, parent=entry.parent or parent or None, time=entry.time or time.time())
        if aside or self._draft is None:
            self.store.append([entry], sync)
        else:
            self._draft.append(entry)
        self._index(entry)
        if self._context and not aside:
            self._context.apply(entry)
        self.on_entry(entry)
        return entry

    def sync(self) -> None:
        self.store.append([], True)

    def move(self, to: str) -> None:
        if to and to != self.head:
            ahead = self.path(to, self.head) if self._context else []
            extends = bool(ahead) and ahead[0].parent == self.head
            self.append(Head(parent=to), sync=True)
            if extends and self._context:
                for entry in ahead:
                    self._context.apply(entry)
            else:
                self._context = None

    def mark(self, turn: TurnLog, key: str, value: str) -> None:
        if turn.marks.get(key) != value or (key == "name" and self.names.get(value) is not turn):
            self.append(Marked(turn=turn.id, key=key, value=value), sync=True)

    def keep(self, data: bytes, suffix: str) -> str:
        """Store big output beside the log, and return its name."""
        name = f"{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
        if not self.store.has(name):
            self.store.put(name, data)
        return name

    def catch_up(self, longer: "Session") -> None:
        """Take the entries that another copy of this session has gained."""
        for entry in longer.entries.values():
            if entry.id not in self.entries:
                self._index(entry)
        self.warnings += longer.warnings
        self._context = None

    @property
    def drafting(self) -> bool:
        return self._draft is not None

    def begin_draft(self, parent: str) -> None:
        """Hold back the next Turn's entries, so that a replay which matches leaves no history."""
        self._draft, self._draft_base = [], self.head
        self.head, self._context = parent, None

    def commit_draft(self) -> None:
        if self._draft is not None:
            self.store.append(self._draft, True)
            self._draft = None

    def drop_draft(self) -> None:
        if self._draft is not None:
            for entry in self._draft:
                del self.entries[entry.id], self._turn_of[entry.id]
                self.turns.pop(entry.id, None)
            self._draft, self.head, self._context = None, self._draft_base, None

    def _load(self) -> None:
        lines = self.store.read()
        source = str(self.store.path)
        for entry, number in zip(lines.entries, lines.numbers, strict=True):
            if type(entry) is Result and entry.blobs:
                entry = self._without_missing_blobs(entry, f"{source}, line {number}")
            if not entry.id or not 0 < entry.time < LAST_TIME or entry.id in self.entries:
                raise damage(source, number, f"the entry lacks a time, or an id of its own ({entry.id!r})")
            if self.root and entry.parent not in self.entries:
                cause = f"its parent {entry.parent!r} is on no earlier line (it is missing, or in a cycle)"
                raise damage(source, number, cause)
            try:
                self._index(entry)
            except KeyError as error:
                raise damage(source, number, f"the entry cannot follow or refer to {error}") from None
        if lines.torn:
            self.warnings.append(f"{source}: the last line was never finished. The next write sets it aside.")

    def _without_missing_blobs(self, result: Result, where: str) -> Result:
        missing = [blob for blob in result.blobs if not self.store.has(blob.name)]
        self.warnings += [f"{where}: the output {blob.name!r} is not beside the log." for blob in missing]
        return replace(result, blobs=tuple(blob for blob in result.blobs if blob not in missing))

    def _index(self, entry: AnyEntry) -> None:
        """Raises KeyError for an entry that does not fit the ones before it."""
        self.entries[entry.id] = entry
        if type(entry) in ASIDES:
            self._index_aside(entry)
            return
        parent = entry.parent or ""
        if type(entry) is Opened:
            previous = None if parent == self.root else self._turn_of[parent]
            turn = self.turns[entry.id] = TurnLog(entry, previous, self.messages)
            self._claim((*entry.earlier, entry.message))
        else:
            turn = self._turn_of[parent]
            if turn.entries[-1].id != parent:
                raise KeyError(parent)
            if type(entry) is Delivered:
                self._claim(entry.messages)
            turn.add(entry)
        self._turn_of[entry.id] = turn
        self.head = entry.id

    def _index_aside(self, entry: AnyEntry) -> None:
        match entry:
            case Queued():
                self.messages[entry.id] = self.pending[entry.id] = entry
            case Withdrawn():
                self._claim((entry.message,))
                self.withdrawn.add(entry.message)
            case Marked():
                self.turns[entry.turn].marks[entry.key] = entry.value
                if entry.key == "name":
                    self.names[entry.value] = self.turns[entry.turn]
            case Head() if entry.parent and (entry.parent == self.root or entry.parent in self._turn_of):
                self.head = entry.parent
            case Header() if not self.root:
                self.root = self.head = entry.id
            case _:
                raise KeyError(entry.parent)

    def _claim(self, ids: tuple[str, ...]) -> None:
        for id in ids:
            self.pending.pop(self.messages[id].id, None)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Loading makes many objects and no garbage; collecting meanwhile would double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
