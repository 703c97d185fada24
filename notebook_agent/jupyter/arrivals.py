"""Tells a cell that was queued, as by Run All, from one that the person has just submitted."""

import time
from dataclasses import dataclass

from .kernel import Request

BURST_SECONDS = 0.5
REMEMBERED = 10_000


@dataclass
class Arrival:
    """`time` is when the request reached this machine. `handled` means that it took effect on arrival.

    `hosts` means that the cell shows the Turn of its earlier run. `magics` counts those that it has run.
    """

    request: Request
    time: float
    in_burst: bool
    handled: bool = False
    error: str = ""
    queued: bool = False
    from_top: bool = False
    hosts: bool = False
    magics: int = 0

    @property
    def by_hand(self) -> bool:
        return self.request.interactive and not self.in_burst


class Arrivals:
    def __init__(self) -> None:
        self._waiting: dict[str, Arrival] = {}
        self._last_date: dict[str, float] = {}
        self._lag: dict[str, float] = {}
        self._finished = float("inf")
        self._from_top = True

    def note(self, request: Request) -> Arrival:
        """A request is seen as it arrives.

        ipykernel 6 sees none while a cell blocks it, so the time comes from the request's own date and
        the smallest gap yet seen between the client's clock and ours.
        """
        client = request.client
        in_burst = request.date - self._last_date.get(client, 0) <= BURST_SECONDS
        arrival = self._waiting[request.id] = Arrival(request, self.clock(request), in_burst)
        # Requests that the kernel aborted are never claimed.
        if len(self._waiting) > REMEMBERED:
            del self._waiting[next(iter(self._waiting))]
        return arrival

    def clock(self, request: Request) -> float:
        client = request.client
        self._last_date[client] = max(request.date, self._last_date.get(client, 0))
        self._lag[client] = min(time.time() - request.date, self._lag.get(client, float("inf")))
        return request.date + self._lag[client]

    def claim(self, request: Request) -> Arrival:
        """A request's turn has come. One that was not noted came before the extension was loaded."""
        arrival = self._waiting.pop(request.id, None)
        if arrival is None:
            self.clock(request)
            arrival = Arrival(request, 0.0, True)
        behind = arrival.in_burst and arrival.time < self._finished
        arrival.queued = arrival.in_burst or not request.interactive
        # No agent cell can stand above the one that loads the extension, so a burst that runs on from
        # there is the notebook from its top.
        arrival.from_top = self._from_top and behind
        self._from_top = arrival.from_top or "load_ext notebook_agent" in request.code
        return arrival

    def finish(self, *_: object) -> None:
        """A cell has ended."""
        self._finished = time.time()

    def leave_top(self) -> None:
        self._from_top = False
