"""Runs the benchmarks, and prints their tables as Markdown."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from . import compaction, fan_out, harness, history, log, variables
from .measure import table
from .programs import PEERS, VENV, Bench, isolate

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        harness.steps,
        harness.growth,
        harness.chunks,
        harness.latency,
        harness.load,
        harness.timeline,
        log.log,
        history.history,
        compaction.compaction,
        variables.variables,
        fan_out.fan_out,
    )
}


def describe_machine(runs: int, seconds: float, loads: list[float]) -> None:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    ours = (f"{name} {version(name)}" for name in ("notebook-agent", "openai", "ipykernel", "pandas"))
    rows = {
        "Hardware": f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores",
        "Software": ", ".join([platform.system(), f"Python {platform.python_version()}", *ours]),
        "Peers": ", ".join(re.sub(r"(\[.*\])?==", " ", pin) for pin in PEERS.read_text().split()),
        "Run": f"best of {runs}, {seconds / 60:.1f} minutes, load {min(loads):.1f} to {max(loads):.1f}",
    }
    table("Conditions", ["", ""], rows.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these: {', '.join(BENCHMARKS)}")
    parser.add_argument("--runs", type=int, default=3, help="each time is the best of this many")
    parser.add_argument("--peers", type=Path, default=VENV, help="the peers' virtual environment")
    parser.add_argument("--folder", help="where the logs go for the time of the run; use a real disk")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)!r}. Try: {', '.join(BENCHMARKS)}.")
    if options.runs < 1:
        parser.error("--runs must be at least 1.")
    if sys.platform != "linux":
        parser.error("the benchmarks read other processes' CPU clocks, which needs Linux.")

    started, loads, rows = time.monotonic(), [os.getloadavg()[0]], []
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(options.runs, options.peers.absolute(), Path(folder).absolute())
        isolate(bench.scratch)
        for name in options.names or BENCHMARKS:
            rows += [target.row for target in BENCHMARKS[name](bench) or ()]
            loads.append(os.getloadavg()[0])
    if rows:
        table("Targets", ["What", "Measured", "At most", ""], rows)
    describe_machine(options.runs, time.monotonic() - started, loads)


if __name__ == "__main__":
    main()
