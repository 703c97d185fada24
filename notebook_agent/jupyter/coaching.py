"""Leads a small model through a question about a table: look, plan, compute, and then answer."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..runtime.live import LiveTurn
from ..runtime.plugins import Plugin, Scope
from ..runtime.results import head_and_tail
from ..session.entries import Reply, Told
from ..session.turns import Step
from .awareness import attachments
from .hints import WARNING
from .variables import is_frame

SOURCE = "coaching"
LOOK = (
    "If this is about a table that you have not inspected yet, "
    "reply with only an ```inspect block that names it."
)
PLAN = (
    "I asked: {}\nBefore the code, list briefly: every condition on the rows, "
    "what the asked quantity means as a formula of the columns, and the steps. Then write the python block."
)
MEND = "Say in one sentence why that went wrong. Then write the whole python block again, in a different way."
HEED = "If the warning shows a mistake, write the corrected python block. If not, answer briefly."
ANSWER = (
    "I asked: {}\nIf the output does not show that yet, write the next python block. "
    "If it does, answer briefly, with no code."
)
_NUMBER = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[-+]?\d+)?")
_EMPTY = re.compile(r"^(Empty DataFrame|Series\(\[\])|\bnan\)?$", re.MULTILINE)


def coaching(space: Mapping[str, Any]) -> Plugin:
    def coaching(scope: Scope) -> None:
        questioned = ""

        @scope.before_step
        def advise(turn: LiveTurn) -> None:
            if _is_coached(turn) and (advice := _advice(turn, space)):
                turn.tell(SOURCE, advice, last=True)

        @scope.turn_stopping
        def question_numbers(turn: LiveTurn, step: Step) -> str | None:
            """Once a Turn, since the model may have done a small sum in its head."""
            nonlocal questioned
            if questioned == turn.log.id or not (_is_coached(turn) and _tables(turn, space)):
                return None
            sources = [m.text for m in turn.session.context.messages if not isinstance(m, Reply)]
            if not (number := invented(step.text, sources)):
                return None
            questioned = turn.log.id
            turn.notice(SOURCE, f"No output shows {number}, so the model was asked to compute it.")
            return f"No output shows {number}. Write a python block that computes what I asked."

    return coaching


def _is_coached(turn: LiveTurn) -> bool:
    return getattr(turn.model, "coached", False) and "python" in turn.parts.tools


def _advice(turn: LiveTurn, space: Mapping[str, Any]) -> str:
    since_reply = itertools.takewhile(lambda entry: type(entry) is not Reply, reversed(turn.log.entries))
    advised = any(type(entry) is Told and entry.source == SOURCE for entry in since_reply)
    # Once the person has interjected, the prompt may no longer be what is asked.
    steered = turn.inbox.has_steer or any(d.message.kind == "steer" for d in turn.log.deliveries)
    if advised or steered:
        return ""
    steps = turn.log.story.steps
    if steps and not steps[-1].calls:
        return ""
    prompt = turn.log.prompt.text
    asked = head_and_tail(prompt, 400)
    calls = [call for step in steps for call in step.calls]
    if calls and calls[-1].call.name == "python" and (result := calls[-1].result):
        if result.status not in ("ok", "error"):
            return ""
        if result.status == "error" or _EMPTY.search(result.text):
            return MEND
        if f"\n{WARNING}" in f"\n{result.text}":
            return HEED
        return ANSWER.format(asked)
    tables = _tables(turn, space)
    if not tables or any(call.call.name != "inspect" for call in calls):
        return ""
    unseen = [name for name in tables if name not in attachments(prompt)][len(calls) :]
    return LOOK if unseen and "inspect" in turn.parts.tools else PLAN.format(asked)


def _tables(turn: LiveTurn, space: Mapping[str, Any]) -> list[str]:
    words = dict.fromkeys(re.findall(r"\w+", turn.log.prompt.text))
    return [word for word in words if is_frame(space.get(word))]


def invented(answer: str, sources: Iterable[str]) -> str:
    """The first number of several digits that is no rounding of one in the sources, nor of its percentage."""
    seen = {float(text.replace(",", "")) for source in sources for text in _NUMBER.findall(source)}
    for text in _NUMBER.findall(answer):
        number, last_digit = float(text.replace(",", "")), 10.0 ** -len(text.partition(".")[2])
        near = (
            abs(number - value * scale) < max(last_digit, number / 1e6)
            for value in seen
            for scale in (1, 100)
        )
        if len(text) > 1 and not any(near):
            return str(text)
    return ""
