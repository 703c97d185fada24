"""What the harness itself costs, beside its peers."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from .contenders.task import ANSWER, record
from .measure import check, ms, table
from .notebook import LOAD, opened
from .programs import LANGCHAIN, MODULES, OPENAI_AGENTS, OURS, SDK, Bench, fetching
from .server import Arrival, Reply, Server, call, say
from .targets import Target

STEPS = 300
LONG_STEPS = 3000
SPAN = 20
CHUNKS = 20_000
TIMELINE_STEPS = 500
MAGIC, MAGIC_PYTHON = "`%%agent`", "`%%agent`, `python` tool"


def step_cost(arrivals: Sequence[Arrival], step: int) -> float:
    """The median CPU seconds of the SPAN Steps that end with this one."""
    return statistics.median(b.cpu - a.cpu for a, b in itertools.pairwise(arrivals[step - SPAN : step + 1]))


def printing(steps: int, before: Reply = ()) -> list[Reply]:
    """Like `fetching`, through the `python` tool."""
    codes = (f"text = task.record({i})\nprint(text)" for i in range(steps))
    return [*([*before, *call("python", i, code=code)] for i, code in enumerate(codes)), say(ANSWER)]


def steps(bench: Bench) -> Iterator[Target]:
    def measure(name: str) -> Server:
        if name in MODULES:
            server = bench.run(name, fetching(STEPS)).server
        else:
            script = fetching(STEPS) if name == MAGIC else printing(STEPS)
            with Server(script) as server, opened(bench.folder(), server) as notebook:
                notebook.ask()
        server.check_received(map(record, range(STEPS)))
        return server

    runs = bench.rounds([OURS, MAGIC, MAGIC_PYTHON, LANGCHAIN], measure)
    # These take most of the time, and no target depends on them.
    runs |= {name: [measure(name)] for name in MODULES if name not in runs}
    cpu = {name: min(server.cpu for server in runs[name]) for name in runs}
    early, late = (
        {name: min(step_cost(server.arrivals, step) for server in runs[name]) for name in runs}
        for step in (25, STEPS)
    )
    table(
        f"CPU for {STEPS} Steps",
        ["Harness", "Runs", "Best", "Worst", "Against LangChain", "Step 25", f"Step {STEPS}"],
        (
            [name, len(runs[name]), ms(cpu[name]), ms(max(server.cpu for server in runs[name])),
             f"{cpu[name] / cpu[LANGCHAIN]:.2f}", ms(early[name]), ms(late[name])]
            for name in runs
        ),
    )  # fmt: skip
    yield Target(f"CPU for {STEPS} Steps, against LangChain", cpu[OURS] / cpu[LANGCHAIN], 1 / 4.5)
    for name in (MAGIC, MAGIC_PYTHON):
        yield Target(f"The same through {name}", cpu[name] / cpu[LANGCHAIN], 1)
    yield Target(f"Step {STEPS} against Step 25", late[OURS] / early[OURS], 1.5)


def growth(bench: Bench) -> Iterator[Target]:
    """A short Turn with large early results has the same bytes, so only the count of Steps differs."""

    def run(script: list[Reply]) -> list[Arrival]:
        server = bench.run(OURS, script).server
        server.check_received(map(record, range(len(script) - 1)))
        return server.arrivals

    longs, shorts, padded = [], [], STEPS - 2 * SPAN
    for _ in range(bench.runs):
        longs.append(long := run(fetching(LONG_STEPS)))
        size = 1000 + (long[-1].size - long[STEPS].size) // padded
        shorts.append(run([*fetching(padded, size)[:-1], *fetching(STEPS)[padded:]]))
    points = {
        "25": (longs, 25),
        f"{STEPS}": (longs, STEPS),
        f"{LONG_STEPS:,}": (longs, LONG_STEPS),
        f"{STEPS}, after larger results": (shorts, STEPS),
    }
    cpu = {name: min(step_cost(run, step) for run in runs) for name, (runs, step) in points.items()}
    rows = (
        [name, f"{runs[0][step].size / 1e6:.2f} MB", ms(cpu[name])] for name, (runs, step) in points.items()
    )
    table("A long Turn", ["Step", "Request", "CPU"], rows)
    *_, many, few = cpu.values()
    yield Target(f"Step {LONG_STEPS:,} against a Step {STEPS} of as many bytes", many / few, 1.1)


def chunks(bench: Bench) -> Iterator[Target]:
    words = [f"w{i} " for i in range(CHUNKS)]
    burst = [*(delta for word in words for delta in say(word)), *call("fetch", 1, i=1)]
    script = [[*say("First, "), *call("fetch", 0, i=0)], burst, say(ANSWER)]

    def measure(name: str) -> float:
        if name == MAGIC:
            with Server(script) as server, opened(bench.folder(), server) as notebook:
                notebook.ask()
        else:
            server = bench.run(name, script).server
        server.check_received(["".join(words)])
        return (server.arrivals[2].cpu - server.arrivals[1].cpu) / CHUNKS

    names = [OURS, MAGIC, SDK, OPENAI_AGENTS]
    cpu = {name: min(runs) for name, runs in bench.rounds(names, measure).items()}
    rows = ([name, f"{seconds * 1e6:.1f} µs"] for name, seconds in cpu.items())
    table(f"A burst of {CHUNKS:,} chunks", ["Harness", "CPU for each"], rows)
    yield Target("CPU for a chunk, against openai-agents", cpu[OURS] / cpu[OPENAI_AGENTS], 1 / 3)


def latency(bench: Bench) -> Iterator[Target]:
    reads = [part for i in range(4) for part in (0.1, *call("peek", i, i, i=i))]
    script = [call("fetch", 9, i=9), reads, say(ANSWER)]

    def measure(name: str) -> tuple[float, float]:
        run = bench.run(name, script)
        for i in range(4):
            run.server.check_received([record(i)])
        return run.start, run.server.arrivals[2].wall - run.server.arrivals[1].wall

    runs = bench.rounds(list(MODULES), measure)
    start, wait = ({name: min(run[i] for run in runs[name]) for name in runs} for i in (0, 1))
    table(
        "Latency",
        ["Harness", "Process start to first request", "Four streamed reads to next request"],
        ([name, ms(start[name]), ms(wait[name])] for name in runs),
    )
    ours, sdk = start.pop(OURS), start.pop(SDK)
    yield Target("Start to first request, against the bare SDK", ours / sdk, 1.4)
    yield Target("The same against the quickest peer", ours / min(start.values()), 1)
    yield Target("Four streamed reads, against the quickest peer", wait.pop(OURS) / min(wait.values()), 0.65)


def load(bench: Bench) -> Iterator[Target]:
    proofs = {LOAD: "'agent' in get_ipython().magics_manager.magics['cell']", "import openai": "bool(openai)"}

    def measure(source: str) -> float:
        with Server([]) as server, opened(bench.folder(), server) as notebook:
            notebook.clock("pass")
            spent = notebook.clock(source)
            notebook.clock(proofs[source], shows="True")
        return spent

    cpu = {source: min(runs) for source, runs in bench.rounds(list(proofs), measure).items()}
    table("Loading", ["In a new kernel", "CPU"], ([f"`{source}`", ms(cpu[source])] for source in cpu))
    yield Target("`%load_ext` against `import openai`", cpu[LOAD] / cpu["import openai"], 0.3)


def timeline(bench: Bench) -> Iterator[Target]:
    """Steps that outlast a redraw are the costly ones, as each is then sent by itself. Bytes need one run."""

    def measure(count: int, pause: float) -> int:
        script = printing(count, [*say("Now the next record."), pause])
        with Server(script) as server, opened(bench.folder(), server) as notebook:
            notebook.ask()
            server.check_received(map(record, range(count)))
            check(any(m["msg_type"] == "comm_open" for m in notebook.received), "widgets were drawn")
            return notebook.bytes_received

    counts = (TIMELINE_STEPS // 10, TIMELINE_STEPS)
    sent = {pause: [measure(count, pause) for count in counts] for pause in (0.0, 0.2)}
    table(
        "Bytes that the timeline sends",
        ["The model takes", *(f"{count} Steps" for count in counts)],
        ([f"{pause:g} s a Step", *(f"{size / 1e6:.2f} MB" for size in sent[pause])] for pause in sent),
    )
    yield Target(f"A timeline of {TIMELINE_STEPS} Steps, in MB", max(s[1] for s in sent.values()) / 1e6, 2.5)
    yield Target("The same against a tenth of the Steps", max(s[1] / s[0] for s in sent.values()), 11)
