"""What a cell shows while it waits for a Turn."""

from collections.abc import Callable

from .controls import Controls, Listen, live
from .markup import STYLE
from .static import Bundle, frame, line, soft


def waiting_notice(
    text: str, run_now: Callable[[], object] | None, stop: Callable[[], object], listen: Listen
) -> tuple[Bundle, Callable[[], None]]:
    """The notice, and the way to close its widgets."""
    make = Controls(listen)
    parts = [make.column(make.html(STYLE + frame(f"<p>{soft(text)}</p>")))]
    if run_now:
        parts.append(make.button("Run now", run_now, tooltip="Run this cell without waiting"))
    parts.append(make.button("Stop the Turn", stop))
    return live(make.column(make.row(*parts), css="na-box"), line(text)), make.close
