"""Copies history into a log of its own. Ids stay the same, so signatures still hold."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..errors import SessionError
from .entries import AnyEntry, Delivered, Marked, Opened, Queued
from .moving import copy
from .store import FileStore
from .tree import Session


def fork(session: Session, path: str | os.PathLike[str], label: str | None = None) -> None:
    """Write one branch, with its messages and marks, to a new file."""
    branch = session.path(session.find(label)[1] if label else session.head)
    wanted = {session.root, *(entry.id for entry in branch)}
    for entry in branch:
        if isinstance(entry, Opened):
            wanted.update((entry.message, *entry.earlier))
        elif isinstance(entry, Delivered):
            wanted.update(entry.messages)
    entries = [
        replace(entry, parent=session.root) if isinstance(entry, Queued | Marked) else entry
        for entry in list(session.entries.values())
        if entry.id in wanted or (isinstance(entry, Marked) and entry.turn in wanted)
    ]
    write(session, entries, path)


def write(session: Session, entries: Iterable[AnyEntry], path: str | os.PathLike[str]) -> None:
    if Path(path).expanduser().exists():
        raise SessionError(f"{path} exists already. Give a new name for the copy.")
    store = FileStore(path)
    try:
        copy(list(entries), session.store, store)
    finally:
        store.close()
