"""The Session's shape: its tree of Turns, and two branches side by side."""

from collections.abc import Callable

import ipywidgets

from ..errors import AgentError
from ..session.tree import Session
from . import phrases, plain, static
from .controls import Controls, live
from .markup import STYLE, output, words
from .static import Bundle, frame, soft


def tree_bundle(session: Session) -> Bundle:
    text = plain.tree(session)
    return static.bundle(output(text), text)


def tree_widget(session: Session, make: Controls, branch: Callable[[str], object]) -> Bundle:
    """A list in which a click, or an arrow key, moves the head."""
    hint = "Choose a Turn to continue from it. Variables and files stay as they are."
    note = make.html(frame(soft(hint)))
    select = make.make(ipywidgets.Select, rows=min(len(session.turns) + 1, 15), css="na-grow")
    drawing = False

    def redraw() -> None:
        nonlocal drawing
        drawing = True
        with select.hold_sync():
            select.options = [
                (text.replace(" ", "\N{NO-BREAK SPACE}"), turn.id) for text, turn in plain.rows(session)
            ]
            select.value = session.last_turn.id if session.last_turn else None
        drawing = False

    def chosen(change: dict[str, str]) -> None:
        if drawing or not change["new"]:
            return
        try:
            branch(change["new"])
            note.value = frame(soft(f"The head is at {session.turns[change['new']].label}. {hint}"))
        except AgentError as error:
            note.value = frame(f'<div class="na-bad">{words(str(error))}</div>')
        redraw()

    redraw()
    select.observe(chosen, "value")
    return live(make.column(make.html(STYLE), make.row(select), note, css="na-box"), tree_bundle(session))


def diff(session: Session, one: str, other: str) -> Bundle:
    branches = [session.branch(session.find(label)[1]) for label in (one, other)]
    shared = set(branches[0]) & set(branches[1])
    title = f"The branches share {phrases.count(len(shared), 'Turn')}."
    columns, lines = [], [title]
    for label, branch in zip((one, other), branches, strict=True):
        own = [turn for turn in branch if turn not in shared]
        html, text = static.transcript(own, session.store), plain.transcript(own)
        columns.append(f"<div><p><b>{words(label)}</b></p>{html or soft('Nothing more.')}</div>")
        lines.append(f"== {label} ==\n{text or 'Nothing more.'}")
    return static.bundle(
        f'<p>{soft(title)}</p><div class="na-sides">{"".join(columns)}</div>', "\n\n".join(lines)
    )
