"""Carries one Turn from its opening to its end, whatever happens in between."""

import asyncio
import contextlib
import logging
import time
from dataclasses import replace

from ..errors import AgentError, SessionError, SettingError
from ..session.entries import Delivered, Opened, State, StopReason, Transition
from ..session.tree import Session
from ..session.turns import TurnLog
from . import budget, jobs
from .live import LiveTurn, Shared, Stop
from .loop import loop
from .plugins import Parts, Registry
from .redact import redact
from .replay import Replay
from .run import Run
from .turn import Turn

TOOLS_MARK = "tools"
CHECKED_MARK = "checked"
END_STATES = {StopReason.COMPLETED: State.SUCCEEDED, StopReason.CANCELLED: State.CANCELLED}


def ending(stop: Stop) -> Transition:
    state = END_STATES.get(stop.reason, State.FAILED)
    return Transition(state=state, by=stop.by, why=redact(stop.why), stop_reason=stop.reason)


def as_stop(error: BaseException) -> Stop:
    if isinstance(error, Stop):
        return error
    if isinstance(error, jobs.Interrupted):
        return Stop(StopReason.CANCELLED, "Interrupted.", "interrupt")
    if isinstance(error, AgentError):
        return Stop(StopReason.ERROR, str(error))
    logging.getLogger("notebook_agent").debug("A Turn failed.", exc_info=error)
    return Stop(StopReason.ERROR, f"A hook or the loop failed: {error!r}")


def note_crash(session: Session) -> None:
    """A Turn with no end, while none runs, was cut short by a crash or a failed write."""
    last = session.last_turn
    if last and last.stop_reason is None and last.end == session.head:
        stop = Stop(StopReason.INTERRUPTED, "The process ended before the Turn did.", "recovery")
        # It ended when its entries did: the time that the process was down is not spent.
        session.append(replace(ending(stop), time=max(entry.time for entry in last.entries)), sync=True)


def chosen_tools(parts: Parts, names: tuple[str, ...] | None) -> Parts:
    if names is None:
        return parts
    for name in set(names) - parts.tools.keys():
        if not name.startswith(tuple(parts.promised)):
            raise SettingError(f"There is no tool {name!r}. The tools are: {', '.join(parts.tools)}.")
    return replace(parts, tools={name: tool for name, tool in parts.tools.items() if name in names})


class Driver:
    """Opening is part of construction, so that a message sent straight after `start()` finds the Turn.

    `left` are the Turns that the head has moved away from since a model was last told.
    """

    def __init__(self, turn: Turn, shared: Shared, registry: Registry, left: set[TurnLog]) -> None:
        self.turn = turn
        self._left = left
        self._shared, self._session, self._inbox = shared, shared.session, shared.inbox
        self._registry = registry
        self._brief = turn.brief
        self._work: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._remerge()
        self._brief.scope.on_change = self._remerge
        self.live = LiveTurn(shared, self._open(), self._brief.asking, self._brief.on_main)
        self.live.parse = self._brief.parse
        self.live.on_state = self._set_timer
        self._run = Run(self.live, self._chosen, lambda: registry.clean_up(self._session.store))
        if turn.awaited:
            self.live.awaited.set()
        turn.live = self.live

    @property
    def parts(self) -> Parts:
        if self._base is not self._registry.parts:
            self._remerge()
        return self._merged

    def stop(self, stop: Stop) -> None:
        if not self.live.stopping:
            self.live.stopping = stop
            self.turn.stopping_since = time.time()
            # Not at once: a hook may be the caller, and its task would be cancelled only during wind-down.
            asyncio.get_running_loop().call_soon(lambda: self._work and self._work.cancel())

    async def drive(self) -> Transition:
        stop = Stop(StopReason.COMPLETED, "", "model")
        self._work = asyncio.current_task()
        try:
            self.live.check()
            await self._do()
        except BaseException as error:
            stop = as_stop(error)
        self._work = None
        stop = self.live.stopping or stop
        self.stop(stop)
        try:
            await self._run.settle()
            end = ending(stop)
            if self.live.log.story.status.stop_reason is None:
                self.live.enter(end.state, end.by, end.why, end.stop_reason)
                return self.live.log.story.status
            return end
        except Exception as error:
            return ending(stop if stop.reason is StopReason.ERROR else as_stop(error))
        finally:
            if self._timer:
                self._timer.cancel()
            self._close_draft()
            self._let_go()

    def _let_go(self) -> None:
        """A Turn that someone keeps must not keep the plugins that it ran with."""
        self.live.on_state = self._brief.scope.on_change = lambda: None
        self.live.parts = Parts()
        self.live.equip(None, None)

    def _chosen(self, final: bool) -> Parts:
        return chosen_tools(replace(self.parts, promised=[]) if final else self.parts, self._brief.tools)

    def _remerge(self) -> None:
        self._base = self._registry.parts
        self._merged = self._base | self._brief.scope.parts

    def _open(self) -> TurnLog:
        session, brief, message = self._session, self._brief, self.turn.message
        if brief.records:
            record = brief.records[0]
            session.begin_draft(record.opened.parent or session.root)
            return session.turns[session.append(replace(record.opened, time=0.0)).id]
        if brief.resume:
            return brief.resume
        opened = Opened(message=message.id, earlier=self._inbox.before(message), options=brief.options)
        log = session.turns[session.append(opened).id]
        self._label(log)
        return log

    async def _do(self) -> None:
        live = self.live
        self._run.refit()
        if self._brief.resume:
            live.enter(State.READY, "person", "Resumed.")
        live.enter(State.RUNNING, "loop")
        if self._brief.records and await self._replay():
            return
        self._label(live.log)
        delivered = {delivery.message.id for delivery in live.log.deliveries}
        carried = tuple(id for id in self._brief.carry if id not in delivered)
        self._run.take_up()
        self._run.prelude = lambda: self._catch_up(carried)
        turn_loop = self._run.parts.loop or loop
        await turn_loop(self._run)
        while not await self._is_settled():
            steps = len(live.log.story.steps)
            await turn_loop(self._run)
            if steps == len(live.log.story.steps):
                raise AgentError("The loop returned without a Step while a steer or a revision was waiting.")

    async def _is_settled(self) -> bool:
        """A loop that returns early can neither leave a steer waiting nor skip the checks."""
        last = next(reversed(self.live.log.story.steps), None)
        if self._inbox.has_steer or not last:
            return not (self._inbox.has_steer or self._run.parts.checks)
        passed = last is self._run.checked or await self._run.passes_checks(last)
        return passed and not self._inbox.has_steer

    async def _replay(self) -> bool:
        """True if the record is the whole answer. Otherwise the Turn is ready to go on live."""
        session, live = self._session, self.live
        replay = Replay(live, self._run, self._brief)
        matches, record = await replay.matches(), replay.record
        if matches and record.stop_reason is StopReason.COMPLETED:
            matches = await self._is_settled()
        if not matches or self._inbox.has_steer:
            live.opening = False
            session.commit_draft()
            return False
        if record.stop_reason is StopReason.COMPLETED:
            self.turn.replayed = record
            return True
        session.drop_draft()
        self._shared.journal.rename(live.log.id, record.id)
        session.move(record.end)
        live.log, live.opening = record, False
        note_crash(session)
        live.enter(State.READY, "person", "Resumed.")
        live.enter(State.RUNNING, "loop")
        return False

    async def _catch_up(self, carried: tuple[str, ...]) -> None:
        """Tell both sides what another branch left behind, and hand over the replaced Turn's messages."""
        journal, live = self._shared.journal, self.live
        here = set(live.log.lineage())
        if left := sorted(self._left - here, key=lambda turn: turn.opened.time):
            things = await jobs.run(lambda: [x for turn in left for x in journal.left_by(turn)], main=False)
            # What an in-kernel tool did before a restart is gone with the kernel.
            lasting = {name for name, tool in self.parts.tools.items() if not tool.in_kernel}
            things += [f"what {x} did" for turn in left for x in journal.unrecorded(turn) if x in lasting]
            if things:
                text = f"Still as another branch left it: {', '.join(dict.fromkeys(things))}."
                live.notice("branch", text)
                live.tell("branch", text)
        self._left.clear()
        if carried:
            self._session.append(Delivered(messages=carried))

    def _label(self, log: TurnLog) -> None:
        if self._brief.name:
            self._session.mark(log, "name", self._brief.name)
        if self._brief.cell and self._brief.cell != log.cell:
            self._session.mark(log, "cell", self._brief.cell)
        if self._brief.tools is not None:
            self._session.mark(log, TOOLS_MARK, " ".join(self._brief.tools))
        if self._brief.scope.parts.checks:
            self._session.mark(log, CHECKED_MARK, "yes")

    def _close_draft(self) -> None:
        self._session.drop_draft()
        if record := self.turn.replayed:
            self._shared.journal.rename(self.live.log.id, record.id)
            # The answer stands even if this cannot be written; the next write will say why.
            with contextlib.suppress(SessionError):
                self._label(record)
                if not self._brief.stay:
                    self._session.move(record.end)

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self.live.log.story.status.state is State.RUNNING:
            left = self.live.settings.max_seconds - self.live.seconds
            self._timer = asyncio.get_running_loop().call_later(
                left, self.stop, budget.out_of_time(self.live)
            )
