"""Turns and the tree as plain text, for terminals, diffs and viewers without HTML."""

from collections import defaultdict
from collections.abc import Sequence

from ..session.entries import StopReason, Transition
from ..session.tree import Session
from ..session.turns import Item, Step, TurnLog
from . import phrases

MAX_DEPTH = 16


def item(item: Item) -> str:
    if not isinstance(item, Step):
        return phrases.brief(phrases.aside(item), 300)
    calls = [f"\n    {phrases.brief(phrases.preview(call).text, 100)}" for call in item.calls]
    return phrases.step_title(item) + "".join(calls)


def turn(log: TurnLog | None, status: Transition, notes: Sequence[str] = ()) -> str:
    """The answer first. It holds no times or ids, so that two runs compare equal."""
    steps = log.story.steps if log else []
    completed = steps and status.stop_reason is StopReason.COMPLETED
    lines = [steps[-1].text if completed else f"{phrases.ending(status)} {phrases.cause(status)}", ""]
    lines += [*map(item, log.story.items if log else ()), *notes]
    if log and steps:
        lines.append(
            f"[{phrases.ending(status)}, {phrases.count(len(steps), 'Step')}, {phrases.models(log)}]"
        )
    return "\n".join(lines).strip()


def transcript(turns: Sequence[TurnLog]) -> str:
    return "\n\n".join(f"> {log.prompt.text}\n\n{turn(log, log.story.status)}" for log in turns)


def rows(session: Session) -> list[tuple[str, TurnLog]]:
    """A line for each Turn. Only a fork indents, so a long conversation stays narrow."""
    children: dict[TurnLog | None, list[TurnLog]] = defaultdict(list)
    for turn in list(session.turns.values()):
        children[turn.previous].append(turn)
    lines: list[tuple[str, TurnLog]] = []
    stack: list[tuple[TurnLog, str, str]] = []

    def push(parent: TurnLog | None, indent: str) -> None:
        siblings = children[parent]
        for turn in reversed(siblings):
            first, rest = ("└ ", "  ") if turn is siblings[-1] else ("├ ", "│ ")
            forks = len(siblings) > 1
            stack.append((turn, indent + first * forks, (indent + rest * forks)[-2 * MAX_DEPTH :]))

    push(None, "")
    while stack:
        turn, prefix, indent = stack.pop()
        head = turn is session.last_turn
        facts = [
            phrases.ending(turn.story.status),
            phrases.count(len(turn.story.steps), "Step"),
            phrases.cost(turn.story.usage),
        ]
        text = f"{prefix}{'●' if head else '○'} {turn.label}  {phrases.brief(turn.prompt.text, 50)}"
        lines.append((f"{text}  [{', '.join(facts)}]{' ← head' * head}", turn))
        push(turn, indent)
    return lines


def tree(session: Session) -> str:
    return "\n".join(text for text, _ in rows(session)) or "The session has no Turns yet."
