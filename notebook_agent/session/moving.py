"""Moves a Session from one store to another, and loses nothing that either holds."""

import re
from collections.abc import Sequence

from ..errors import SessionError
from .entries import AnyEntry, Result
from .store import Store
from .tree import Session

SPILLED = re.compile(r"\b[0-9a-f]{16}\.txt")


def check_related(session: Session, store: Store) -> set[str]:
    """The ids in the store. One side must hold all that the other does."""
    stored = {entry.id for entry in store.read().entries}
    if not (stored <= session.entries.keys() or stored >= session.entries.keys()):
        raise SessionError(
            f"{store.path or 'The store'} holds other history than this session, so neither was changed. "
            "Give a new path, or load it into an agent that has not run yet."
        )
    return stored


def move(session: Session, store: Store) -> None:
    """If this fails, the session is where it was."""
    if store is session.store:
        return
    stored = check_related(session, store)
    if len(stored) > len(session.entries):
        session.catch_up(Session(store))
    elif missing := [entry for entry in session.entries.values() if entry.id not in stored]:
        copy(missing, session.store, store)
    session.store = store


def copy(entries: Sequence[AnyEntry], source: Store, target: Store) -> None:
    """The blobs go first, so that no entry names one that is not there."""
    for entry in entries:
        if isinstance(entry, Result):
            for name in [*SPILLED.findall(entry.text), *(blob.name for blob in entry.blobs)]:
                if source.has(name) and not target.has(name):
                    target.put(name, source.get(name))
    target.append(entries, True)
