"""Putting a model into the cache, whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ...errors import SettingError
from .extra import require
from .source import Source, locate


def is_fetched(name: str = "") -> bool:
    """Whether the model's file is on this machine. Uses no network."""
    return locate(name).path.is_file()


def fetch(name: str = "") -> Path:
    """Download and convert the model unless that has been done, and return its GGUF file."""
    source = locate(name)
    if source.path.is_file():
        return source.path
    if not source.repo:
        raise source.missing()
    require("gguf", "huggingface_hub", "numpy", "tqdm", "xllamacpp")
    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        with _lock(source):
            if not source.path.is_file():
                _install(source)
    except OSError as error:
        raise SettingError(
            f"Could not store {source.name}: {error}. Make that folder writable and give it room, or set "
            "NOTEBOOK_AGENT_CACHE (models) or HF_HOME (downloads) to another."
        ) from error
    return source.path


@contextmanager
def _lock(source: Source) -> Iterator[None]:
    lock = FileLock(f"{source.path}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process that is fetching {source.name}.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _install(source: Source) -> None:
    from .convert import convert
    from .hub import download_file, download_weights

    # The name is fixed, so what a killed process left behind is cleared by the next.
    scratch = Path(f"{source.path}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        if source.file:
            made = download_file(source, scratch)
        else:
            made = scratch / source.path.name
            convert(*download_weights(source, scratch), made)
        with made.open("r+b") as file:
            os.fsync(file.fileno())
        made.replace(source.path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
