"""Typed working state: what is known, what is only supposed, and what the person has laid down."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..errors import AgentError
from ..runtime import background
from ..runtime.engine import Engine
from ..runtime.execution import current_call
from ..runtime.plugins import Scope
from ..runtime.tools import Preview, tool
from ..session.entries import Note, Told
from ..session.tree import Session
from ..session.turns import TurnLog
from .notes import keep

PLAN_SOURCE = "plan"
# These results only repeat what the model wrote.
OWN_WORDS = ("note", "lesson")


def working_state(scope: Scope) -> None:
    """The plugin `working_state`: the tool `note`, whose notes survive compaction and follow branches."""
    scope.tool(note)


# With a preview, a read-only call waits for its reply to be logged, so a failed reply leaves no note.
@tool(read_only=True, preview=lambda arguments: Preview(arguments["text"]))
async def note(
    kind: Literal["observation", "hypothesis"], text: str, quote: str = "", replaces: int = 0
) -> str:
    """Keep a finding or a guess. An observation needs an exact quote from a tool result or the user.

    To correct a note give its number as replaces; with empty text that drops it.
    """
    call = current_call()
    observed = kind == "observation" and bool(text.strip())
    cites = _source_of(quote, call.turn.log) if observed else ""
    kept = keep(call.turn, call.id, kind, text, quote if observed else "", cites, replaces)
    return f"Kept as note {kept.number}." if kept.text else f"Note {replaces} is dropped."


def _source_of(quote: str, turn: TurnLog) -> str:
    if re.search(r"\w", quote):
        # Whole words and numbers only: 4 is not in 42, nor in 4.2.
        words = r"\s+".join(map(re.escape, quote.split()))
        pattern = re.compile(rf"(?<!\w)(?<!\d[.,]){words}(?!\w)(?![.,]\d)")
        for id, text in _evidence(turn):
            if pattern.search(text):
                return id
    raise AgentError(
        "Not kept: that quote is in no tool result or message of the user. "
        "Copy the exact words, or keep this as a hypothesis."
    )


def _evidence(turn: TurnLog) -> Iterator[tuple[str, str]]:
    """Ids and texts on this branch, the newest Turn's first."""
    for log in turn.lineage():
        for call in reversed(log.story.calls.values()):
            if call.ran and call.result and call.call.name not in OWN_WORDS:
                yield call.call.id, call.result.text
        for message in (*(delivery.message for delivery in log.deliveries), log.prompt):
            yield message.id, message.text


@dataclass(frozen=True)
class WorkingState:
    """The state at the head. The goal is the last prompt, and the commitments are the person's pins."""

    goal: str
    commitments: tuple[str, ...]
    plan: str
    observations: tuple[Note, ...]
    hypotheses: tuple[Note, ...]
    lessons: tuple[Note, ...]

    def __str__(self) -> str:
        lines = [f"Goal: {self.goal}", *(f"Commitment: {text}" for text in self.commitments)]
        lines += [f"Plan: {self.plan}"] * bool(self.plan)
        for each in (*self.observations, *self.hypotheses, *self.lessons):
            evidence = f" [{each.cites}: {each.quote}]" * bool(each.cites)
            lines.append(f"{each.kind.capitalize()} {each.number}: {each.text}{evidence}")
        return "\n".join(lines)


@background.there
def state_of(source: Engine | Session) -> WorkingState:
    """The working state of an agent, or of a log that was opened with `Session.read`."""
    session = source.session if isinstance(source, Engine) else source
    last, notes = session.last_turn, session.context.standing_notes
    path = session.path(session.head, last.id) if last else []
    plans = [e.text for e in path if isinstance(e, Told) and e.lasting and e.source == PLAN_SOURCE]
    return WorkingState(
        goal=last.prompt.text if last else "",
        commitments=tuple(
            pin.text for pin in (*session.context.pins, *session.pending.values()) if pin.pinned
        ),
        plan=plans[-1] if plans else "",
        observations=tuple(each for each in notes if each.kind == "observation"),
        hypotheses=tuple(each for each in notes if each.kind == "hypothesis"),
        lessons=tuple(each for each in notes if each.kind == "lesson"),
    )
