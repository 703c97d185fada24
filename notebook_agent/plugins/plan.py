"""`--plan`: the model may only look and propose. The tasks that the person approves do the work."""

import json
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ..errors import SettingError
from ..runtime.execution import current_call
from ..runtime.live import LiveTurn, Stop
from ..runtime.plugins import Parts, Proposal, Scope
from ..runtime.results import head_and_tail
from ..runtime.tools import Arguments, Output, Preview, Verdict, tool
from ..session.entries import Call, StopReason
from ..session.turns import Step
from .delegate.parent import Parent
from .delegate.supervision import DECLARED, supervise
from .workflow.board import Board
from .workflow.scheduler import Scheduler, revive
from .workflow.tasks import Task, in_order, source_of

PLAN = "plan"
RULES = (
    "Plan mode. You may only call tools that read. To change anything, call `plan` with a few tasks. "
    "The user approves them, and helpers that see nothing but their task then do them. "
    "Give each task a check where you can."
)
NO_PLAN = "Nothing has been done yet. If the request needs any change, call `plan`. If not, answer again."
NOBODY = "A plan needs a person to approve it, and nobody is here. Run this by hand, or without --plan."
UNFINISHED = "The plan did not finish. Call `plan` with a reason and what remains, or reply BLOCKED: and why."


class ToolCall(BaseModel):
    """It holds if the call succeeds."""

    tool: str
    arguments: dict[str, Any]

    def call(self) -> Call:
        return Call("", self.tool, json.dumps(self.arguments, ensure_ascii=False))


class Proposed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="One word")
    prompt: str
    after: list[str] = []
    check: ToolCall | None = None
    when: ToolCall | None = None
    approve: bool = Field(False, description="Ask the user again just before it")
    undo: str | None = Field(None, description="A prompt that takes it back if a later task fails")
    retries: int = Field(0, le=3)
    tools: list[str] | None = None
    resources: list[str] = Field([], description="Tasks that share one never overlap")

    def task(self) -> Task:
        return Task(
            self.name,
            self.prompt,
            after=tuple(self.after),
            check=self.check.call() if self.check else None,
            when=self.when.call() if self.when else None,
            approve=self.approve,
            undo=self.undo,
            retries=self.retries,
            resources=tuple(self.resources),
            tools=None if self.tools is None else tuple(self.tools),
        )


def planning(scope: Scope) -> None:
    """The plugin behind `--plan`. While it is loaded, only the tasks of an approved plan have effects."""
    seen: LiveTurn | None = None
    reminded: set[str] = set()

    @scope.before_tool
    def gate(call: Proposal) -> Verdict | None:
        return "ask" if call.tool is plan else None if call.tool.read_only else "deny"

    def for_tasks(turn: LiveTurn) -> Parts:
        tools = {name: tool for name, tool in turn.parts.tools.items() if tool is not plan}
        return replace(
            turn.parts, tools=tools, before_tool=[h for h in turn.parts.before_tool if h is not gate]
        )

    def preview(arguments: Arguments) -> Preview:
        """A plan that cannot run goes back to the model before the person sees it."""
        turn, tasks = current_call().turn, in_order(task.task() for task in arguments["tasks"])
        if not tasks:
            raise SettingError("A plan needs at least one task.")
        Parent(turn, for_tasks(turn)).tools([name for task in tasks.values() for name in task.tool_names])
        if Board(turn.log.entries).after and not arguments["reason"]:
            raise SettingError("This replaces an earlier plan. Say why in `reason`.")
        reason = [f"Why a new plan: {arguments['reason']}"] if arguments["reason"] else []
        return Preview("\n\n".join([*reason, *map(_described, tasks.values())]))

    @tool(**DECLARED | {"name": PLAN, "preview": preview, "unattended": NOBODY})
    async def plan(tasks: list[Proposed], reason: str = "") -> Output:
        """Propose tasks, and run them once approved. reason: why an earlier plan must change."""

        async def work(parent: Parent) -> Output:
            board = Board(parent.turn.log.entries)
            succeeded = await Scheduler(parent, [task.task() for task in tasks], board).run()
            answers = [
                f"{n.name} answered: {head_and_tail(str(n.value), 2000)}" for n in board.shown if n.finished
            ]
            return Output("\n".join([str(board), *answers]), failed=not succeeded)

        return await supervise(work, for_tasks(current_call().turn))

    scope.tool(plan)

    @scope.before_step
    async def keep_informed(turn: LiveTurn) -> None:
        nonlocal seen
        if PLAN not in turn.parts.tools:
            raise SettingError(f"Planning needs the tool {PLAN!r}. Add it to this Turn's tools.")
        board = Board(turn.log.entries)
        if turn is not seen:
            seen, parent = turn, Parent(turn, for_tasks(turn))
            reminded.clear()
            for node in [node for node in board.nodes.values() if node.finished]:
                await revive(parent, board, node)
        # Names and states only: this reads as the person's words, which prompts and results are not.
        states = [f"{node.name} is {node.state}" for node in board.shown]
        text = RULES + f" In the approved plan, {'; '.join(states)}." * bool(states)
        told = (e.text for e in reversed(turn.log.entries) if e.type == "told" and e.source == PLAN)
        if text != next(told, None):
            turn.tell(PLAN, text, lasting=True)

    @scope.turn_stopping
    def demand_evidence(turn: LiveTurn, step: Step) -> str | None:
        board = Board(turn.log.entries)
        declined = any(c.call.name == PLAN and c.decision for c in turn.log.story.calls.values())
        reminder = ("" if board.complete else UNFINISHED) if board.after else "" if declined else NO_PLAN
        if reminder and reminder not in reminded:
            reminded.add(reminder)
            return reminder
        if not board.complete:
            why = f"The model answered, but its plan did not finish. Resume the Turn with a hint.\n{board}"
            raise Stop(StopReason.UNVERIFIED, why, PLAN)
        return None


def _described(task: Task) -> str:
    """All that approving the task allows."""
    terms = {
        "after": ", ".join(task.after),
        "only when": source_of(task.when),
        "check": source_of(task.check) or "none",
        "tools": "" if task.tools is None else ", ".join(task.tools) or "none",
        "claims": ", ".join(task.resources),
        "retries": str(task.retries or ""),
        "asks again": "yes" * task.approve,
        "if a later task fails": source_of(task.undo),
    }
    lines = [f"{task.name}: {task.action}", *(f"{term}: {text}" for term, text in terms.items() if text)]
    return "\n".join(lines).replace("\n", "\n    ")
