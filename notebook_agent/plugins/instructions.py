"""Puts a project's AGENTS.md files in the system prompt."""

import os
from pathlib import Path

from ..errors import AgentError
from ..runtime.plugins import Plugin, Scope
from ..runtime.redact import redact
from .notices import announce
from .paths import Folder, StrPath
from .project import project_folders, read_markdown

FILE = "AGENTS.md"
MAX_BYTES = 32_000
PREFACE = (
    "The project's instructions follow. A later file overrides an earlier one, and the user all of them."
)


def project_instructions(folder: StrPath = ".", *, max_bytes: int = MAX_BYTES) -> Plugin:
    """The plugin `agents_md`: AGENTS.md of the folder, and of its parents up to the repository's root.

    The files are read when the plugin is loaded. They share `max_bytes`, the nearest first.
    """
    start = Folder(folder).path

    def agents_md(scope: Scope) -> None:
        sections, notices = _gather(start, max_bytes)
        if sections:
            scope.prompt("\n\n".join([PREFACE, *reversed(sections)]))
        announce(scope, FILE, notices)

    return agents_md


def _gather(start: Path, max_bytes: int) -> tuple[list[str], list[str]]:
    """The prompt's sections, the nearest first, and what the person is told of each file."""
    folders, room = project_folders(start), max_bytes
    sections, notices = [], []
    for depth, folder in enumerate(folders):
        if not os.path.lexists(folder / FILE):
            continue
        name = "../" * depth + FILE
        try:
            text, cut = read_markdown(folder / FILE, folders[-1], max(room, 0))
        except AgentError as error:
            notices.append(f"{name} is left out. {error}")
            continue
        size = len(text.encode())
        room = 0 if cut else room - size
        if text.strip():
            sections.append(f"# {name}\n{redact(text).strip()}" + "\n[The rest is cut.]" * cut)
        if cut:
            fate = f"is cut after {size:,} bytes" if size else "is left out"
            notices.append(f"{name} {fate}, as instructions may take {max_bytes:,} bytes. Shorten them.")
        elif text.strip():
            notices.append(f"Following {name} ({size:,} bytes).")
    return sections, notices
