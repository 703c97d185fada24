"""Where a child's log is: in the folder beside its parent's, or in memory if that one is."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ...errors import SessionError
from ...runtime.live import LiveTurn, Shared
from ...session.entries import AnyEntry, Told
from ...session.store import FileStore, Store, blob_folder
from ...session.tree import Session

M = TypeVar("M", bound=BaseModel)


class ChildStore:
    """Only the entries are its own. With its parent's `path`, the tools guard that log as their own."""

    def __init__(self, parent: Store, own: Store) -> None:
        self.path = parent.path
        self.read, self.append, self.close = own.read, own.append, own.close
        self.put, self.get, self.has = parent.put, parent.get, parent.has


@contextlib.contextmanager
def opened(parent: Shared, name: str) -> Iterator[Session]:
    store = parent.session.store
    if not store.path:
        # Taken out while in use, so that it never has two writers.
        session = parent.kept.pop(f"log {name}", None) or Session()
        try:
            yield session
        finally:
            parent.kept[f"log {name}"] = session
        return
    folder = blob_folder(store.path)
    path = folder / f"{name}.agent.jsonl"
    if path.parent != folder or path.is_symlink() or folder.is_symlink():
        raise SessionError(f"{name!r} leads outside {folder}, so it was not opened.")
    folder.mkdir(mode=0o700, exist_ok=True)
    with contextlib.closing(ChildStore(store, FileStore(path))) as own:
        yield Session(own)


def note(turn: LiveTurn, fact: BaseModel) -> None:
    """Write a fact into the Turn, durably and unseen by the model. One that comes too late is dropped."""
    if turn.log.stop_reason is None:
        turn.tell(type(fact).__name__.lower(), "", fact.model_dump(mode="json"))
        turn.session.sync()


def read(entry: object, kind: type[M]) -> M | None:
    """What `note` wrote, if this entry is such a fact."""
    if type(entry) is Told and entry.source == kind.__name__.lower():
        with contextlib.suppress(ValidationError):
            return kind.model_validate(entry.data)
    return None


def facts(entries: Sequence[AnyEntry], kind: type[M]) -> list[M]:
    return [fact for entry in entries if (fact := read(entry, kind))]
