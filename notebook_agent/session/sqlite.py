"""A Session in an SQLite database: one row for each line of the log."""

import os
import sqlite3
from collections.abc import Sequence

from .entries import AnyEntry
from .lines import Lines, decode, encode
from .store import OnDisk


class SqliteStore(OnDisk):
    """It holds no lock between writes, so its plugin can be replaced. A second writer is noticed instead."""

    _failures = (OSError, sqlite3.Error)

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._rows = 0
        with self._explained("open"):
            if not self.path.exists():
                self.path.touch(0o600)
            self._identity = self.path.stat()
            self._database = sqlite3.connect(self.path, check_same_thread=False)
            try:
                self._database.execute(
                    "CREATE TABLE IF NOT EXISTS entries (line INTEGER PRIMARY KEY, json TEXT NOT NULL)"
                )
            except sqlite3.Error:
                self.close()
                raise
            self._make_private(new=False)

    def read(self) -> Lines:
        with self._explained("read"):
            rows = self._database.execute("SELECT line, json FROM entries ORDER BY line").fetchall()
        self._rows = rows[-1][0] if rows else 0
        return decode("".join(f"{text}\n" for _, text in rows).encode(), str(self.path))

    def append(self, entries: Sequence[AnyEntry], sync: bool) -> None:
        """Every transaction is synced, asked or not."""
        rows = [(n, encode(entry).decode().rstrip("\n")) for n, entry in enumerate(entries, self._rows + 1)]
        with self._explained("write"):
            if not (self.path.exists() and os.path.samestat(self.path.stat(), self._identity)):
                raise self._changed()
            try:
                with self._database:
                    self._database.executemany("INSERT INTO entries VALUES (?, ?)", rows)
            except sqlite3.IntegrityError:
                raise self._changed() from None
        self._rows += len(rows)

    def close(self) -> None:
        self._database.close()
