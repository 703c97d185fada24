"""A Turn as the parent of child agents: it lends them its parts, pays for them and answers for them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...errors import AgentError
from ...runtime import budget
from ...runtime.driver import chosen_tools, note_crash
from ...runtime.engine import Engine
from ...runtime.events import Event
from ...runtime.execution import current_call
from ...runtime.live import LiveTurn, Shared, Stop
from ...runtime.loop import Operations
from ...runtime.model import Model
from ...runtime.plugins import Parts, Scope
from ...runtime.redact import redact
from ...runtime.settings import NAMES, Settings
from ...runtime.tools import Tool, tool
from ...runtime.turn import Brief, Turn
from ...session.entries import Compacted, Queued, Reply, Result, StopReason
from ...session.tree import Session
from ...session.turns import TurnLog
from .. import standard
from . import logs
from .contract import Contract, Outcome

MAX_DEPTH = 2
DELEGATE = "delegate"
ROLE = "You do one part of a larger job. Another agent may have worded your task."


@tool(read_only=True)
def inputs() -> str:
    """Get the results of the tasks that yours builds on."""
    return current_call().turn.log.opened.options


def values_of(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in NAMES}


def heritage(parts: Parts) -> Parts:
    """What bounds a parent bounds its child. Hooks that follow one conversation stay behind."""
    return Parts(
        model=parts.model,
        sandbox=parts.sandbox,
        folder=parts.folder,
        tools={name: tool for name, tool in parts.tools.items() if tool is not inputs},
        sections=[section for section in parts.sections if section != ROLE],
        before_tool=list(parts.before_tool),
        after_tool=list(parts.after_tool),
    )


def pins_of(session: Session) -> list[Queued]:
    delivered = [delivery.message for log in session.branch() for delivery in log.deliveries]
    return [message for message in (*delivered, *session.pending.values()) if message.pinned]


def equipped(session: Session, settings: Settings, parts: Parts) -> Engine:
    engine, scope = Engine(session, settings), Scope()
    standard.equip(engine)
    engine.unload("instructions")
    scope.parts = parts
    engine.registry.put("parent", scope)
    return engine


def adopt(child: Shared, elder: Shared, parent: LiveTurn | None) -> None:
    child.journal, child.trusted, child.stragglers = elder.journal, elder.trusted, elder.stragglers
    child.kept, child.depth, child.parent = elder.kept, elder.depth, parent


class Parent:
    """`say` shows a line of the children's progress. `on_child` is told the name of each that starts.

    If `rechecks`, a child that has only read so far is replayed, and goes on live where a result differs.
    """

    def __init__(self, turn: LiveTurn, parts: Parts | None = None) -> None:
        self.turn = turn
        self.parts = heritage(parts or turn.parts)
        if turn.shared.depth + 1 >= MAX_DEPTH:
            self.parts.tools.pop(DELEGATE, None)
        self.pins = pins_of([turn, *turn.ancestors][-1].session)
        self.changes: list[str] = []
        self.unrecorded = self.rechecks = False
        self.say: Callable[[str], None] = lambda line: None
        self.on_child: Callable[[str], None] = lambda name: None

    def tools(self, names: Sequence[str] | None) -> dict[str, Tool]:
        """Raises SettingError for a tool that the parent does not have."""
        return chosen_tools(self.parts, None if names is None else tuple(names)).tools

    def uses_kernel(self, names: Sequence[str] | None) -> bool:
        return any(_changes_kernel(tool) for tool in self.tools(names).values() if tool.name != DELEGATE)

    async def run(self, name: str, contract: Contract, model: Model | None = None) -> Outcome:
        """The same name is the same child: one that finished is not asked again, and any other goes on."""
        if self.turn.shared.depth >= MAX_DEPTH:
            raise AgentError(f"Child agents nest at most {MAX_DEPTH} deep. Do this task without another.")
        parts = replace(self.parts, tools=self.tools(contract.tools), model=model or self.parts.model)
        brief = Brief(name=contract.label, options=redact(contract.inputs), on_main=self.turn.on_main)
        if contract.inputs:
            parts.tools = parts.tools | {inputs.name: inputs}
            brief.scope.prompt("Call `inputs` first.")
        if typed := contract.typed():
            typed(brief.scope)
        if not model:
            brief.scope.before_step(self._pass_on_messages)
        self.on_child(name)
        with logs.opened(self.turn.shared, name) as session:
            note_crash(session)
            record = session.last_turn
            if record and (
                (lacks := self._lacks_variables(record)) or (self.rechecks and _only_read(record))
            ):
                brief = replace(brief, records=(record,), rebuild=lacks)
            elif record and record.stop_reason is StopReason.COMPLETED:
                return Outcome.of(contract, record, record.story.status, reused=True)
            elif record:
                brief = replace(brief, resume=record)
            turn = await self._see_through(session, parts, contract, brief)
            return Outcome.of(contract, turn.replayed or turn.log, turn.status, bool(turn.replayed))

    async def revive(self, name: str) -> bool:
        """Make again the variables that a finished child made in an earlier kernel. False if they differ."""
        with logs.opened(self.turn.shared, name) as session:
            record = session.last_turn
            return not (record and self._lacks_variables(record)) or await self._replay(session, record)

    async def replay(self, name: str) -> bool:
        """Whether the child's record still holds. This is a replay, and makes no request."""
        with logs.opened(self.turn.shared, name) as session:
            return session.last_turn is not None and await self._replay(session, session.last_turn)

    async def _replay(self, session: Session, record: TurnLog) -> bool:
        end = record.story.status
        brief = Brief(records=(record,), name=record.marks.get("name"), on_main=self.turn.on_main)
        brief = replace(brief, rebuild=self.turn.rebuilding or self._lacks_variables(record))

        @brief.scope.loop
        async def go_no_further(_: Operations) -> None:
            raise Stop(end.stop_reason if end.why and end.stop_reason else "error", end.why or "Out of date.")

        parts = replace(self.parts, tools=self.parts.tools | {inputs.name: inputs})
        contract = Contract(record.prompt.text, label=record.label)
        turn = await self._see_through(session, parts, contract, brief)
        session.move(record.end)
        Outcome.of(contract, None, turn.status).escalate()
        return record in (turn.replayed, turn.log)

    def _lacks_variables(self, record: TurnLog) -> bool:
        tools = (self.parts.tools.get(call.call.name) for call in record.story.calls.values() if call.ran)
        return any(map(_changes_kernel, tools)) and not self.turn.shared.journal.stands(record)

    async def _see_through(self, session: Session, parts: Parts, contract: Contract, brief: Brief) -> Turn:
        self.turn.check()
        own = Settings(**values_of(self.turn.settings))
        if contract.share < 1:
            tokens, dollars = budget.left(self.turn)
            own.max_total_tokens = max(int(tokens * contract.share), 1)
            own.max_cost = max(dollars * contract.share, 0)
        engine = equipped(session, own, replace(parts, sections=[*parts.sections, ROLE]))
        adopt(engine.shared, self.turn.shared, self.turn)
        engine.shared.depth += 1
        brief.scope.observe(lambda event: self._observe(engine.turn, contract.label, event))
        turn = engine.submit(contract.task, brief)
        try:
            await asyncio.wrap_future(turn.ended)
        except asyncio.CancelledError:
            engine.cancel("parent")
            await asyncio.wrap_future(turn.ended)
            raise
        finally:
            self._close_books(turn)
        if turn.status.by == "interrupt":
            raise Stop(StopReason.CANCELLED, turn.status.why, "interrupt")
        return turn

    def _close_books(self, turn: Turn) -> None:
        if turn.live:
            budget.release(turn.live)
            journal, log = self.turn.shared.journal, turn.replayed or turn.live.log
            self.unrecorded |= bool(journal.unrecorded(log))
            # From now on the journal knows that the child ran in this process.
            journal.after(log.id, "", [])

    def _observe(self, turn: Turn | None, label: str, event: Event) -> None:
        if isinstance(event, Reply | Compacted) and turn and turn.live:
            budget.release(turn.live)
            budget.charge(self.turn, event.usage)
        elif isinstance(event, Result) and turn and turn.log:
            self.changes += event.changes
            self.say(f"{label}: {turn.log.story.calls[event.call].call.name} {event.status}\n")

    def _pass_on_messages(self, child: LiveTurn) -> None:
        """The person's pins, and what they have said during the parent's Turn, bind the child too."""
        top = child.ancestors[-1]
        said = [*self.pins, *(d.message for d in top.log.deliveries), *top.inbox.waiting]
        known = {message.text for message in child.session.messages.values()}
        for text in dict.fromkeys(m.text for m in said if m.pinned or m.kind == "steer"):
            if text not in known:
                child.inbox.accept("inject", text)


def _only_read(record: TurnLog) -> bool:
    """A child's effect may be what changed the things it read, and going on live would repeat it."""
    return not any(call.intent and call.intent.effect for call in record.story.calls.values())


def _changes_kernel(tool: Tool | None) -> bool:
    return bool(tool and tool.in_kernel and not tool.read_only)
