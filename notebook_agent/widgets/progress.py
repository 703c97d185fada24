"""A fan-out's progress: a bar in a notebook, and a line in a terminal."""

import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ..plugins.fanout import Progress
from . import phrases
from .markup import words
from .static import Bundle, bundle

TICK = 0.2
WIDTH = 24


class Spot:
    """One output of the running cell, which any thread can redraw. Outside a kernel it is false."""

    def __init__(self) -> None:
        self._draw: Callable[[Bundle], object] | None = None
        if "ipykernel" not in sys.modules:
            return
        from IPython.core.getipython import get_ipython
        from IPython.display import display

        shell: Any = get_ipython()
        if not hasattr(shell, "kernel"):
            return
        if shell.kernel.get_parent().get("content", {}).get("allow_stdin", True):
            handle: Any = display({"text/plain": ""}, raw=True, display_id=True)
            self._draw = lambda content: handle.update(content, raw=True)
            return
        # Nobody watches, and some headless runners ignore updates: show the last state when the cell ends.
        last: deque[Bundle] = deque(maxlen=1)

        def finish(_: object) -> None:
            shell.events.unregister("post_run_cell", finish)
            display(*last, raw=True)

        shell.events.register("post_run_cell", finish)
        self._draw = last.append

    def __bool__(self) -> bool:
        return self._draw is not None

    def show(self, content: Bundle) -> None:
        if self._draw:
            self._draw(content)


def caption(progress: Progress) -> str:
    facts = [
        f"{progress.ended:,} of {progress.total:,}",
        f"{progress.failed:,} failed" * bool(progress.failed),
        f"{progress.reused:,} from an earlier run" * bool(progress.reused),
        phrases.spending(progress.usage),
        "stopped" * (progress.final and progress.ended < progress.total),
    ]
    return " · ".join(filter(None, facts))


class ProgressBar:
    """A `watch` for `fan_out`. Where stderr is not a terminal, only the last line is written."""

    def __init__(self) -> None:
        self._spot, self._out, self._drawn = Spot(), sys.stderr, -TICK

    def __call__(self, progress: Progress) -> None:
        text = caption(progress)
        if not progress.final and time.monotonic() - self._drawn < TICK:
            return
        self._drawn = time.monotonic() if progress.ended else -TICK
        if self._spot:
            bar = f'<progress aria-label="Items ended" max="{progress.total or 1}" value="{progress.ended}">'
            self._spot.show(bundle(f"<p>{bar}</progress> {words(text)}</p>", text))
        elif self._out.isatty():
            bar = "█" * (WIDTH * progress.ended // (progress.total or 1))
            print(f"\r{bar:░<{WIDTH}} {text}\x1b[K", end="\n" * progress.final, file=self._out, flush=True)
        elif progress.final:
            print(text, file=self._out, flush=True)
