"""Times features at a usual size and at ten times that."""

from collections.abc import Callable

from .measure import ms, table
from .programs import Bench

Times = dict[tuple[str, str], float]
"""CPU seconds, by feature and by the way in which it was used."""


def compare(bench: Bench, title: str, usual: int, unit: str, measure: Callable[[int], Times]) -> None:
    sizes = {f"{size:,} {unit}": size for size in (usual, 10 * usual)}
    rounds = bench.rounds(list(sizes), lambda name: measure(sizes[name]))
    small, large = ({key: min(run[key] for run in runs) for key in runs[0]} for runs in rounds.values())
    rows = ([*key, ms(small[key]), ms(large[key]), f"{large[key] / small[key]:.1f}"] for key in small)
    table(title, ["Feature", "Through", *sizes, "Growth"], rows)
