"""Where a Session's bytes go: a private, locked, fsynced file, or memory."""

import contextlib
import os
import re
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from filelock import lock_descriptor

from ..errors import SessionError
from .entries import AnyEntry
from .git import exclude
from .lines import Lines, decode, encode

BLOB_NAME = re.compile(r"[\w-]+\.[a-z]+")


class Store(Protocol):
    @property
    def path(self) -> Path | None: ...

    def read(self) -> Lines:
        """All that is stored. Reading changes nothing."""

    def append(self, entries: Sequence[AnyEntry], sync: bool) -> None:
        """Store all of the entries or none. With `sync`, they and all before them survive a power cut."""

    def put(self, name: str, data: bytes) -> None: ...

    def get(self, name: str) -> bytes: ...

    def has(self, name: str) -> bool: ...

    def close(self) -> None: ...


class MemoryStore:
    path = None

    def __init__(self) -> None:
        self._blobs: dict[str, bytes] = {}

    def read(self) -> Lines:
        return Lines([], [])

    def append(self, entries: Sequence[AnyEntry], sync: bool) -> None:
        """The Session itself holds the entries."""

    def put(self, name: str, data: bytes) -> None:
        self._blobs[name] = data

    def get(self, name: str) -> bytes:
        return self._blobs[name]

    def has(self, name: str) -> bool:
        return name in self._blobs

    def close(self) -> None:
        """Nothing is held."""


def blob_folder(log: Path) -> Path:
    return log.with_name(log.name.removesuffix(".jsonl") + ".d")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class OnDisk:
    """What stores in a file share: a folder of blobs beside it, where the model's tools can read them."""

    _failures: tuple[type[Exception], ...] = (OSError,)

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._folder = blob_folder(self.path)

    def put(self, name: str, data: bytes) -> None:
        with self._explained("write"):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            # A name promises its content, so a blob appears whole or not at all.
            path, part = self._blob(name), self._blob("unfinished.part")
            with open(part, "wb", opener=_private) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            part.replace(path)
            _sync_folder(self._folder)

    def get(self, name: str) -> bytes:
        with self._explained("read"):
            return self._blob(name).read_bytes()

    def has(self, name: str) -> bool:
        try:
            return self._blob(name).is_file()
        except (SessionError, OSError):
            return False

    def _make_private(self, new: bool) -> None:
        exclude(self.path, self._folder)
        if new:
            with contextlib.suppress(OSError):
                self.path.chmod(0o600)

    def _blob(self, name: str) -> Path:
        path = self._folder / name
        if not BLOB_NAME.fullmatch(name) or path.is_symlink() or self._folder.is_symlink():
            raise SessionError(f"{name!r} leads outside {self._folder}, so it was not opened.")
        return path

    def _changed(self) -> SessionError:
        return SessionError(
            f"{self.path} was replaced, changed or deleted while in use, so nothing more was written. "
            "Open the session again (in a notebook, %reload_ext notebook_agent) to go on from what is there."
        )

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            cause = getattr(error, "strerror", None) or error
            raise SessionError(
                f"Cannot {verb} the session log {self.path}: {cause}. Put that right, or "
                'set `session` to a path that works (in a notebook, %config AgentMagics.session = "PATH").'
            ) from error


class FileStore(OnDisk):
    """One writer at a time. With `write=False` it takes no lock and touches nothing."""

    def __init__(self, path: str | os.PathLike[str], *, write: bool = True) -> None:
        super().__init__(path)
        self._size = 0
        self._torn = b""
        self._unfinished = False
        self._written = False
        with self._explained("open"):
            self._file = open(self.path, "a+b" if write else "rb", 0, opener=_private)  # noqa: SIM115
            self._identity = os.fstat(self._file.fileno())
            if write:
                self._lock()

    def read(self) -> Lines:
        with self._explained("read"):
            self._file.seek(0)
            data = self._file.read()
        lines = decode(data, str(self.path))
        self._size, self._torn = len(data), lines.torn
        self._unfinished = bool(lines.entries) and not lines.torn and not data.endswith(b"\n")
        return lines

    def append(self, entries: Sequence[AnyEntry], sync: bool) -> None:
        data = b"\n" * self._unfinished + b"".join(map(encode, entries))
        with self._explained("write"):
            self._check_same_file()
            if self._torn:
                self.put(f"torn-{time.time_ns()}.txt", self._torn)
                self._size = self._file.truncate(self._size - len(self._torn))
                self._torn = b""
            if not self._written:
                self._make_private(new=not self._size)
                _sync_folder(self.path.parent)
                self._written = True
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[self._file.write(rest) :]
                if sync:
                    os.fsync(self._file.fileno())
            except OSError:
                self._file.truncate(self._size)
                raise
        self._size += len(data)
        self._unfinished = False

    def close(self) -> None:
        self._file.close()
        _writers.discard(self)

    def _lock(self) -> None:
        if lock_descriptor(self._file.fileno(), blocking=False):
            _writers.add(self)
            return
        self._file.close()
        ours = any(os.path.samestat(writer._identity, self._identity) for writer in list(_writers))
        holder, advice = (
            ("agent of this process", "Call close() on that one")
            if ours
            else ("kernel or program", "Shut that one down")
        )
        raise SessionError(
            f"{self.path} is open in another {holder}, and a session has one writer. "
            f"{advice}, or set `session` to another file."
        )

    def _check_same_file(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            now = self.path.stat()
            if os.path.samestat(now, self._identity) and now.st_size == self._size:
                return
        raise self._changed()


_writers: weakref.WeakSet[FileStore] = weakref.WeakSet()


def _let_go() -> None:
    """A forked child, such as a pool's worker, would otherwise hold the lock after its parent has gone."""
    for writer in list(_writers):
        writer.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)


def _sync_folder(folder: Path) -> None:
    """Make a new file's name durable, where the system lets a folder be synced."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
