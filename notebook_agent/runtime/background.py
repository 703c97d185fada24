"""The one thread on which every agent runs. Other threads hand their work to it, so nothing needs a lock."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
THREAD_NAME = "notebook-agent"

_lock = threading.Lock()


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these two end the loop, so one hook's sys.exit() would hang every agent.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


@functools.cache
def _start(process: int) -> asyncio.AbstractEventLoop:
    """One per process id, as a forked child inherits no threads."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=_run, args=[loop], name=THREAD_NAME, daemon=True)
    contextvars.Context().run(thread.start)
    return loop


def event_loop() -> asyncio.AbstractEventLoop:
    with _lock:
        return _start(os.getpid())


def is_current() -> bool:
    return threading.current_thread().name == THREAD_NAME


def submit(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    return asyncio.run_coroutine_threadsafe(work, event_loop())


def there(function: Callable[P, T]) -> Callable[P, T]:
    """Make a quick function run on the background thread, whichever thread calls it."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if is_current():
            return function(*args, **kwargs)

        async def work() -> T:
            return function(*args, **kwargs)

        return submit(work()).result()

    return call
