"""Leads a small model through a question about a table: look, plan, compute, and then answer."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..models.fenced import raised
from ..runtime import jobs
from ..runtime.live import LiveTurn
from ..runtime.plugins import Parts, Plugin, Scope, once_a_turn
from ..runtime.results import head_and_tail
from ..session.entries import Reply, Told
from ..session.turns import CallLog, Step
from .awareness import attachments, words
from .clues import NUMBER, clues, unused
from .hints import WARNING
from .python import NO_OUTPUT
from .recipes import WHICH, recipes
from .variables import is_frame

SOURCE = "coaching"
MAX_QUESTION = 1000
LOOK = (
    "If this is about a table that you have not inspected yet, "
    "reply with only an ```inspect block that names it."
)
PLAN = (
    "I asked: {}\n{}Before the code, list briefly: every condition on the rows, "
    "what the asked quantity means as a formula of the columns, and the steps. Then write the python block."
)
RETRY = "Start again, and avoid that error. "
MEND = "Say in one sentence why that went wrong. Then write the whole python block again, in a different way."
HEED = "If the warning shows a mistake, write the corrected python block. If not, answer briefly."
UNUSED = "I asked: {}\nYour code does not use {}. Write the whole python block again, with every condition."
UNNAMED = "I asked: {}\nThe output is only a number. Write a python block that prints which one it is."
UNPRINTED = "I asked: {}\nNothing was printed. Write a python block that computes the answer and prints it."
ANSWER = (
    "I asked: {}\nIf the output does not show that yet, write the next python block. "
    "If it does, answer in one sentence from the output, with no code."
)
_FRACTION = re.compile(r"-?\d+\.\d*[1-9]")
_EMPTY = re.compile(r"^(Empty DataFrame|Series\(\[\])|\bnan\)?$", re.MULTILINE)


def coaching(space: Mapping[str, Any]) -> Plugin:
    async def advise(turn: LiveTurn) -> None:
        if is_advised(turn.parts) and (advice := await _advice(turn, space)):
            turn.tell(SOURCE, advice, last=True)

    def question_numbers(turn: LiveTurn, step: Step) -> str | None:
        if not (is_advised(turn.parts) and _tables(turn.log.prompt.text, space)):
            return None
        sources = [m.text for m in turn.session.context.messages if not isinstance(m, Reply)]
        if not (number := invented(step.text, sources)):
            return None
        turn.notice(SOURCE, f"No output shows {number}, so the model was asked to compute it.")
        return f"No output shows {number}. Write a python block that computes what I asked."

    def coaching(scope: Scope) -> None:
        scope.before_step(advise)
        # Only once, since the model may have done a small sum in its head.
        scope.turn_stopping(once_a_turn(question_numbers))

    return coaching


def is_coached(parts: Parts) -> bool:
    return getattr(parts.model, "coached", False) and "python" in parts.tools


def is_advised(parts: Parts) -> bool:
    """While it plans, a model may not run code, so advice to write some would mislead it."""
    return is_coached(parts) and "plan" not in parts.tools


async def _advice(turn: LiveTurn, space: Mapping[str, Any]) -> str:
    since_reply = itertools.takewhile(lambda entry: type(entry) is not Reply, reversed(turn.log.entries))
    advised = any(type(entry) is Told and entry.source == SOURCE for entry in since_reply)
    # Once the person has interjected, the prompt may no longer be what is asked.
    steered = turn.inbox.has_steer or any(d.message.kind == "steer" for d in turn.log.deliveries)
    steps = turn.log.story.steps
    if advised or steered or (steps and not steps[-1].calls):
        return ""
    prompt, parts = turn.log.prompt.text, turn.parts
    calls = [call for step in steps for call in step.calls]
    if all(call.call.name == "inspect" for call in calls):
        return await jobs.run(lambda: before_code(prompt, len(calls), parts, space), main=turn.on_main)
    if calls[-1].call.name == "python":
        runs = [call for call in calls if call.call.name == "python"]
        return await jobs.run(lambda: _after_code(prompt, runs, space), main=turn.on_main)
    return ""


def before_code(prompt: str, looks: int, parts: Parts, space: Mapping[str, Any]) -> str:
    """The advice for a model that has so far only called `inspect`, this many times."""
    if not (tables := _tables(prompt, space)):
        return ""
    unseen = [name for name in tables if name not in attachments(prompt)][looks:]
    return LOOK if unseen and "inspect" in parts.tools else _plan(prompt, tables)


def _plan(prompt: str, tables: Mapping[str, Any]) -> str:
    question = prompt[:MAX_QUESTION]
    tips = [f'For "{clue.phrase}", use {clue.condition}' for clue in clues(question, tables)]
    tips += recipes(question, tables)
    return PLAN.format(_quoted(prompt), "".join(f"Tip: {tip}\n" for tip in tips))


def _after_code(prompt: str, runs: list[CallLog], space: Mapping[str, Any]) -> str:
    result, tables, asked = runs[-1].result, _tables(prompt, space), _quoted(prompt)
    if result and raised(result):
        return RETRY + (_plan(prompt, tables) if tables else f"I asked: {asked}")
    if not result or result.status != "ok":
        return ""
    if _EMPTY.search(result.text):
        return MEND
    if f"\n{WARNING}" in f"\n{result.text}":
        return HEED
    # Only the first code that works is doubted, since these doubts can be mistaken.
    if tables and sum(bool(run.result and run.result.status == "ok") for run in runs) == 1:
        if terms := unused(prompt[:MAX_QUESTION], tables, runs[-1].arguments):
            return UNUSED.format(asked, " or ".join(terms))
        if "?" in prompt and result.text == NO_OUTPUT:
            return UNPRINTED.format(asked)
        if WHICH.search(prompt) and _FRACTION.fullmatch(result.text.strip()):
            return UNNAMED.format(asked)
    return ANSWER.format(asked)


def _quoted(prompt: str) -> str:
    return head_and_tail(prompt, 400)


def _tables(prompt: str, space: Mapping[str, Any]) -> dict[str, Any]:
    return {word: table for word in words(prompt) if is_frame(table := space.get(word))}


def invented(answer: str, sources: Iterable[str]) -> str:
    """The first number of several digits that is no rounding of one in the sources, nor of its percentage."""
    seen = {float(text.replace(",", "")) for source in sources for text in NUMBER.findall(source)}
    for text in NUMBER.findall(answer):
        number, last_digit = float(text.replace(",", "")), 10.0 ** -len(text.partition(".")[2])
        near = (
            abs(number - value * scale) < max(last_digit, number / 1e6)
            for value in seen
            for scale in (1, 100)
        )
        if len(text) > 1 and not any(near):
            return str(text)
    return ""
