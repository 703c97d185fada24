"""Where one cell's output goes, and what is known about who ran it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from IPython.display import display

from ..runtime.live import Asking
from ..widgets import static
from ..widgets.static import Bundle
from .arrivals import Arrival
from .gate import Gate

Show = Callable[[Bundle], None]


@dataclass(frozen=True)
class Front:
    """Without a gate there is only IPython's display and stdin. `alone` means the magic is the whole cell."""

    shell: Any
    gate: Gate | None
    arrival: Arrival | None
    alone: bool
    cell: str | None

    @property
    def interactive(self) -> bool:
        return self.arrival.request.interactive if self.arrival else True

    @property
    def queued(self) -> bool:
        return bool(self.arrival and self.arrival.queued)

    @property
    def has_widgets(self) -> bool:
        return bool(self.gate and self.arrival and self.interactive)

    def asking(self, blocks: bool) -> Asking:
        if not self.interactive:
            return "nobody"
        return (
            "card"
            if self.gate and self.has_widgets and (not blocks or self.gate.kernel.hears_while_blocked)
            else "stdin"
        )

    def outlet(self) -> Show:
        """A function that shows a bundle, in place of the one that it showed before."""
        if not (self.gate and self.arrival):
            return self._display
        if not self.alone:
            sys.stdout.flush()
        return self.gate.kernel.outlet(self.arrival.request).show

    def show(self, bundle: Bundle) -> None:
        self.outlet()(bundle)

    def say(self, *lines: str) -> None:
        if lines:
            body = "".join(f"<p>{static.remark(line)}</p>" for text in lines for line in text.splitlines())
            self.show(static.bundle(body, "\n".join(lines)))

    def _display(self, bundle: Bundle) -> None:
        if hasattr(self.shell, "kernel"):
            display(bundle, raw=True)
        else:
            print(bundle["text/plain"])
