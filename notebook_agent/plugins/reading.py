"""What `read` shows for a file, a folder or a search. The same content always gives the same text."""

import contextlib
import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from ..errors import AgentError
from ..runtime.execution import current_call
from ..runtime.results import MAX_DISPLAY_BYTES
from ..runtime.tools import Output
from .documents import MAX_BYTES, Document, first_bytes, is_binary
from .paths import Credentials, Folder, is_clutter, is_environment, is_log_name, walk

PAGE_CHARACTERS = 24_000
MAX_MATCHES = 100
MAX_SEARCHED_FILES = 20_000
MAX_SEARCHED_BYTES = 512 * 2**20
PICTURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def show_file(path: Path, name: str, start: int, end: int) -> Output:
    data = first_bytes(path, name)
    for magic, mime in PICTURES.items():
        if data.startswith(magic):
            if len(data) > MAX_DISPLAY_BYTES:
                raise AgentError(f"{name} is a picture over {MAX_DISPLAY_BYTES:,} bytes. Shrink a copy.")
            return Output(f"[{name}, a picture]", displays=((mime, data),))
    _check_text(data, name)
    if len(data) > MAX_BYTES:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            about, page = f"{path.stat().st_size:,} bytes", _page(_stream(file), start, end)
    else:
        document = Document(name, data)
        lines = _lines(document.text)
        about, page = f"{len(lines)} lines, version {document.version()}", _page(lines, start, end)
    if "\ufffd" in page:
        about += "; \ufffd marks bytes that are not UTF-8"
    return Output(f"[{name}, {about}]\n{page}")


def show_folder(path: Path, name: str, start: int, end: int, logs: Collection[Path]) -> str:
    """Names only: the notebook's own size changes with every save."""
    secret = Credentials()
    with os.scandir(path) as entries:
        shown = [entry for entry in entries if not _is_passed_over(entry.path, logs)]
    names = sorted(e.name + "/" * os.path.isdir(e) for e in shown if not secret.include(e.path))  # noqa: PTH112
    hidden = f", and {len(shown) - len(names)} with credentials" * (len(names) < len(shown))
    return f"[{name}, a folder of {len(names)} entries{hidden}]\n{_page(names, start, end)}"


def searched_files(root: Path, logs: Collection[Path] = ()) -> Iterator[Path]:
    """A link is left out, as it could lead outside the folder or to credentials."""
    secret = Credentials()

    def is_open(path: str) -> bool:
        return not _is_passed_over(path, logs) and not secret.include(path)

    for entry in walk(root, lambda folder: is_open(str(folder)) and not is_environment(folder)):
        if entry.is_file(follow_symlinks=False) and is_open(entry.path):
            yield Path(entry.path)


def search(folder: Folder, root: Path, text: str, logs: Collection[Path]) -> str:
    notes: list[str] = []
    if root.is_dir():
        found = _search_folder(folder, root, text, logs, notes)
    else:
        _check_text(first_bytes(root, folder.name(root), 8192), folder.name(root))
        found = _search_file(root, folder.name(root), text)
    matches = list(itertools.islice(found, MAX_MATCHES + 1))
    if len(matches) > MAX_MATCHES:
        matches[-1] = "[More lines match. Search for longer text, or in fewer files.]"
    return "\n".join([*(matches or [f"No line in {folder.name(root)} has {text!r}."]), *notes[-10:]])


def _search_folder(
    folder: Folder, root: Path, text: str, logs: Collection[Path], notes: list[str]
) -> Iterator[str]:
    total = 0
    for count, path in enumerate(searched_files(root, logs)):
        if count >= MAX_SEARCHED_FILES or total > MAX_SEARCHED_BYTES or current_call().cancelled.is_set():
            notes.append("[The folder is too large to search whole. Search its subfolders.]")
            return
        name = folder.name(path)
        with contextlib.suppress(OSError, AgentError):
            if is_binary(first_bytes(path, name, 8192)):
                continue
            if (size := path.stat().st_size) > MAX_BYTES:
                notes.append(f"[{name} is large and was left out. Search it alone.]")
            else:
                total += size
                yield from _search_file(path, name, text)


def _search_file(path: Path, name: str, text: str) -> Iterator[str]:
    wanted = text.casefold()
    if path.stat().st_size > MAX_BYTES:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from _matches(f"{name}:", _stream(file), wanted)
    else:
        for place, source in Document(name, first_bytes(path, name)).sources():
            if wanted in source.casefold():
                yield from _matches(f"{name}:{place}", _lines(source), wanted)


def _matches(place: str, lines: Iterable[str], wanted: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if (column := line.casefold().find(wanted)) >= 0:
            start = max(column - 100, 0) if len(line) > 200 else 0
            yield f"{place}{number}: {'…' * bool(start)}{line[start : start + 200]}"


def _is_passed_over(path: str, logs: Collection[Path]) -> bool:
    """These change from one run to the next, and would make a replay differ."""
    name = os.path.basename(path)  # noqa: PTH119 (once per file of a large folder)
    return bool(is_clutter(name) or is_log_name(name)) or path in map(str, logs)


def _check_text(data: bytes, name: str) -> None:
    if is_binary(data):
        raise AgentError(f"{name} is binary, or text that is not UTF-8. Open it with code.")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _stream(file: TextIO) -> Iterator[str]:
    """The lines of a file of any size. One longer than a page is cut just past that length."""
    cancelled, at_start = current_call().cancelled, True
    while not cancelled.is_set() and (piece := file.readline(PAGE_CHARACTERS + 1)):
        if at_start:
            yield piece.removesuffix("\n")
        at_start = piece.endswith("\n")


def _page(lines: Iterable[str], start: int, end: int) -> str:
    start = max(start, 1)
    if 0 < end < start:
        raise AgentError(f"end={end} is before start={start}. Both are line numbers.")
    page: list[str] = []
    room = PAGE_CHARACTERS
    for number, line in enumerate(itertools.islice(lines, start - 1, end if end > 0 else None), start):
        room -= len(line) + 1
        if room < 0 and page:
            page.append(f"[More follows: read with start={number}.]")
            break
        if len(line) > PAGE_CHARACTERS:
            page += [line[:PAGE_CHARACTERS], f"[Line {number} is cut. Any next one is start={number + 1}.]"]
            break
        page.append(line)
    return "\n".join(page) if page or start == 1 else f"[It ends before line {start}.]"
