"""A task, and the rules that make tasks a graph."""

import functools
import graphlib
import inspect
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

from ...errors import SettingError
from ...session.entries import Call
from ..delegate.contract import Contract

KERNEL = "kernel"
NAME = r"[A-Za-z_][A-Za-z0-9_]{0,39}"
Action = str | Callable[..., Any]
Test = Call | Callable[..., Any]


@dataclass(frozen=True)
class Task:
    """`Workflow.add` says what the fields mean."""

    name: str
    action: Action
    after: tuple[str, ...] = ()
    check: Test | None = None
    when: Test | None = None
    approve: bool = False
    undo: Action | None = None
    retries: int = 0
    resources: tuple[str, ...] = ()
    repeatable: bool = False
    tools: tuple[str, ...] | None = None
    result_type: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(NAME, self.name):
            raise SettingError(f"{self.name!r} cannot name a task. Use up to 40 ASCII letters, digits and _.")
        for field, kind in (("action", str), ("undo", str), ("check", Call), ("when", Call)):
            value = getattr(self, field)
            if not (callable(value) or isinstance(value, kind) or (value is None and field != "action")):
                wanted = "a prompt" if kind is str else "a call(...) of a tool"
                raise SettingError(
                    f"The {field} of {self.name} is {value!r:.60}. Give a function or {wanted}."
                )
            if isinstance(value, str):
                self.contract(value)
        if self.retries < 0:
            raise SettingError(f"{self.name} has {self.retries} retries. Give 0 or more.")

    def contract(self, prompt: str, inputs: str = "") -> Contract:
        result_type = self.result_type if prompt is self.action else None
        return Contract(prompt, self.tools, result_type, inputs=inputs, label=f"Task {self.name}")

    @property
    def tool_names(self) -> list[str]:
        """The tools that it names, for its prompts and its tests."""
        return [*(self.tools or ()), *(t.name for t in (self.check, self.when) if isinstance(t, Call))]

    @property
    def definition(self) -> list[object]:
        """What a finished task must still be, to count as finished."""
        typed = isinstance(self.action, str) and self.contract(self.action).typed()
        parts = (self.action, self.check, self.when)
        bound = [value for part in parts for value in _bound_to(part)]
        return [*map(source_of, parts), self.tools, typed and typed.schema, *bound]


def _bound_to(part: object) -> list[object]:
    """The arguments that a partial or a default fixes. Others than these may change as the task runs."""
    if isinstance(part, functools.partial):
        values = [*enumerate(part.args), *part.keywords.items()]
    else:
        values = [*enumerate(getattr(part, "__defaults__", None) or ())]
    return [pair for pair in values if isinstance(pair[1], str | bytes | int | float | date | os.PathLike)]


def source_of(part: Action | Test | None) -> str:
    if isinstance(part, Call):
        return f"{part.name} {part.arguments}"
    if isinstance(part, functools.partial):
        return source_of(part.func)
    if not callable(part):
        return part or ""
    try:
        return inspect.getsource(part)
    except (OSError, TypeError):
        return str(getattr(part, "__qualname__", type(part).__name__))


def in_order(tasks: Iterable[Task]) -> dict[str, Task]:
    """Each task after those that it needs. Raises SettingError unless they form a graph with no cycle."""
    named: dict[str, Task] = {}
    for task in tasks:
        if named.setdefault(task.name, task) is not task:
            raise SettingError(f"Two tasks are called {task.name}. Rename one.")
    for task in named.values():
        for unknown in sorted(set(task.after) - named.keys()):
            raise SettingError(
                f"{task.name} comes after {unknown!r}, which is no task. The tasks are: {', '.join(named)}."
            )
    sorter = graphlib.TopologicalSorter({name: task.after for name, task in named.items()})
    try:
        return {name: named[name] for name in sorter.static_order()}
    except graphlib.CycleError as error:
        cycle = " → ".join(error.args[1])
        raise SettingError(f"These tasks wait for each other: {cycle}. Take one out of `after`.") from None
