"""What the model is told about the notebook, and whether a recorded Turn was told the same."""

import ast
import contextlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import SettingError
from ..runtime import jobs
from ..runtime.live import LiveTurn
from ..runtime.redact import redact
from ..runtime.results import cap, digest, head_and_tail
from ..session.entries import Compacted, Reply, Told
from ..session.turns import TurnLog
from .history import History
from .names import Names
from .variables import detail, no_such_variable, summarise, user_variables

SOURCE = "notebook"
MAX_VARIABLES = 60
INTRODUCTION = (
    "You work in the user's Jupyter notebook. Their variables already exist: compute with the python tool, "
    "and print what you need to see."
)
_ATTACHED = re.compile(r"\$`([^\W\d]\w*)`")


def attachments(text: str) -> list[str]:
    return list(dict.fromkeys(_ATTACHED.findall(text)))


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


@dataclass
class Briefing:
    """`data` holds digests of what `text` says, for a replay to compare, and the cells, for an export."""

    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)


def _told(turn: TurnLog) -> Iterable[Told]:
    return (entry for entry in turn.entries if isinstance(entry, Told) and entry.source == SOURCE)


def _field(told: Told, name: str) -> dict[str, Any]:
    value = told.data.get(name)
    return value if isinstance(value, dict) else {}


def known_variables(turns: Iterable[TurnLog]) -> dict[str, str]:
    """The digest of each summary that the model still has in its context."""
    known: dict[str, Any] = {}
    for turn in turns:
        for entry in turn.entries:
            if type(entry) is Told and entry.source == SOURCE:
                known |= _field(entry, "variables")
            elif type(entry) is Compacted and entry.summary:
                known = {}
    return {name: value for name, value in known.items() if value}


class Awareness:
    """Its methods read the namespace, so they run on the main thread."""

    def __init__(self, shell: Any, history: History, folder: Path) -> None:
        self.folder = folder.resolve()
        self._shell = shell
        self.history = history
        self._briefed: tuple[LiveTurn | None, int] = (None, 0)
        self._attached: set[str] = set()
        self.prepared: tuple[str, Briefing] | None = None

    def check_attachments(self, text: str) -> None:
        for name in attachments(text):
            if name not in self._shell.user_ns:
                advice = "Run the cell that makes it, or take the $ away."
                raise SettingError(f"{no_such_variable(name, user_variables(self._shell))} {advice}")

    def brief(self, prompt: str, branch: list[TurnLog], window: int, attach: Iterable[str]) -> Briefing:
        """What differs from what the branch has told the model."""
        room, history = cap(window), self.history
        sections: list[str] = []
        data: dict[str, Any] = {}
        lines, data["variables"] = self._variables(prompt, known_variables(branch), 2 * room)
        if lines:
            sections.append("Variables:\n" + "\n".join(lines))
        if (here := self._working_folder()) != ".":
            sections.append(
                f"Python now runs in {here}. Paths for the other tools start at the notebook's folder."
            )
        failure = history.new_failure
        data["cells"] = [redact(head_and_tail(source, 20_000)) for source in history.cells]
        recent = [
            head_and_tail(s, room // 2) for s in history.cells if not failure or s != failure.source.strip()
        ]
        while sum(map(len, recent)) > room:
            del recent[0]
        if recent:
            sections.append("Cells that the user ran:\n```python\n" + "\n\n".join(recent) + "\n```")
        if failure:
            source, trace = (head_and_tail(text, room) for text in (failure.source.strip(), failure.trace))
            sections.append(f"This cell failed:\n```python\n{source}\n```\n{trace}")
            data["error"] = self._error_digest()
        details = {name: detail(name, self._shell.user_ns) for name in attach if name in self._shell.user_ns}
        sections += [head_and_tail(text, 2 * room) for text in details.values()]
        data["attached"] = {name: digest(text) for name, text in details.items()}
        text = "<notebook>\n" + "\n".join(sections) + "\n</notebook>" if sections else ""
        return Briefing(text, {key: value for key, value in data.items() if value})

    def difference(self, record: TurnLog, ignore: set[str]) -> str:
        """What the recorded Turn rested on that is different now, apart from the names to ignore."""
        space = self._shell.user_ns
        first_reply = next((e.time for e in record.entries if isinstance(e, Reply)), float("inf"))
        known = known_variables(list(record.lineage())[:0:-1])
        code = _names_in(record)
        ignore = ignore | (code.written - code.inputs)
        errors = [told.data["error"] for told in _told(record) if "error" in told.data]
        if errors[0] != self._error_digest() if errors else self.history.just_failed:
            return "The last error"
        for told in _told(record):
            if told.time > first_reply and not told.leading:
                break
            known |= _field(told, "variables")
            for name, was in _field(told, "attached").items():
                if name not in ignore and (name not in space or digest(detail(name, space)) != was):
                    return f"`{name}`"
        for name in sorted(code.inputs.union(words(record.prompt.text)) & known.keys() - ignore):
            if known[name] and (name not in space or digest(summarise(space[name])) != known[name]):
                return f"`{name}`"
        return ""

    def _working_folder(self) -> str:
        try:
            return os.path.relpath(Path.cwd(), self.folder)
        except (OSError, ValueError):
            return "another drive, or a deleted folder"

    def _error_digest(self) -> str:
        failure = self.history.failure
        return digest(failure.source.strip() + failure.message) if failure else ""

    def _variables(self, prompt: str, known: dict[str, str], room: int) -> tuple[list[str], dict[str, str]]:
        """Those that the prompt names come first, then those told before, then the newest."""
        names, named, space = list(user_variables(self._shell)), set(words(prompt)), self._shell.user_ns
        order = sorted(names, key=lambda name: (name in named, name in known))[::-1]
        lines: dict[str, str] = {}
        changes = dict.fromkeys(sorted(known.keys() - set(names)), "")
        gone = list(changes)
        untold = 0
        for name in order:
            if name not in known and (len(lines) >= MAX_VARIABLES or room <= 0):
                untold += 1
            elif digest(text := summarise(space.get(name))) != known.get(name):
                lines[name], changes[name] = f"{name}: {text}", digest(text)
                room -= len(lines[name])
        found = [lines[name] for name in names if name in lines]
        found += [f"No longer defined: {', '.join(gone[:MAX_VARIABLES])}"] if gone else []
        return found + ([f"and {untold:,} more"] if untold else []), changes

    async def before_step(self, turn: LiveTurn) -> None:
        session, prompt = turn.session, turn.log.prompt
        fresh = self._briefed != (turn, session.context.summaries)
        self._briefed = (turn, session.context.summaries)
        messages = [
            m for m in session.pending.values() if m.id not in self._attached and m.kind != "follow_up"
        ]
        self._attached.update(message.id for message in messages)
        messages += [prompt, *(d.message for d in turn.log.deliveries)] if turn.opening and fresh else []
        attach = [name for message in messages for name in attachments(message.text)]
        prepared, self.prepared = self.prepared, None
        if prepared and prepared[0] == prompt.text and set(attach) <= set(attachments(prompt.text)):
            briefing = prepared[1]
        elif fresh or attach:
            branch, window = session.branch(), turn.window
            briefing = await jobs.run(lambda: self.brief(prompt.text, branch, window, attach), main=True)
        else:
            return
        self.history.told()
        if briefing.text:
            turn.tell(SOURCE, briefing.text, briefing.data)


def _names_in(record: TurnLog) -> Names:
    names = Names()
    for call in record.story.calls.values():
        if call.call.name == "python" and call.ran:
            with contextlib.suppress(SyntaxError, ValueError, KeyError, TypeError):
                code = json.loads(call.arguments)["code"]
                names.visit(ast.parse(re.sub(r"(?m)^[%!].*", "", code)))
    return names
