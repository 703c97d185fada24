"""Warns, then stops, when the model repeats itself and gets the same results."""

from ..runtime.live import LiveTurn, Stop
from ..runtime.plugins import Scope
from ..session.entries import Result, StopReason
from ..session.turns import Step

# The length of a cycle of Steps, and after how many Steps of it to warn and to stop.
CYCLES = {1: (3, 5), 2: (6, 10)}
WARNING = "You are repeating the same calls and getting the same results. Try something else, or answer."


def _output(result: Result) -> object:
    return result.text, result.digest, result.blobs


def _same(one: Step, other: Step) -> bool:
    return len(one.calls) == len(other.calls) > 0 and all(
        (a.call.name, a.arguments) == (b.call.name, b.arguments)
        and a.result is not None
        and b.result is not None
        and _output(a.result) == _output(b.result)
        for a, b in zip(one.calls, other.calls, strict=True)
    )


def _run_length(steps: list[Step], period: int) -> int:
    length = period
    while length < len(steps) and _same(steps[period - length - 1], steps[-length - 1]):
        length += 1
    return length


def guard(scope: Scope) -> None:
    warned: Step | None = None

    @scope.before_step
    def look_back(turn: LiveTurn) -> None:
        nonlocal warned
        story = turn.log.story
        steps = story.steps[-min(story.spent.steps, 10) :] if story.spent.steps else []
        for period, (warn, stop) in CYCLES.items():
            length = _run_length(steps, period)
            if length >= stop:
                why = f"The model repeated itself for {length} Steps with the same results. Give it a hint."
                raise Stop(StopReason.STUCK, why, "guard")
            if length == warn and warned is not steps[-1]:
                warned = steps[-1]
                turn.notice("guard", "The model is repeating itself, and was told so.")
                turn.tell("guard", WARNING)
