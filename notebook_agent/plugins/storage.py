"""Keeps the session in SQLite."""

from ..runtime.plugins import Plugin, Scope
from ..session.sqlite import SqliteStore
from .paths import StrPath


def sqlite_storage(path: StrPath) -> Plugin:
    """The plugin `storage`. The session so far is copied to the database, or continued from it."""

    def storage(scope: Scope) -> None:
        store = SqliteStore(path)
        scope.on_unload(store.close)
        scope.storage(store)

    return storage
