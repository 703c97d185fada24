"""What a child agent is given, and what comes back."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import SettingError, TurnError
from ...runtime import budget
from ...runtime.live import Stop
from ...session.entries import FREE, StopReason, Transition, Usage
from ...session.turns import TurnLog
from ..result_type import ResultType


def key_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, default=repr).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Contract:
    """`share` is the part of the parent's remaining tokens and money that the child may spend.

    `inputs` is data, which the child reads through a tool so that it never counts as anyone's words.
    `label` names the child on the parent's approval cards.
    """

    task: str
    tools: Sequence[str] | None = None
    result_type: Any = None
    share: float = 1.0
    inputs: str = ""
    label: str = "Child agent"

    def __post_init__(self) -> None:
        if not isinstance(self.task, str) or not self.task.strip():
            raise SettingError(f"A task must be text that is not empty, and this is {self.task!r:.60}.")
        if isinstance(self.tools, str) or not all(isinstance(name, str) for name in self.tools or ()):
            raise SettingError(f'`tools` takes names, such as ["lookup"], and this is {self.tools!r:.60}.')
        if not 0 < self.share <= 1:
            raise SettingError(f"`share` is {self.share!r}. Give a number above 0 and at most 1.")
        self.typed()

    def typed(self) -> ResultType | None:
        return None if self.result_type is None else ResultType(self.result_type)

    def parse(self, answer: str) -> Any:
        return typed.parse(answer) if (typed := self.typed()) else answer


@dataclass(frozen=True)
class Outcome:
    """How a child's Turn ended. `reused` says that an earlier run did the work; `usage` is that work's."""

    contract: Contract = field(repr=False)
    stop_reason: StopReason
    text: str = ""
    why: str = ""
    by: str = field(default="", repr=False)
    usage: Usage = field(default=FREE, repr=False)
    reused: bool = False
    made_calls: bool = field(default=False, repr=False)

    @classmethod
    def of(cls, contract: Contract, log: TurnLog | None, end: Transition, reused: bool = False) -> "Outcome":
        text, usage = (log.answer or "", log.story.usage) if log else ("", FREE)
        called = bool(log and log.story.calls)
        return cls(
            contract, end.stop_reason or StopReason.ERROR, text, end.why, end.by, usage, reused, called
        )

    @property
    def prompt(self) -> str:
        return self.contract.task

    @property
    def ok(self) -> bool:
        return self.stop_reason is StopReason.COMPLETED

    @property
    def lacked_shared_budget(self) -> bool:
        return self.by == budget.SHARED

    @property
    def failure(self) -> str:
        return "" if self.ok else f"The child agent did not complete ({self.stop_reason}). {self.why}"

    @property
    def answer(self) -> str:
        """The child's last words. Raises TurnError, with the cause, unless it completed."""
        if not self.ok:
            raise TurnError(self.failure)
        return self.text

    @property
    def result(self) -> Any:
        """The answer, validated as the type that was asked for."""
        return self.contract.parse(self.answer)

    def escalate(self) -> "Outcome":
        """End the parent too if it could do no better: nobody can approve, or its own budget is gone."""
        if self.by in ("policy", budget.SHARED):
            raise Stop(self.stop_reason, self.why, self.by)
        return self
