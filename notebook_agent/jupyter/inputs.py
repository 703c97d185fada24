"""The files that agent code reads, so that a re-run can tell whether its inputs are as they were."""

import builtins
import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ..runtime.journal import Change

MAX_FILES = 200
LIBRARIES = (sys.prefix + os.sep, sys.base_prefix + os.sep, "/proc/", "/sys/", "/dev/")


class InputFile:
    """A place that is only ever compared."""

    def __init__(self, path: str) -> None:
        self.label = f"input {path}"
        self._path = path

    def fingerprint(self) -> object:
        try:
            status = os.stat(self._path)  # noqa: PTH116
        except OSError:
            return "absent"
        return status.st_size, status.st_mtime_ns

    def copy(self, limit: int) -> str:
        return "it was only read"


@contextlib.contextmanager
def opened_files() -> Iterator[set[str]]:
    """An audit hook would see more, but could never be taken out of the person's kernel again."""
    paths: set[str] = set()
    originals = builtins.open, io.open

    def watched(file: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(file, str | os.PathLike) and len(paths) < 10 * MAX_FILES:
            paths.add(os.fsdecode(file))
        return originals[1](file, *args, **kwargs)

    builtins.open = io.open = watched
    try:
        yield paths
    finally:
        builtins.open, io.open = originals


def as_inputs(texts: Iterable[str]) -> list[Change]:
    """Those that name a file or folder of the person's, as they are now."""
    existing = (text for text in texts if 0 < len(text) < 1000 and text.strip("./") and os.path.exists(text))  # noqa: PTH110
    paths = sorted(path for path in set(map(os.path.abspath, existing)) if not path.startswith(LIBRARIES))
    places = map(InputFile, paths[:MAX_FILES])
    return [Change(place, "unchanged", place.fingerprint()) for place in places]
