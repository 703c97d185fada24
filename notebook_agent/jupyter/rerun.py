"""Decides what running an agent cell means: a replay, a branch, a resumed Turn or a new one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..runtime.journal import Journal
from ..runtime.turn import Brief
from ..session.entries import Queued, StopReason
from ..session.tree import Session
from ..session.turns import Delivery, TurnLog

AS_CODE = "code"


@dataclass(frozen=True)
class Cell:
    """`start` overrides the head: the root at the top of a notebook, or where `--from` points."""

    prompt: str
    start: str | None
    queued: bool
    first: bool
    fresh: bool


def plan(
    cell: Cell,
    brief: Brief,
    session: Session,
    journal: Journal,
    difference: Callable[[TurnLog, set[str]], str],
) -> tuple[Brief, str]:
    """The Brief to run, and why a record could not be replayed, if that is so."""
    same = [
        t for t in session.turns.values() if (t.prompt.text, t.opened.options) == (cell.prompt, brief.options)
    ]
    own = [turn for turn in session.turns.values() if brief.cell and turn.cell == brief.cell]
    behind = next((turn for turn in reversed(session.branch()) if turn in own), None)
    parent = cell.start or session.head
    if not cell.start and not _after(same, parent):
        if behind:
            parent = behind.opened.parent or parent
        elif own and not cell.queued and (cell.fresh or not set(own) & set(same)):
            parent = own[-1].opened.parent or parent

    records = sorted(_after(same, parent), key=lambda turn: turn is not behind)
    replaced = next(iter(records), None) or behind or (own[-1] if own else None)
    carry = (
        tuple(d.message.id for d in replaced.deliveries if _is_carried(d, replaced in same))
        if replaced
        else ()
    )
    brief = replace(brief, carry=carry)
    why, branch = "", session.branch()
    alone = not (cell.queued or cell.first or cell.start)
    usable = []
    for record in () if cell.fresh else records:
        stands = journal.stands(
            record, branch[branch.index(record) + 1 :] if alone and record is behind else ()
        )
        changed = difference(
            record, {label.strip("`") for label in journal.touched(record)} if stands else set()
        )
        why = why or changed
        if not changed:
            usable.append((record, stands))
    if not usable:
        return replace(
            brief, parent=parent
        ), why and f"{why} is not as it was, so the recorded Turn is not replayed."
    record, stands = usable[0]
    unfinished = record.stop_reason is not StopReason.COMPLETED
    if unfinished and record.end == session.head and (stands or not record.story.calls):
        return replace(brief, resume=record), ""
    return replace(
        brief,
        records=tuple(record for record, _ in usable),
        rebuild=not stands and AS_CODE not in record.marks,
        stay=alone and record is behind,
    ), ""


def _after(turns: list[TurnLog], parent: str) -> list[TurnLog]:
    """Those that follow an entry, newest first."""
    return [turn for turn in reversed(turns) if turn.opened.parent == parent]


def _is_carried(delivery: Delivery, unchanged: bool) -> bool:
    """A cell is still in the notebook. What was typed into the timeline belongs to the old prompt."""
    return delivery.message.kind != "follow_up" and (unchanged or delivery.message.cell is not None)


def recorded_message(session: Session, text: str, cell: str | None, start: str) -> Delivery | None:
    """This cell's steer or note, if a Turn on the branch, or one about to be replayed, delivered it."""

    def is_it(message: Queued) -> bool:
        return (
            message.text == text
            and message.kind != "follow_up"
            and message.cell is not None
            and (not cell or not message.cell or message.cell == cell)
        )

    branch = session.branch(start)
    ahead = [turn for turn in session.turns.values() if turn.opened.parent == start]
    found = [d for turn in (branch if cell else branch[-1:]) for d in turn.deliveries if is_it(d.message)]
    found += [d for turn in ahead for d in turn.deliveries if is_it(d.message) and d.message.kind == "inject"]
    return found[-1] if found else None
