"""Finds the skills of a project and of its user."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...errors import AgentError
from ..paths import home, real
from ..project import project_folders, read_markdown
from .header import FILE, MAX_HEADER_BYTES, PLACE, read_header

MAX_SKILLS = 100


@dataclass(frozen=True, slots=True)
class Skill:
    """`label` is its folder as seen from the working folder, which is the same on every machine."""

    name: str
    description: str
    folder: Path
    file: Path
    label: str


def find(start: Path, personal: bool) -> tuple[dict[str, Skill], list[str]]:
    """The skills by name, and the faults of those that are left out. The nearest of one name wins."""
    found: dict[str, Skill] = {}
    faults = []
    for folder, label, project in _candidates(start, personal):
        if folder.name in found:
            continue
        if len(found) == MAX_SKILLS:
            faults.append(f"Skills from {label} on are left out, as {MAX_SKILLS} is the limit. Remove some.")
            break
        try:
            # The user's own skill may be a link to anywhere; a project may have come from anyone.
            within = project or real(folder)
            text, _ = read_markdown((folder if project else within) / FILE, within, MAX_HEADER_BYTES)
            header = read_header(text)
            if header.name != folder.name:
                raise AgentError(f"Its header calls it {header.name}. Give the folder the same name.")
        except AgentError as error:
            faults.append(f"The skill {folder.name} ({label}) is left out. {error}")
        else:
            found[header.name] = Skill(
                header.name, header.description, real(folder), real(folder / FILE), label
            )
    return dict(sorted(found.items())), faults


def _candidates(start: Path, personal: bool) -> Iterator[tuple[Path, str, Path | None]]:
    """Each skill's folder, with its label and the root of its project."""
    folders, own = project_folders(start), home()
    places: list[tuple[Path, str, Path | None]] = [
        (folder, "../" * depth, folders[-1]) for depth, folder in enumerate(folders) if folder != own
    ]
    for base, prefix, project in places + [(own, "~/", None)] * personal:
        try:
            children = sorted((base / PLACE).iterdir())
        except OSError:
            continue
        for child in children:
            if not child.name.startswith(".") and os.path.isdir(child):  # noqa: PTH112 (never raises)
                yield child, f"{prefix}{PLACE}/{child.name}", project
