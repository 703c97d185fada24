"""One call of `edit`: whether it may be made, how it looks, and whether a crash left it made."""

import difflib
import itertools
import os
import re
from pathlib import Path

from ..errors import AgentError
from ..runtime.execution import current_call
from ..runtime.tools import Output, Preview
from .documents import BOM, MAX_BYTES, Document, first_bytes, plain
from .paths import Folder, is_log_name, log_paths
from .writing import FilePlace, write

CONTEXT_LINES = 3


class Edit:
    def __init__(self, folder: Folder, path: str, old: str, new: str) -> None:
        self._path = folder.resolve(path)
        self._name = folder.name(self._path)
        self._old, self._new = old, new
        if any(map(is_log_name, Path(self._name).parts)) or any(
            map(self._path.is_relative_to, log_paths(current_call().turn))
        ):
            raise AgentError(f"{self._name} is part of a session log, which is never edited.")
        self._exists = os.path.lexists(self._path)
        data = first_bytes(self._path, self._name) if self._exists or old else b""
        if len(data) > MAX_BYTES:
            raise AgentError(f"{self._name} is over {MAX_BYTES >> 20} MB, too large to edit. Use code.")
        self._now = Document(self._name, data)

    def preview(self) -> Preview:
        header = f"--- {self._name if self._exists else '/dev/null'}\n+++ {self._name}"
        return Preview("\n".join([header, *_hunks(self._now.text, self._planned().text)]), "diff")

    def make(self) -> Output:
        after, call = self._planned(), current_call()
        checkpoint = call.checkpoint(FilePlace(self._path, f"file {self._name}"))
        try:
            write(self._path, after.data)
        finally:
            call.changed([checkpoint])
        return self._report(self._now.text, after, created=not self._exists)

    def reconcile(self) -> Output | None:
        """None if the file is as it was before the edit."""
        text, old, new = self._now.text, plain(self._old), plain(self._new)
        if not old:
            if not self._exists or (new and not text):
                return None
            if text == Document(self._name, new.encode()).text:
                return self._report("", self._now, created=True)
        elif (seen := _last_seen(self._now)) == self._now.version():
            return None
        elif new:
            for match in itertools.islice(re.finditer(re.escape(new), text), 100):
                before = text[: match.start()] + old + text[match.end() :]
                if self._now.version(before) == seen:
                    return self._report(before, self._now, created=False)
        raise AgentError(f"{self._name} has changed, perhaps by this edit. Read it.")

    def _planned(self) -> Document:
        name, now = self._name, self._now
        if self._exists and not (os.access(self._path, os.W_OK) and self._path.stat().st_mode & 0o222):
            raise AgentError(f"{name} is read-only. Ask the user whether it may be changed.")
        if not self._old:
            if now.data.removeprefix(BOM.encode()):
                raise AgentError(f"{name} exists already. Read it, and give the text to replace as `old`.")
            return Document(name, now.data + self._new.encode())
        if self._old == self._new:
            raise AgentError("`old` and `new` are the same. Put the changed text in `new`.")
        seen = _last_seen(now)
        if seen != now.version():
            cause = f"{name} has changed since you read it" if seen else f"You have not seen {name} yet"
            raise AgentError(f"{cause}. Read it, wait for the result, and edit it in your next reply.")
        return now.replaced(self._old, self._new)

    def _report(self, before: str, after: Document, *, created: bool) -> Output:
        signs = [line[0] for line in _hunks(before, after.text)]
        verb = "created" if created else "edited"
        return Output(
            f"[{self._name} {verb}, version {after.version()}]",
            changes=(f"{verb} {self._name} (+{signs.count('+')} -{signs.count('-')})",),
        )


def _last_seen(document: Document) -> str | None:
    """The file's version in the newest result on this branch that the model could act on.

    Asking the log makes this hold through restarts, replays and branches.
    """
    pattern = re.compile(rf"^\[.*, version ({document.version('')[:4]}[0-9a-f]{{8}})\b", re.MULTILINE)
    steps = (step for turn in current_call().turn.log.lineage() for step in reversed(turn.story.steps))
    for age, step in enumerate(steps):
        # The model wrote this reply before it had the results of the reply's reads.
        tools = ("read", "edit") if age else ("edit",)
        for call in reversed(step.calls):
            if call.call.name in tools and call.result and (match := pattern.search(call.result.text)):
                return match[1]
    return None


def _hunks(before: str, after: str) -> list[str]:
    """A unified diff without its header. The ends that agree are cut first, as difflib is slow on them."""
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    head = max(_agreeing(old, new) - CONTEXT_LINES, 0)
    old, new = old[head:], new[head:]
    tail = max(_agreeing(old[::-1], new[::-1]) - 2 * CONTEXT_LINES, 0)
    lines = difflib.unified_diff(old[: len(old) - tail], new[: len(new) - tail], n=CONTEXT_LINES)

    def renumbered(line: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line)

    return [(renumbered(x) if x[0] == "@" else x).removesuffix("\n") for x in list(lines)[2:]]


def _agreeing(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
