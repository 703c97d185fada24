"""Keeps cells in order: holds an agent cell while its Turn runs, and later cells until it has ended."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import AgentError
from .arrivals import Arrival, Arrivals
from .flags import Command, parse
from .kernel import Kernel, Reply, Request
from .syntax import whole_cell

if TYPE_CHECKING:
    from ..runtime.turn import Turn

FAILURE = "TurnError"
WAITING = "This cell waits for the running Turn."
_NEVER_WAIT = {"--steer", "--note", "--pin", "--stop", "--approve", "--deny", "--withdraw", "--status"}
_ONLY_LOOK = {"--show", "--tree", "--diff", "--context"}


@dataclass(eq=False)
class Held:
    """A Turn that a cell started. `shown` is done once its final output has been sent."""

    turn: "Turn"
    request: Request | None
    background: bool
    stays: bool
    move: Callable[[Callable[[dict[str, Any]], None]], None]
    shown: Future[None] = field(default_factory=Future)
    released: Future[None] = field(default_factory=Future)

    def is_of_cell(self, request: Request) -> bool:
        return bool(request.cell and self.request and self.request.cell == request.cell)

    @property
    def failure(self) -> str:
        status = self.turn.status
        if status.stop_reason in (None, "completed"):
            return ""
        return f"The Turn did not complete ({status.stop_reason}). {status.why}"


class Desk(Protocol):
    """What the gate asks of the notebook's agent."""

    def on_arrival(self, command: Command, arrival: Arrival) -> bool:
        """Act on a command at once, if it is of that kind."""

    def may_queue(self, command: Command, cell: str | None) -> bool:
        """Whether a Turn can be queued now, with no need to see how the one before it ends."""

    def stop(self, by: str) -> None: ...


class Gate:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.arrivals = Arrivals()
        self.arrival: Arrival | None = None
        self.desk: Desk | None = None
        self.held: list[Held] = []
        self.before_next_cell: list[Callable[[], None]] = []
        self._loop = asyncio.get_event_loop()
        if loading := kernel.current():
            self.arrivals.clock(loading)
        kernel.install(self._arrived, self._execute, self._interrupted)

    def holds_whole_cell(self) -> bool:
        """Whether the running cell is an agent magic alone, which can return now and be held after."""
        return self.arrival is not None and whole_cell(self.arrival.request.code) is not None

    def _arrived(self, request: Request) -> None:
        arrival = self.arrivals.note(request)
        for held in self.held:
            if held.is_of_cell(request) and held.request is not request and not held.shown.done():
                held.move(self.kernel.outlet(request).show)
                arrival.hosts = True
        if not arrival.by_hand:
            return
        running = [held for held in self.held if held.turn.began < arrival.time]
        if self.desk and (command := _command(request)):
            try:
                arrival.handled = self.desk.on_arrival(command, arrival)
            except AgentError as error:
                arrival.handled, arrival.error = True, str(error)
        for held in running:
            if not held.stays:
                _release(held.released)

    async def _execute(self, request: Request, run: Callable[[], Awaitable[Reply]]) -> Reply:
        arrival = self.arrivals.claim(request)
        while self.before_next_cell:
            self.before_next_cell.pop()()
        try:
            if failure := await self._wait_for_earlier(arrival):
                return self.kernel.fail(request, FAILURE, f"{failure} This cell was not run.")
            if arrival.hosts and all(held.shown.done() for held in self.held if held.is_of_cell(request)):
                self.kernel.outlet(request).clear_cell()
            self.arrival = arrival
            try:
                reply = await run()
            finally:
                self.arrival = None
            own = next((held for held in self.held if held.request is arrival.request), None)
            if own and not own.background:
                await self._until(own.shown, own.released)
                if own.shown.done() and own.failure:
                    self.held.remove(own)
                    return self.kernel.fail(request, FAILURE, own.failure, reply)
            return reply
        finally:
            self.arrivals.finish()

    async def _wait_for_earlier(self, arrival: Arrival) -> str:
        """Returns the failure of a Turn that this cell was waiting for."""
        command = _command(arrival.request)
        verb = command.verb if command else None
        if arrival.handled or verb in _NEVER_WAIT or (verb in _ONLY_LOOK and arrival.by_hand):
            return ""
        if command and self.desk and self.desk.may_queue(command, arrival.request.cell):
            return ""
        ahead = [held for held in self.held if not held.background or (command and verb not in _ONLY_LOOK)]
        run_now: Future[None] = Future()
        with contextlib.ExitStack() as notice:
            if arrival.request.interactive and not all(held.shown.done() for held in ahead):
                notice.callback(self._say_waiting(arrival.request, None if command else run_now))
            for held in ahead:
                await self._until(held.shown, run_now)
                if not held.shown.done():
                    return ""
                self.held.remove(held)
                waited = arrival.time < held.turn.stopping_since and not held.is_of_cell(arrival.request)
                if held.failure and waited:
                    return held.failure
        return ""

    def _say_waiting(self, request: Request, run_now: Future[None] | None) -> Callable[[], None]:
        from ..widgets.waiting import waiting_notice

        outlet = self.kernel.outlet(request)
        action = None if run_now is None else lambda: _release(run_now)
        bundle, close = waiting_notice(WAITING, action, self._stop, self.kernel.listen)
        outlet.show(bundle)

        def clear() -> None:
            outlet.clear_cell()
            close()

        return clear

    async def _until(self, *futures: Future[None]) -> None:
        """Await the first of them. The kernel's loop stays free for jobs, and an interrupt stops the Turn."""
        woken = asyncio.Event()
        for future in futures:
            future.add_done_callback(lambda _: self._loop.call_soon_threadsafe(woken.set))
        previous = signal.signal(signal.SIGINT, self._interrupted)
        try:
            await woken.wait()
        finally:
            signal.signal(signal.SIGINT, previous)

    def _stop(self) -> None:
        if self.desk:
            self.desk.stop("person")

    def _interrupted(self, *_: Any) -> None:
        if self.desk:
            self._loop.call_soon_threadsafe(self.desk.stop, "interrupt")


def _release(future: Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def _command(request: Request) -> Command | None:
    """None for an ordinary cell, and for a faulty magic, which reports its fault when it runs."""
    magic = whole_cell(request.code)
    try:
        return parse(*magic) if magic else None
    except AgentError:
        return None
