"""Clocks, checks and tables."""

import ctypes
import time
from collections.abc import Callable, Iterable, Sequence


def cpu_seconds(pid: int) -> float:
    """Another process's user and system time, over all its threads. /proc would round it to 10 ms."""
    clock = ctypes.c_int()
    check(not ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)), f"process {pid} is alive")
    return time.clock_gettime(clock.value)


def timed(work: Callable[[], object]) -> float:
    """This process's CPU seconds for the work."""
    start = time.process_time()
    result = work()
    spent = time.process_time() - start
    del result  # Freeing it is no part of the work.
    return spent


def check(holds: object, claim: str) -> None:
    if not holds:
        raise RuntimeError(f"The benchmark is void, as this does not hold: {claim}")


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f} ms"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
