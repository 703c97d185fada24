"""Finds the notebook that this kernel runs, and so its log. It never guesses between two."""

import json
import os
import re
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import SessionError
from ..session.fork import write
from ..session.tree import Session
from .syntax import whole_cell

SUFFIX = ".agent.jsonl"
_RECORDED_CELL = re.compile(r'"cell": ?"([^"#]+)')


@dataclass(frozen=True)
class Location:
    """`cells` are the saved notebook's code cells, as ids and sources."""

    folder: Path
    log: Path
    cells: list[tuple[str | None, str]] = field(default_factory=list)
    remark: str = ""

    def cell_id(self, source: str) -> str | None:
        """For front ends that send no id: that of the one saved cell with this source."""
        ids = [id for id, saved in self.cells if saved.strip() == source.strip()]
        return ids[0] if len(ids) == 1 else None


def _read(notebook: Path) -> dict[str, Any]:
    """A file that is no notebook counts as an empty one. Importing nbformat can take two seconds."""
    try:
        return dict(json.loads(notebook.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def _cells(notebook: Path) -> list[tuple[str | None, str]]:
    try:
        cells = [cell for cell in _read(notebook).get("cells", ()) if cell.get("cell_type") == "code"]
        return [(cell.get("id"), "".join(cell.get("source", ""))) for cell in cells]
    except (AttributeError, TypeError):
        return []


def locate(shell: Any, source: str, cell: str | None, interactive: bool) -> Location:
    folder = Path(shell.starting_dir)
    space = shell.user_ns
    for named in (
        space.get("__vsc_ipynb_file__"),
        space.get("__session__"),
        os.environ.get("JPY_SESSION_NAME"),
    ):
        if isinstance(named, str) and named.endswith(".ipynb"):
            notebook = Path(named) if Path(named).is_absolute() else folder / Path(named).name
            cells = _cells(notebook)
            # A headless run may have inherited the name from the kernel that started it.
            if notebook.is_file() and (interactive or _holds(cells, source, None)):
                return _beside(notebook, cells, cell)
    if not hasattr(shell, "kernel"):
        return _fresh(folder, "")
    saved = {path: _cells(path) for path in sorted(folder.glob("*.ipynb"))}
    found = [path for path, cells in saved.items() if _holds(cells, source, cell)]
    if len(found) > 1:
        ran = [text for text in shell.history_manager.input_hist_raw if text.strip()]
        found = [path for path in found if all(_holds(saved[path], text, None) for text in ran)] or found
    if len(found) > 1 and (logged := [path for path in found if not _is_output(path)]):
        found = logged
    if len(found) == 1:
        return _beside(found[0], saved[found[0]], cell)
    why = (
        f"{' and '.join(path.name for path in found)} all hold this cell"
        if found
        else "no saved one holds this cell"
    )
    return _fresh(folder, f"The notebook cannot be told for certain ({why}), so this is a new session.")


def _holds(cells: list[tuple[str | None, str]], source: str, cell: str | None) -> bool:
    if cell and any(id == cell for id, _ in cells):
        return True
    return not cell and any(saved.strip() == source.strip() for _, saved in cells)


def _is_output(notebook: Path) -> bool:
    """Whether this is the copy that nbconvert or papermill makes of a notebook that it runs."""
    match _read(notebook):
        case {"metadata": {"papermill": {"input_path": str(source)}}} if source:
            pass
        case _:
            source = notebook.name
    return notebook.name.endswith(".nbconvert.ipynb") or Path(source).name != notebook.name


def _fresh(folder: Path, remark: str) -> Location:
    return Location(
        folder, folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}{SUFFIX}", [], remark
    )


def _beside(notebook: Path, cells: list[tuple[str | None, str]], cell: str | None) -> Location:
    """A name can pass to another notebook, as Untitled does after a rename. That one gets NAME.2's log."""
    ours = {cell, *(id for id, _ in cells)}
    logs = [notebook.with_name(notebook.stem + SUFFIX)]
    while logs[-1].exists():
        logs.append(notebook.with_name(f"{notebook.stem}.{len(logs) + 1}{SUFFIX}"))
    recorded = {log: set(_RECORDED_CELL.findall(_text(log))) for log in logs}
    log = next((log for log in logs if recorded[log] & ours), None)
    log = log or next(log for log in logs if not _is_anothers(recorded[log], notebook))
    return Location(notebook.parent, log, cells)


def _text(log: Path) -> str:
    try:
        return log.read_text("utf-8", "replace")
    except OSError:
        return ""


def _is_anothers(recorded: set[str], notebook: Path) -> bool:
    if not recorded or notebook.stem.startswith("Untitled"):
        return bool(recorded)
    others = (path for path in notebook.parent.glob("*.ipynb") if path != notebook)
    return any(id in recorded for path in others for id, _ in _cells(path))


def adopt_history(location: Location) -> str:
    """Give a renamed or copied notebook a copy of the log that recorded its cells. Returns a remark."""
    prompts = {id: source for id, source in location.cells if id and whole_cell(source)}
    if location.log.exists() or not prompts:
        return ""
    best: tuple[int, float, Session, Path] | None = None
    for path in location.folder.glob(f"*{SUFFIX}"):
        if not prompts.keys() & _RECORDED_CELL.findall(_text(path)):
            continue
        try:
            session = Session.read(path)
        except SessionError:
            continue
        turns = session.turns.values()
        shared = {t.cell for t in turns if t.cell in prompts and t.prompt.text.strip() in prompts[t.cell]}
        if shared and (best is None or (len(shared), path.stat().st_mtime) > best[:2]):
            best = (len(shared), path.stat().st_mtime, session, path)
    if best is None:
        return ""
    session, source = best[2:]
    write(session, session.entries.values(), location.log)
    return f"This notebook's cells were recorded in {source.name}, so that history was copied."
