"""Commands that read a session log. None of them writes to it, or runs anything from it."""

import sys
from pathlib import Path

from ..errors import SessionError
from ..runtime.approval import visible
from ..session.tree import Session
from ..widgets import phrases, plain


def _open(log: Path) -> Session:
    log = log.with_suffix(".agent.jsonl") if log.suffix == ".ipynb" else log
    if not log.exists():
        raise SessionError(f"There is no {log}. A notebook gets its log with its first agent cell.")
    session = Session.read(log)
    for warning in session.warnings:
        print(visible(warning), file=sys.stderr)
    return session


def show(log: Path, label: str | None) -> None:
    session = _open(log)
    turns = [session.find(label)[0]] if label else session.branch()
    print(
        visible(plain.transcript(turns)) or "No Turn leads to the head. The tree command lists all of them."
    )


def tree(log: Path) -> None:
    print(visible(plain.tree(_open(log))))


def export(log: Path, file: Path, force: bool) -> None:
    from ..widgets.export import export

    export(_open(log), file, overwrite=force)
    print(f"Wrote {file}.")


def check(log: Path) -> int:
    session = _open(log)
    unfinished = [turn.label for turn in session.turns.values() if turn.stop_reason is None]
    print(f"{len(session.entries):,} entries, {phrases.count(len(session.turns), 'Turn')}.")
    if unfinished:
        print(visible(f"Running, or interrupted and ready to resume: {', '.join(unfinished)}."))
    return int(bool(session.warnings))
