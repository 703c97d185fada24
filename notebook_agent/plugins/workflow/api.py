"""A workflow as a user writes it in Python."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, Unpack

from ...errors import SettingError, TurnError
from ...runtime.engine import Engine
from ...runtime.live import Stop
from ...session.entries import StopReason, Usage
from ..delegate.contract import key_of
from ..delegate.host import check_concurrency, history, host
from ..delegate.parent import Parent
from .board import Board
from .scheduler import Scheduler
from .tasks import Action, Task, Test, in_order

F = TypeVar("F", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    after: str | Iterable[str]
    check: Test
    when: Test
    approve: bool
    undo: Action
    retries: int
    resources: str | Iterable[str]
    repeatable: bool
    tools: str | Iterable[str]
    result_type: Any


@dataclass(frozen=True)
class Report:
    """How a run ended. `report[name]` is a task's result, and `usage` is what this run spent."""

    stop_reason: StopReason
    why: str
    board: Board
    values: dict[str, Any]
    usage: Usage

    @property
    def ok(self) -> bool:
        return self.stop_reason is StopReason.COMPLETED

    @property
    def states(self) -> dict[str, str]:
        return {node.name: node.state for node in self.board.shown}

    def __getitem__(self, name: str) -> Any:
        if name not in self.values:
            state = self.states.get(name, "not in this workflow")
            raise TurnError(f"Task {name} is {state}, so it has no result. {self.why}".strip())
        return self.values[name]

    def __repr__(self) -> str:
        return f"<Report {self.stop_reason}{': ' * bool(self.why)}{self.why}>"


class Workflow:
    """A graph of tasks. Its `name` is how a later run finds the tasks that have finished."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tasks: dict[str, Task] = {}

    def add(self, name: str, action: Action, **options: Unpack[Options]) -> None:
        """Add a task, in place of any with its name. `action` is a prompt or a function.

        after        the tasks that it waits for. A function gets their results by parameter name
        check        result -> True, or a call(...) of a tool that must succeed
        when         like `check`, but it decides whether the task runs, and takes results by name
        approve      ask the person first
        undo         result -> None, or a prompt. It runs if a later task fails
        retries      further attempts after a failure
        resources    tasks that name the same one never overlap. "kernel" is the notebook's namespace
        repeatable   a function may run again, unasked, when a crash hid or lost its result
        tools        for a prompt: the names of the agent's tools that it may use
        result_type  for a prompt: the type of its result
        """
        given: dict[str, Any] = dict(options)
        for unknown in given.keys() - Options.__annotations__.keys():
            raise SettingError(
                f"A task has no option {unknown!r}. It has: {', '.join(Options.__annotations__)}."
            )
        for option in given.keys() & {"after", "resources", "tools"}:
            given[option] = (given[option],) if isinstance(given[option], str) else tuple(given[option])
        functions = filter(callable, (action, given.get("when")))
        parameters = [p for function in functions for p in inspect.signature(function).parameters.values()]
        needed = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
        given["after"] = tuple(dict.fromkeys([*given.get("after", ()), *needed]))
        self.tasks[name] = Task(name, action, **given)

    def task(self, **options: Unpack[Options]) -> Callable[[F], F]:
        """A decorator that adds a function under its own name. It takes the options of `add`."""

        def add(function: F) -> F:
            self.add(function.__name__, function, **options)
            return function

        return add

    def run(
        self,
        agent: Engine,
        *,
        concurrency: int = 4,
        fresh: bool = False,
        watch: Callable[[Board], object] | None = None,
        **limits: Any,
    ) -> Report:
        """Run the tasks, with the agent's model, tools and policy, and wait.

        After a run that did not complete, its finished tasks are skipped unless `fresh`.
        `watch(board)` sees each change. Limits such as `max_cost` are keywords.
        """
        check_concurrency(concurrency)
        tasks = in_order(self.tasks.values())
        board, watch = self.board(), watch or self.watcher()
        values: dict[str, Any] = {}

        async def work(parent: Parent) -> None:
            for entry in history(parent):
                board.observe(entry)
            scheduler = Scheduler(parent, tasks.values(), board, concurrency)
            scheduler.values, scheduler.on_change = values, lambda: watch(board)
            if not await scheduler.run():
                faults = [f"{n.name}: {n.detail}" for n in board.shown if n.state in ("failed", "undoing")]
                raise Stop(StopReason.ERROR, f"Task {' Task '.join(faults)}", "workflow")

        tools = [name for task in tasks.values() for name in task.tool_names]
        turn = host(agent, f"workflow-{key_of(self.name)}", work, limits, tools, fresh, keep_finished=False)
        return Report(turn.stop_reason or StopReason.ERROR, turn.status.why, board, values, turn.usage)

    def board(self) -> Board:
        """The graph before anything has run."""
        board = Board()
        board.after = {name: task.after for name, task in in_order(self.tasks.values()).items()}
        return board

    def watcher(self) -> Callable[[Board], object]:
        """What shows a run that is given no `watch`."""
        return lambda board: None
