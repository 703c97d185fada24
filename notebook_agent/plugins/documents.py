"""A text file or notebook as the model sees it, and the replacing of one match in it."""

import difflib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import AgentError
from ..runtime.redact import MARK

MAX_BYTES = 32 * 2**20
BOM = "\ufeff"
_LINE_END = re.compile(r"(?:\r\n|\r(?!\n)|(?<!\r)\n)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def plain(text: str) -> str:
    """With no byte order mark, and one kind of line end."""
    return text.removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n")


def first_bytes(path: Path, name: str, count: int = MAX_BYTES + 1) -> bytes:
    if not path.exists():
        near = difflib.get_close_matches(path.name, [other.name for other in path.parent.glob("*")], 1)
        advice = f"Did you mean {near[0]}?" if near else "Read its folder to see what is there."
        raise AgentError(f"{name} does not exist. {advice}")
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe, socket or device"
        raise AgentError(f"{name} is {kind}. Name a regular file.")
    with path.open("rb") as file:
        return file.read(count)


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8192]


class Document:
    """`text` is what `read` shows: a notebook's cells, or else the file's own text."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.data = data
        self._raw = data.decode(errors="replace")
        self.text = plain(self._raw)
        self.notebook: Any = None
        if name.lower().endswith(".ipynb"):
            self._open_notebook()

    def version(self, text: str | None = None) -> str:
        """Four digits for the file and eight for its content."""
        return _hash(self.name)[:4] + _hash(self.text if text is None else text)[:8]

    def sources(self) -> Iterator[tuple[str, str]]:
        """What can be searched, each with its place in the file."""
        if self.notebook is None:
            yield "", self.text
        else:
            for number, cell in enumerate(self.notebook.cells, 1):
                yield f"cell {number}:", plain(cell.source)

    def replaced(self, old: str, new: str) -> "Document":
        if self._raw.encode() != self.data or is_binary(self.data):
            raise AgentError(f"{self.name} is not UTF-8 text, so it was left alone. Convert it, or use code.")
        old, new = plain(old), plain(new)
        if self.notebook is None:
            [raw] = _replace_once([self._raw], old, new, self.name)
            return Document(self.name, raw.encode())
        from nbformat import from_dict, v4

        cells = self.notebook.cells
        sources = _replace_once([cell.source for cell in cells], old, new, self.name)
        cells = [{**cell, "source": source} for cell, source in zip(cells, sources, strict=True)]
        raw = v4.writes(from_dict({**self.notebook, "cells": cells})) + "\n"
        raw = BOM * self._raw.startswith(BOM) + raw.replace("\n", _line_end(self._raw, 0))
        return Document(self.name, raw.encode())

    def _open_notebook(self) -> None:
        """A notebook that cannot be parsed stays text, so that it can be repaired."""
        from nbformat import v4

        try:
            notebook = v4.reads(self.text)
            text = plain("".join(_cell(number, cell) for number, cell in enumerate(notebook.cells, 1)))
        except (ValueError, AttributeError, TypeError, RecursionError):
            return
        self.notebook, self.text = notebook, text


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _cell(number: int, cell: Any) -> str:
    text: str = f"--- cell {number}, {cell.cell_type}\n" + cell.source + "\n"
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        if output.output_type == "error":
            shown = f"{output.ename}: {output.evalue}"
        else:
            shown = output.get("text") or data.get("text/plain") or ", ".join(data)
        shown = _COLOUR.sub("", shown).rstrip()
        text += f"--- output\n{shown[:1000]}{' […]' * (len(shown) > 1000)}\n"
    return text


def _line_end(text: str, position: int) -> str:
    found = _LINE_END.search(text, position) or _LINE_END.search(text)
    return found[0] if found else "\n"


def _replace_once(texts: list[str], old: str, new: str, name: str) -> list[str]:
    """Any line end matches any other. The replacement takes that of the line it starts on."""
    pattern = re.compile(_LINE_END.pattern.join(map(re.escape, old.split("\n"))))
    found: list[tuple[int, re.Match[str]]] = []
    for index, text in enumerate(texts):
        position = 0
        while len(found) < 2 and (match := pattern.search(text, position)):
            found.append((index, match))
            position = match.start() + 1
    if not found:
        raise AgentError(f"`old` is not in {name}. {_nearest(texts, old)}")
    if len(found) > 1:
        raise AgentError(f"`old` is in {name} more than once. Add the lines around it to make it unique.")
    [(index, match)] = found
    text = texts[index]
    changed = text[: match.start()] + new.replace("\n", _line_end(text, match.start())) + text[match.end() :]
    return [*texts[:index], changed, *texts[index + 1 :]]


def _nearest(texts: list[str], old: str) -> str:
    if MARK in old:
        return f"{MARK} stands for a secret that you were not shown. Match the text beside it."
    lines, wanted = plain("\n".join(texts)).split("\n", 20_000)[:20_000], old.strip("\n").split("\n")
    anchor = max(wanted, key=lambda line: len(line.strip()))
    keys = [line.strip()[:200] for line in lines]
    close = difflib.get_close_matches(anchor.strip()[:200], set(keys) - {""}, 1, 0.5)
    if not close:
        return "Nothing in it is close. Read it again, and copy the text exactly."
    start = max(keys.index(close[0]) - wanted.index(anchor), 0)
    return "The nearest text is:\n" + "\n".join(lines[start : start + len(wanted)])[:2000]
