"""One call while it runs: how it starts, what it can find out, and how it is stopped."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..errors import AgentError
from . import background, jobs
from .journal import Change, Place
from .live import LiveTurn
from .plugins import Proposal

T = TypeVar("T")
_current: contextvars.ContextVar["RunningCall"] = contextvars.ContextVar("call")


@dataclass(frozen=True)
class RunningCall:
    """What `current_call()` returns. `key` is the same on every attempt, for idempotent requests.

    When the call is stopped, `cancelled` is set and each of `on_stop` is called on the agent's thread.
    """

    id: str
    attempt: int
    turn: LiveTurn
    cancelled: threading.Event = field(default_factory=threading.Event)
    on_stop: list[Callable[[], object]] = field(default_factory=list)
    output: deque[str] = field(default_factory=lambda: deque(maxlen=200))

    @property
    def key(self) -> str:
        return f"{self.turn.session.root}-{self.turn.log.id}-{self.id}"

    def progress(self, text: str) -> None:
        """Show output before the call ends. Any thread may call this."""
        self.output.append(text[-4000:])

    def checkpoint(self, place: Place) -> Change:
        """Copy a place before changing it, for undo. Hand the result to `changed` afterwards."""
        return self.turn.shared.journal.before(place)

    def changed(self, checkpoints: Iterable[Change]) -> list[Change]:
        """Record how the call left those places, and return the ones that differ."""
        journal = self.turn.shared.journal
        if not (ancestors := self.turn.ancestors):
            return journal.after(self.turn.log.id, self.id, checkpoints)
        # What a child changes is undone with the Turn that the person began.
        journal.after(self.turn.log.id, self.id, [])
        return journal.after(ancestors[-1].log.id, self.key, checkpoints)


def current_call() -> RunningCall:
    """Inside a tool: its call's id, attempt number, idempotency key and cancel flag."""
    if call := calling():
        return call
    raise AgentError("current_call() works only inside a tool that an agent is running.")


def within(call: RunningCall, function: Callable[[], T]) -> T:
    _current.set(call)
    return function()


def calling() -> RunningCall | None:
    return _current.get(None)


class Execution:
    """`future` ends with the function's value or exception, and is cancelled if it never began."""

    def __init__(self, function: Callable[..., Any], proposal: Proposal, call: RunningCall) -> None:
        self.proposal = proposal
        self.call = call
        self.began = False
        self.started = self.ended = time.time()
        self.timeout = proposal.tool.timeout or call.turn.settings.tool_timeout
        self.future: asyncio.Future[Any]
        self._function = function
        self._job: jobs.Job[Any] | None = None
        if inspect.iscoroutinefunction(function):
            self.future = asyncio.create_task(self._run_async())
        else:
            tool = proposal.tool
            main = not tool.read_only and (call.turn.on_main or tool.in_kernel)
            self._job = jobs.start(self._run_sync, main=main)
            self.future = asyncio.wrap_future(self._job.future)
        self.future.add_done_callback(lambda future: future.cancelled() or future.exception())

    @property
    def time_left(self) -> float:
        """The wait for a user's cell to end does not count."""
        return self.timeout - (time.time() - self.started) * self.began

    def stop(self) -> None:
        self.call.cancelled.set()
        while self.call.on_stop:
            self.call.on_stop.pop()()
        if self._job:
            self._job.stop()
        else:
            self.future.cancel()

    def _begin(self) -> None:
        _current.set(self.call)
        self.started, self.began = time.time(), True

    def _run_sync(self) -> Any:
        try:
            self._begin()
            value = self._function(**self.proposal.arguments)
            if not inspect.iscoroutine(value):
                return value
            # An async function behind a plain decorator.
            future = background.submit(value)
            self.call.on_stop.append(future.cancel)
            return future.result()
        finally:
            self.ended = time.time()

    async def _run_async(self) -> Any:
        try:
            self._begin()
            return await self._function(**self.proposal.arguments)
        except (SystemExit, KeyboardInterrupt) as error:
            raise jobs.portable(error) from None
        finally:
            self.ended = time.time()
