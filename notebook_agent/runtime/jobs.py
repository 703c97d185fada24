"""Runs synchronous code for the background thread: on the main thread, or on a worker."""

import _thread
import asyncio
import concurrent.futures
import contextlib
import contextvars
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Interrupted(Exception):
    """A job ended with KeyboardInterrupt, which must not travel through an event loop as itself."""


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Job(Generic[T]):
    """`pressed` says that it got a SIGINT which `stop` did not send: the person's Ctrl-C."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.pressed = False
        self._function = function
        self._stopped = False
        self._lock = threading.Lock()
        self._interruptible = False
        self._signalled = False

    def start_worker(self) -> None:
        # A daemon, unlike a pool's thread, so that a stuck tool cannot keep the process alive.
        threading.Thread(target=self._settle, args=[self._function], name="tool", daemon=True).start()

    def run_here(self, context: contextvars.Context) -> None:
        """On the main thread, where SIGINT can end even a sleep. An idle kernel ignores SIGINT."""
        previous = signal.signal(signal.SIGINT, self._on_signal)
        try:
            self._settle(lambda: context.run(self._interruptibly))
            # A signal that is still on its way must not hit whatever runs next.
            deadline = time.monotonic() + 0.2
            while self._signalled and time.monotonic() < deadline:
                time.sleep(0.001)
        finally:
            signal.signal(signal.SIGINT, previous)

    def stop(self) -> None:
        """Keep the job from starting, or interrupt it on the main thread. A worker cannot be stopped."""
        if self.future.cancel():
            return
        with self._lock:
            self._stopped = True
            if self._interruptible:
                self._signalled = True
                if hasattr(signal, "pthread_kill"):
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                else:
                    _thread.interrupt_main()

    def _on_signal(self, *_: object) -> None:
        self.pressed |= not self._signalled
        self._signalled = False
        if self._interruptible:
            raise KeyboardInterrupt

    def _interruptibly(self) -> T:
        try:
            self._interruptible = True
            if self._stopped:
                raise KeyboardInterrupt
            return self._function()
        finally:
            self._interruptible = False
            # A `stop` that saw the flag must have sent its signal before the handler is put back.
            with self._lock:
                pass

    def _settle(self, function: Callable[[], T]) -> None:
        if not self.future.set_running_or_notify_cancel():
            return
        try:
            result = function()
        except KeyboardInterrupt as error:
            self.future.set_exception(Interrupted(*error.args))
        except BaseException as error:
            self.future.set_exception(portable(error))
        else:
            self.future.set_result(result)


def portable(error: BaseException) -> Exception:
    """An exception that an asyncio future can carry."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(f"{type(error).__name__}: {error}")


class MainThread:
    """The main thread runs jobs while it waits for a Turn and, in a kernel, between cells.

    In a kernel, `wake` arranges for `serve` to be called soon, and `in_cell` says that a cell is running.
    """

    def __init__(self) -> None:
        self.wake: Callable[[], None] | None = None
        self.in_cell = False
        self.context = contextvars.copy_context()
        self._awaits = 0
        self._jobs: deque[Job[Any]] = deque()
        self._changed = threading.Event()
        self._lock = threading.Lock()
        self._waits = 0

    def submit(self, job: Job[Any]) -> None:
        with self._lock:
            if not self._waits and not self.wake:
                job.start_worker()
                return
            self._jobs.append(job)
        self._changed.set()
        if self.wake:
            self.wake()

    def serve(self) -> None:
        while self._jobs and (self._awaits or not self.in_cell):
            self._jobs.popleft().run_here(self.context.copy())

    @contextlib.contextmanager
    def awaiting(self) -> Iterator[None]:
        """A cell that awaits a Turn lets its jobs run."""
        count = on_main_thread()
        self._awaits += count
        try:
            if count and self.wake:
                self.wake()
            yield
        finally:
            self._awaits -= count

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Promise to serve. Jobs that are left over go to workers if nobody else will run them."""
        count = on_main_thread()
        with self._lock:
            self._waits += count
        try:
            yield
        finally:
            with self._lock:
                self._waits -= count
                while self._jobs and not self._waits and not self.wake:
                    self._jobs.popleft().start_worker()

    def wait(self, future: concurrent.futures.Future[Any], timeout: float | None = None) -> bool:
        """Block until the future is done, serving jobs meanwhile. False on timeout."""
        if not on_main_thread():
            return bool(concurrent.futures.wait([future], timeout).done)
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        future.add_done_callback(lambda _: self._changed.set())
        with self.waiting():
            while not future.done() and (left := deadline - time.monotonic()) > 0:
                if self._jobs:
                    job = self._jobs.popleft()
                    job.run_here(contextvars.copy_context())
                    if job.pressed:
                        raise KeyboardInterrupt
                else:
                    # Short waits, as Windows delivers Ctrl-C only between them.
                    self._changed.wait(min(left, 0.2))
                    self._changed.clear()
        return future.done()


main_thread = MainThread()


def start(function: Callable[[], T], *, main: bool) -> Job[T]:
    job = Job(function)
    if main:
        main_thread.submit(job)
    else:
        job.start_worker()
    return job


async def run(function: Callable[[], T], *, main: bool) -> T:
    """Await a job, and stop it if the wait is cancelled."""
    job = start(function, main=main)
    try:
        return await asyncio.wrap_future(job.future)
    finally:
        job.stop()
