"""Writes a file whole or not at all, and keeps the copy that undo needs."""

import contextlib
import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from ..runtime.journal import Copy
from .paths import real


def write(path: Path, data: bytes) -> None:
    """An existing file keeps its mode and, where that is permitted, its owner."""
    old = path.stat() if path.exists() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".edit-{os.urandom(6).hex()}")
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if old:
            with contextlib.suppress(OSError, AttributeError):
                os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@dataclass(frozen=True, slots=True)
class FilePlace:
    """A file, or its absence, for the journal. `path` has no links in it."""

    path: Path
    label: str

    def fingerprint(self) -> object:
        if not self._is_plain():
            return None
        try:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except FileNotFoundError:
            return "absent"
        except OSError:
            return None

    def copy(self, limit: int) -> Copy | str:
        if not self._is_plain():
            return "it was not a regular file"
        try:
            if self.path.stat().st_size > limit:
                return "it is larger than undo_megabytes"
            data = self.path.read_bytes()
        except FileNotFoundError:
            made = [folder for folder in self.path.parents if not folder.exists()]
            return Copy(0, lambda: self._restore(None, made))
        except OSError as error:
            return str(error)
        return Copy(len(data), lambda: self._restore(data, []))

    def _is_plain(self) -> bool:
        return real(self.path) == self.path and (os.path.isfile(self.path) or not os.path.lexists(self.path))  # noqa: PTH113

    def _restore(self, data: bytes | None, made: list[Path]) -> None:
        if not self._is_plain():
            raise OSError("a link or a folder is now in its place")
        if data is not None:
            write(self.path, data)
            return
        self.path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for folder in made:
                folder.rmdir()
