"""Runs a graph: ready tasks side by side, each recorded as it changes, and compensation after a failure."""

import asyncio
import graphlib
import json
import os
from collections.abc import Callable, Iterable
from typing import Any

import pydantic_core

from ...runtime.approval import Approval
from ...runtime.live import Stop
from ...runtime.redact import redact
from ...runtime.results import head_and_tail
from ...runtime.tools import Preview
from ..delegate import logs
from ..delegate.contract import key_of
from ..delegate.parent import Parent
from . import actions
from .actions import Failure
from .board import Board, Graph, Node, TaskState
from .tasks import KERNEL, Task, in_order, source_of

MAX_DETAIL = 600
MAX_STORED = 100_000


def record(parent: Parent, board: Board, node: Node, state: TaskState, detail: str = "", **more: Any) -> Node:
    detail = head_and_tail(redact(detail), MAX_DETAIL)
    node = node.model_copy(update={"state": state, "detail": detail, **more})
    logs.note(parent.turn, node)
    board.observe(parent.turn.log.entries[-1])
    return node


async def revive(parent: Parent, board: Board, node: Node) -> bool:
    """Bring back the variables of a task that finished in an earlier kernel, or take its finish back."""
    if await parent.revive(f"task-{node.run}"):
        return True
    record(parent, board, Node(name=node.name), "pending", "its variables could not be made again")
    return False


class Scheduler:
    """`values` has the result of each task that finished, and None for one that was skipped."""

    def __init__(self, parent: Parent, tasks: Iterable[Task], board: Board, concurrency: int = 4) -> None:
        self.values: dict[str, Any] = {}
        self.on_change: Callable[[], object] = lambda: None
        self._parent, self._board, self._concurrency = parent, board, concurrency
        self._kept = parent.turn.shared.kept
        self._tasks = in_order(tasks)
        self._claims = {name: self._claimed_by(task) for name, task in self._tasks.items()}

    async def run(self) -> bool:
        """True if every task finished or was skipped. A stop ends the run without compensation."""
        logs.note(self._parent.turn, Graph(after={name: task.after for name, task in self._tasks.items()}))
        self._board.observe(self._parent.turn.log.entries[-1])
        for task in self._tasks.values():
            node = self._board[task.name]
            over = node.key != self._key(task) or node.state in ("failed", "undone", "skipped")
            if over and node.state not in ("pending", "undoing"):
                self._kept.pop(node.run, None)
                self._set(Node(name=task.name), "pending")
        self.on_change()
        if await self._forwards():
            return True
        for node in reversed(list(self._board.nodes.values())):
            if node.name in self._tasks and (node.finished or node.state == "undoing"):
                await self._compensate(self._tasks[node.name], node)
        return False

    def _claimed_by(self, task: Task) -> set[str]:
        has_all = isinstance(task.action, str) and task.tools is None
        uses_kernel = self._parent.uses_kernel(task.tool_names) or (
            has_all and self._parent.uses_kernel(None)
        )
        return {*task.resources, *[KERNEL] * uses_kernel}

    async def _forwards(self) -> bool:
        sorter = graphlib.TopologicalSorter({name: task.after for name, task in self._tasks.items()})
        sorter.prepare()
        ready: list[str] = []
        running: dict[asyncio.Task[bool], str] = {}
        healthy = True
        try:
            while True:
                ready += sorter.get_ready()
                for name in list(ready) if healthy else ():
                    busy = any(self._claims[name] & self._claims[other] for other in running.values())
                    if len(running) < self._concurrency and not busy:
                        ready.remove(name)
                        running[asyncio.create_task(self._settle(self._tasks[name]))] = name
                if not running:
                    return healthy
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for job in done:
                    healthy &= job.result()
                    sorter.done(running.pop(job))
        finally:
            for job in running:
                job.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _settle(self, task: Task) -> bool:
        node = self._board[task.name]
        if node.state == "undoing":
            await self._compensate(task, node)
            if self._board[task.name].state != "undone":
                return False
        node = self._board[task.name]
        current = node.key == self._key(task) and node.state != "undone"
        if not current or (node.finished and not await revive(self._parent, self._board, node)):
            node = self._anew(task)
        elif node.finished and (node.stored or node.run in self._kept):
            self._recall(task, node)
            return True
        try:
            if await self._is_wanted(task, node):
                await self._persist(task, node)
        except Failure as failure:
            self._set(self._board[task.name], "failed", str(failure))
            return False
        except (Stop, asyncio.CancelledError):
            if self._board[task.name].state in ("asking", "running"):
                self._set(self._board[task.name], "stopped")
            raise
        return True

    async def _is_wanted(self, task: Task, node: Node) -> bool:
        """Conditions and approvals come before the first attempt, and not again once it has begun."""
        why = ""
        if task.after and all(self._board[name].state == "skipped" for name in task.after):
            why = "all before it were skipped"
        elif task.when and not node.begun:
            inputs = actions.named(task.when, self.values) if callable(task.when) else {}
            fault = await actions.objection(self._parent, task, f"{node.run}-when", task.when, **inputs)
            why = fault and f"its condition does not hold: {fault}"
        if why:
            self.values[task.name] = None
            self._set(node, "skipped", why, run="")
            return False
        if node.begun and not task.repeatable:
            fate = "finished, but what it made is gone" if node.finished else "was cut short, outcome unknown"
            advice = "Check its effects, then agree by hand, or declare it repeatable=True."
            if not await self._agreed(task, node, f"Task {task.name} {fate}. Run it again?", advice):
                raise Stop("blocked", f"Task {task.name} {fate}, and was not run again. {advice}", "person")
        elif task.approve:
            advice = "Run this by hand, or give the agent an approval function."
            if not await self._agreed(task, node, f"Run task {task.name}?", advice):
                raise Failure("The user did not approve it.")
        return True

    async def _agreed(self, task: Task, node: Node, title: str, advice: str) -> bool:
        if not node.finished:
            self._set(node, "asking")
        preview = Preview(source_of(task.action), "python" if callable(task.action) else "text")
        unattended = f"Nobody is here to answer: {title} {advice}"
        decision = await self._parent.turn.ask(Approval(title, preview, unattended=unattended))
        return decision.approved and decision.by != "steer"

    async def _persist(self, task: Task, node: Node) -> None:
        fault = ""
        for attempt in range(task.retries + 1):
            try:
                detail = fault and f"attempt {attempt + 1}, after: {fault}"
                running = self._set(node, "running", detail, begun=callable(task.action))
                return await self._attempt(task, running)
            except Failure as failure:
                fault, node = str(failure), self._anew(task)
        raise Failure(fault)

    async def _attempt(self, task: Task, node: Node) -> None:
        parent, inputs = self._parent, {name: self.values[name] for name in task.after}
        if callable(task.action):
            named = actions.named(task.action, inputs)
            value = logged = await actions.perform(parent, task, node.run, task.action, **named)
        else:
            inputs |= {"this is": node.detail} if node.detail else {}
            contract = task.contract(task.action, _as_text(inputs))
            logged = await actions.ask(parent, node.run, contract)
            value = contract.parse(logged)
        if task.check and (
            fault := await actions.objection(parent, task, f"{node.run}-check", task.check, value)
        ):
            raise Failure(f"Its check failed: {fault}")
        evidence = "its check passed" if task.check else "it returned" if callable(task.action) else ""
        stored = not callable(task.action) or (KERNEL not in task.resources and _is_plain(logged))
        self.values[task.name] = value
        if not stored:
            self._kept[node.run] = value
        state: TaskState = "done" if evidence else "unchecked"
        self._set(node, state, evidence, stored=stored, value=logged if stored else None)

    def _recall(self, task: Task, node: Node) -> None:
        value = node.value if node.stored else self._kept.get(node.run)
        is_prompt = isinstance(task.action, str)
        self.values[task.name] = task.contract(str(task.action)).parse(str(value)) if is_prompt else value

    async def _compensate(self, task: Task, node: Node) -> None:
        """One that fails is reported, and the earlier ones still run. It is tried again by the next run."""
        if not task.undo:
            return
        self._recall(task, node)
        value, run = self.values.pop(task.name), f"{node.run}-undo"
        self._set(node, "undoing")
        try:
            if not (node.stored or node.run in self._kept):
                raise Failure("a restart lost its result. Undo it by hand, then run with fresh=True.")
            if callable(task.undo):
                await actions.perform(self._parent, task, run, task.undo, value)
            else:
                await actions.ask(self._parent, run, task.contract(task.undo, _as_text({task.name: value})))
        except Failure as failure:
            self._set(node, "undoing", f"its compensation failed: {failure}")
        else:
            self._kept.pop(node.run, None)
            self._set(node, "undone")

    def _key(self, task: Task) -> str:
        return key_of(task.definition, [(name, self._board[name].run) for name in task.after])

    def _anew(self, task: Task) -> Node:
        self._kept.pop(self._board[task.name].run, None)
        return Node(name=task.name, key=self._key(task), run=os.urandom(8).hex())

    def _set(self, node: Node, state: TaskState, detail: str = "", **more: Any) -> Node:
        node = record(self._parent, self._board, node, state, detail, **more)
        self.on_change()
        return node


def _as_text(values: dict[str, Any]) -> str:
    return pydantic_core.to_json(values, fallback=str, bytes_mode="base64").decode() if values else ""


def _is_plain(value: Any) -> bool:
    """Whether the log can hold it: small, free of credentials, and the same after a trip through JSON."""
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return False
    return len(text) <= MAX_STORED and redact(text) == text and repr(json.loads(text)) == repr(value)
