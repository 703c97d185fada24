"""Writes the head's branch as a runnable notebook, a page that stands alone, or a trace."""

import html
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import SessionError
from ..session.entries import Told
from ..session.fork import fork
from ..session.tree import Session
from ..session.turns import CallLog, Delivery, Step, TurnLog
from . import phrases, static
from .markup import STYLE, markdown, words


def python_of(call: CallLog) -> str | None:
    """The code of a Python call that ran."""
    return phrases.preview(call).text if call.call.name == "python" and call.ran else None


def working_code(turn: TurnLog) -> str:
    worked = [call for call in turn.story.calls.values() if call.result and call.result.status == "ok"]
    return "\n\n".join(source.strip("\n") for call in worked if (source := python_of(call)))


def page(session: Session) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    title = session.store.path.name if session.store.path else "Session"
    body = static.frame(static.transcript(session.branch(), session.store))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><title>{html.escape(title)}</title>'
        f'{STYLE}<body style="max-width:56em;margin:2em auto">{body}</body></html>'
    )


def notebook(session: Session) -> str:
    """The person's cells that the model was shown, then each Turn's words and Python, in order."""
    cells = [cell for turn in session.branch() for cell in _cells(turn, session)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    # Importing nbformat would take several times as long as the whole export.
    document = {
        "cells": [{"id": f"cell-{number}", **cell} for number, cell in enumerate(cells, 1)],
        "metadata": {"kernelspec": kernel},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(document, ensure_ascii=False, indent=1, sort_keys=True) + "\n"


def _cells(turn: TurnLog, session: Session) -> Iterator[dict[str, Any]]:
    for told in turn.entries:
        if isinstance(told, Told):
            yield from (_code_cell(str(source)) for source in told.data.get("cells", ()))
    yield _html_cell(f"<blockquote><b>{words(turn.prompt.text)}</b></blockquote>")
    for item in turn.story.items:
        if isinstance(item, Delivery):
            yield _html_cell(f"<blockquote>{words(phrases.aside(item))}</blockquote>")
        elif isinstance(item, Step):
            if item.text:
                yield _html_cell(markdown(item.text))
            for call in item.calls:
                if source := python_of(call):
                    # A call that failed may have changed variables first, so it runs too.
                    failed = call.result and call.result.status == "error"
                    yield _code_cell(source, tags=["raises-exception"] if failed else [])
                elif call.intent and call.intent.effect:
                    shown = static.call_html(call, session.store, None)
                    yield _html_cell(f"<div><p>Not repeated here:</p>{shown}</div>")


def _code_cell(source: str, **metadata: Any) -> dict[str, Any]:
    lines = source.splitlines(keepends=True)
    return {
        "cell_type": "code",
        "source": lines,
        "metadata": metadata,
        "outputs": [],
        "execution_count": None,
    }


def _html_cell(markup: str) -> dict[str, Any]:
    """On one line, as Markdown leaves an HTML block alone only up to the first blank line."""
    line = markup.replace("\r", "").replace("\n", "&#10;")
    return {"cell_type": "markdown", "source": [line], "metadata": {}}


def trace(session: Session) -> str:
    """Chrome's trace event format, which Perfetto opens. Each call of a Step has a lane of its own."""
    events: list[dict[str, Any]] = []

    def span(name: str, lane: int, start: float, end: float, **details: Any) -> None:
        times = {"ts": round(start * 1e6), "dur": round((end - start) * 1e6)}
        events.append({"name": name, "ph": "X", "pid": 1, "tid": lane, **times, "args": details})

    for turn in session.branch():
        end = turn.entries[-1].time
        span(
            f"Turn {turn.label}",
            0,
            turn.opened.time,
            end,
            prompt=turn.prompt.text,
            stop_reason=turn.stop_reason,
        )
        for step in turn.story.steps:
            reply = step.reply
            span(
                f"Step {step.number}",
                1,
                reply.started,
                reply.time,
                model=reply.model,
                tokens=reply.usage.total,
            )
            for lane, call in enumerate(step.calls, 2):
                if call.intent and call.result:
                    span(call.call.name, lane, call.intent.time, call.result.time, status=call.result.status)
    return json.dumps({"traceEvents": events}, ensure_ascii=False)


FORMATS = {".ipynb": notebook, ".html": page, ".json": trace}


def export(session: Session, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """The file's suffix picks the format. A `.jsonl` is a fork: a log of its own."""
    target = Path(path).expanduser()
    if target.suffix == ".jsonl":
        return fork(session, target)
    if target.suffix not in FORMATS:
        raise SessionError(
            f"Cannot export to {target.name}. Use .ipynb, .html, .json (a trace) or .jsonl (a fork)."
        )
    text = FORMATS[target.suffix](session)
    try:
        with target.open("w" if overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise SessionError(f"{target} exists already. Give another name, or add --force.") from None
    except OSError as error:
        raise SessionError(f"Cannot write {target}: {error.strerror}. Give a path that works.") from None
