"""Writes the model's notes to the log, within the room that every later summary must leave for them."""

from dataclasses import replace

from ..errors import AgentError
from ..runtime.live import LiveTurn
from ..runtime.redact import redact
from ..session.context import estimate, recite
from ..session.entries import Note, NoteKind

SHARE = 0.1


def keep(
    turn: LiveTurn, call: str, kind: NoteKind, text: str, quote: str = "", cites: str = "", replaces: int = 0
) -> Note:
    """A call that is repeated, after a crash or in a replay, gets the note that it wrote before."""
    context = turn.session.context
    if written := next((note for note in context.notes if note.call == call), None):
        return written
    standing = {note.number: note for note in context.standing_notes}
    if replaces and not standing.pop(replaces, None):
        raise AgentError(f"There is no note {replaces} to replace. The notes are: {list(standing)}.")
    note = Note(number=len(context.notes) + 1, kind=kind, text=_line(text), call=call, replaces=replaces)
    note = replace(note, quote=_line(quote), cites=cites)
    if not (note.text or replaces):
        raise AgentError("The note is empty. Give its text.")
    if note.text and estimate(recite([*standing.values(), note])) > SHARE * turn.window:
        raise AgentError("There is no room for this note. Shorten it, or replace an older one.")
    return turn.session.append(note)


def _line(text: str) -> str:
    """On one line, a note cannot pass itself off as another, of another kind."""
    return " ".join(redact(text).split())
