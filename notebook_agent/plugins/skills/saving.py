"""From a finished Turn to a skill: a draft for the person to review, and its saving."""

import contextlib
import json
import os
import re
import textwrap
from pathlib import Path

from ...errors import AgentError, TurnError
from ...runtime.approval import visible
from ...runtime.redact import redact
from ...runtime.turn import Turn
from ...session.entries import StopReason
from ...session.turns import CallLog, TurnLog
from ..documents import plain
from ..paths import Folder, StrPath, home
from .header import FILE, PLACE, check_name, read_header

_CODE = {"python": ("code", "python"), "shell": ("command", "sh")}


def draft_skill(turn: Turn | TurnLog, name: str) -> str:
    """The text of a SKILL.md: the Turn's goal, its steers, and its calls with effects that worked.

    Nothing is written. No tool's output is in it, since a skill is read as instructions.
    """
    log = (turn.replayed or turn.log) if isinstance(turn, Turn) else turn
    if log is None or log.stop_reason is not StopReason.COMPLETED:
        raise TurnError("Only a completed Turn can become a skill. Resume this one, or choose another.")
    goal = redact(log.prompt.text.strip())
    summary = textwrap.shorten(goal, 300, placeholder="…")
    description = json.dumps(f"Use for tasks like: {summary}", ensure_ascii=False)
    parts = [f"---\nname: {check_name(name)}\ndescription: {description}\n---", "## Goal", goal]
    if steers := [d.message.text.strip() for d in log.deliveries if d.message.kind == "steer"]:
        parts += ["## Keep in mind", "\n".join("- " + steer.replace("\n", "\n  ") for steer in steers)]
    if worked := [call for call in log.story.calls.values() if _worked(call)]:
        parts += ["## What worked", *map(_shown, worked)]
    # The person must be able to see all that they agree to.
    return visible(plain(redact("\n\n".join(parts)))) + "\n"


def skill_cell(turn: Turn | TurnLog, name: str, folder: StrPath = ".") -> str:
    """The source of a cell that holds the draft, and saves it when it is run."""
    text = draft_skill(turn, name).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return (
        "from notebook_agent.plugins.skills import save_skill\n\n"
        "# Review and edit this draft. Running the cell saves it for later Turns.\n"
        f'save_skill("""\\\n{text}""", {os.fspath(folder)!r})'
    )


def save_skill(text: str, folder: StrPath = ".", *, personal: bool = False) -> Path:
    """Write a new skill, named by its header, to `.agents/skills/` of the folder or, if `personal`, of home.

    It never overwrites. Saving the same text again does nothing, so the call can stay in a notebook.
    """
    text = plain(text).strip() + "\n"
    name = read_header(text).name
    base = Folder(home() if personal else folder)
    path, data = base.path / PLACE / name / FILE, text.encode(errors="replace")
    if not personal and not base.resolve(str(path)).is_relative_to(base.path):
        raise AgentError(f"A link leads {PLACE}/{name} out of {base.path}. Remove it, or use another name.")
    with contextlib.suppress(OSError):
        if path.is_file() and path.read_bytes() == data:
            return path
    if os.path.lexists(path):
        raise AgentError(f"The skill {name} exists already. Edit {path}, or use another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(data)
    except OSError as error:
        raise AgentError(f"Cannot write {path} ({error.strerror}). Save it in another folder.") from None
    return path


def _worked(call: CallLog) -> bool:
    return bool(call.intent and call.intent.effect and call.result and call.result.status == "ok")


def _shown(call: CallLog) -> str:
    arguments = json.loads(call.arguments.strip() or "{}")
    key, language = _CODE.get(call.call.name, ("", ""))
    if isinstance(source := arguments.get(key), str):
        return _fenced(source.strip("\n"), language)
    # Each value on its own: once it is JSON, its escaped quotes would hide a password from redaction.
    hidden = {key: redact(value) if isinstance(value, str) else value for key, value in arguments.items()}
    return f"Call `{call.call.name}`:\n" + _fenced(json.dumps(hidden, ensure_ascii=False, indent=2), "json")


def _fenced(source: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", source))])
    return f"{fence}{language}\n{source}\n{fence}"
