"""Lets the kernel's main thread run the agent's jobs while no cell is running."""

import asyncio
import contextvars
from collections.abc import Callable

from IPython.core.getipython import get_ipython

from ..runtime.jobs import main_thread, on_main_thread


def attach() -> Callable[[], None]:
    """Call from inside a cell. Returns the undo, which does nothing if this call did nothing."""
    shell = get_ipython()
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return lambda: None
    if main_thread.wake or not on_main_thread() or shell is None or not hasattr(shell, "kernel"):
        return lambda: None
    depth = 1

    def wake() -> None:
        loop.call_soon_threadsafe(main_thread.serve)

    def entered(_: object) -> None:
        nonlocal depth
        if on_main_thread():
            depth += 1
            main_thread.in_cell = True

    def left(_: object) -> None:
        nonlocal depth
        if on_main_thread():
            depth = max(depth - 1, 0)
            main_thread.in_cell = depth > 0
            # numpy's print options and decimal's precision live in the cell's context.
            main_thread.context = contextvars.copy_context()
            wake()

    def detach() -> None:
        shell.events.unregister("pre_run_cell", entered)
        shell.events.unregister("post_run_cell", left)
        main_thread.wake, main_thread.in_cell = None, False

    shell.events.register("pre_run_cell", entered)
    shell.events.register("post_run_cell", left)
    main_thread.wake, main_thread.in_cell = wake, True
    return detach
