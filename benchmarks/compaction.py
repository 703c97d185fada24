"""What a compaction costs, and whether every other request extends the one before."""

import itertools
from collections.abc import Iterator

from notebook_agent import Session
from notebook_agent.session.entries import Compacted

from .contenders.task import record
from .measure import check
from .notebook import opened
from .programs import OURS, Bench, fetching
from .server import Server, say
from .sizes import Times, compare
from .targets import Target

WINDOW = 32_000
STEP_BYTES = 6000


def compaction(bench: Bench) -> Iterator[Target]:
    unexplained: list[int] = []

    def clock(window: int, summarise: bool, through: str) -> float:
        """Long results can be pruned. Long replies cannot, and so need a summary."""
        steps = 4 * window // STEP_BYTES
        script = (
            fetching(steps, 100, say(record(0, STEP_BYTES))) if summarise else fetching(steps, STEP_BYTES)
        )
        if through == "Python":
            run = bench.run(OURS, script, window)
            server, folder = run.server, run.folder
        else:
            with Server(script, window) as server, opened(folder := bench.folder(), server) as notebook:
                notebook.ask()
        entries = Session.read(folder / "work.agent.jsonl").entries.values()
        compactions = sum(isinstance(entry, Compacted) for entry in entries)
        check(compactions and bool(server.summaries) == summarise, "the history was compacted as intended")
        breaks = [b.cpu - a.cpu for a, b in itertools.pairwise(server.arrivals) if not b.extends]
        unexplained.append(len(breaks) - compactions)
        return breaks[0]

    def measure(window: int) -> Times:
        return {
            (feature, through): clock(window, summarise, through)
            for feature, summarise in (("A Step that prunes", False), ("A Step that summarises", True))
            for through in ("magic", "Python")
        }

    compare(bench, "Compaction", WINDOW, "tokens", measure)
    yield Target("Requests that do not extend the one before, bar compactions", max(unexplained), 0)
