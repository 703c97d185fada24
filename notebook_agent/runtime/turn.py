"""The Turn that a caller holds, and the Brief that says how to run it."""

import asyncio
import concurrent.futures
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

from ..errors import AgentError, TurnError
from ..session.entries import FREE, Queued, State, StopReason, Transition, Usage
from ..session.tree import Session
from ..session.turns import Step, TurnLog
from . import background, jobs
from .approval import Approval
from .execution import calling
from .live import Asking, LiveTurn
from .plugins import Scope


@dataclass(frozen=True)
class Brief:
    """How to run one Turn.

    parent   the entry to continue from, in place of the head
    scope    plugins for this Turn alone; `tools` keeps only the tools with those names
    carry    recorded messages to deliver again, as this Turn replaces the one that had them
    records  Turns to replay, the best first; `rebuild` runs their Python again
    until    copy the first record only up to this entry, unchecked, and go on live
    stay     leave the head where it is if the replay matches
    resume   the unfinished Turn to go on with
    """

    name: str | None = None
    cell: str | None = None
    options: str = ""
    parent: str | None = None
    scope: Scope = field(default_factory=Scope)
    tools: tuple[str, ...] | None = None
    carry: tuple[str, ...] = ()
    records: tuple[TurnLog, ...] = ()
    rebuild: bool = True
    until: str | None = None
    stay: bool = False
    resume: TurnLog | None = None
    asking: Asking = "stdin"
    on_main: bool = field(default_factory=jobs.on_main_thread)
    parse: Callable[[str], Any] = str


def check_may_wait(session: Session, *, blocking: bool) -> None:
    """Refuse a wait that could never end."""
    if (call := calling()) and call.turn.session is session:
        raise AgentError("A tool cannot wait for its own agent. Use another Agent, or start() and go on.")
    if blocking and background.is_current():
        raise AgentError("Waiting here would block every agent. Use await, or start() and go on.")


class Turn:
    """One task. Wait for it with `wait()` or `await`, then read `answer` or `stop_reason`."""

    def __init__(
        self, message: Queued, brief: Brief, session: Session, stop: Callable[["Turn", str], object]
    ) -> None:
        self.message = message
        self.brief = brief
        self.live: LiveTurn | None = None
        self.replayed: TurnLog | None = None
        self.ended: concurrent.futures.Future[Transition] = concurrent.futures.Future()
        self.ended.set_running_or_notify_cancel()
        self.awaited = False
        self.ahead: Turn | None = None
        self.began = time.time()
        self.stopping_since = float("inf")
        self._session = session
        self._stop = stop

    @property
    def prompt(self) -> str:
        return self.message.text

    @property
    def log(self) -> TurnLog | None:
        """None until the Turn opens."""
        return self.live.log if self.live else None

    @property
    def label(self) -> str | None:
        """What `branch` and `--from` know it by."""
        log = self.replayed or self.log
        return log.label if log else None

    @property
    def done(self) -> bool:
        return self.ended.done()

    @property
    def status(self) -> Transition:
        """The last transition: who, when and why."""
        if self.done:
            return self.ended.result()
        return self.log.story.status if self.log else Transition(state=State.READY, by="inbox")

    @property
    def state(self) -> State:
        return self.status.state

    @property
    def stop_reason(self) -> StopReason | None:
        return self.status.stop_reason

    @property
    def steps(self) -> list[Step]:
        return list(self.log.story.steps) if self.log else []

    @property
    def usage(self) -> Usage:
        return self.log.story.usage if self.log else FREE

    @property
    def approval(self) -> Approval | None:
        """The question that the Turn is waiting on."""
        return self.live.approval if self.live else None

    @property
    def answer(self) -> str:
        """The model's last words. Raises TurnError, with the cause, unless the Turn completed."""
        if self.stop_reason is None:
            raise TurnError(f"The Turn is still {self.state}. Call wait() first.")
        if self.stop_reason is not StopReason.COMPLETED:
            raise TurnError(f"The Turn did not complete ({self.stop_reason}). {self.status.why}")
        return self.steps[-1].text if self.steps else ""

    @property
    def result(self) -> Any:
        """The answer, validated as the type that was asked for."""
        return self.brief.parse(self.answer)

    def cancel(self) -> None:
        """Stop this Turn. If it has not begun, its message is withdrawn."""
        self._stop(self, "person")

    def wait(self, timeout: float | None = None) -> "Turn":
        """Block until the Turn ends, running its tools meanwhile. Ctrl-C stops it.

        Without a timeout, approvals that nothing else answers are asked for through stdin.
        """
        try:
            self._before_waiting(blocking=True)
            if timeout is None:
                self._attend()
            if not jobs.main_thread.wait(self.ended, timeout):
                raise TimeoutError(f"The Turn is still {self.state} after {timeout:g} s.")
        except KeyboardInterrupt:
            self.interrupt()
            raise
        return self

    def interrupt(self) -> None:
        """What Ctrl-C does: stop the agent, park its queue, and wait for this Turn to wind down."""
        if not self.done:
            self._stop(self, "interrupt")
            jobs.main_thread.wait(self.ended)

    def __await__(self) -> Generator[Any, None, "Turn"]:
        self._before_waiting(blocking=False)
        self._attend()
        try:
            with jobs.main_thread.awaiting():
                yield from asyncio.wrap_future(self.ended).__await__()
        except asyncio.CancelledError:
            self._stop(self, "caller")
            raise
        return self

    def __repr__(self) -> str:
        steps = len(self.steps)
        return (
            f"<Turn {self.stop_reason or self.state}, {steps} Step{'s' * (steps != 1)}: {self.prompt[:60]!r}>"
        )

    def _before_waiting(self, *, blocking: bool) -> None:
        if not self.done:
            check_may_wait(self._session, blocking=blocking)
            if call := calling():
                call.on_stop.append(self.cancel)
                if call.cancelled.is_set():
                    self.cancel()

    @background.there
    def _attend(self) -> None:
        """Whoever waits for this Turn is there to answer for those ahead of it too."""
        turn: Turn | None = self
        while turn and not turn.awaited:
            turn.awaited = True
            if turn.live:
                turn.live.awaited.set()
            turn = turn.ahead
