"""Kills working agents at random moments, and checks what they leave.

    python benchmarks/crash_drill.py [--kills 1000] [--seed 0] [--folder PATH]

Each life is a fork of this process. It opens the log, resumes it, and works until SIGKILL. Through a pipe it
reports each entry once that is written, and each effect as it happens. SIGKILL keeps what the OS has
buffered, so this tests the order of writes and the recovery, and does not stand for a power cut.
"""

import argparse
import itertools
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import NoReturn

from notebook_agent import Agent, ScriptedModel, Session, call, current_call, tool
from notebook_agent.models.scripted import Line
from notebook_agent.runtime.events import Event
from notebook_agent.runtime.model import Request
from notebook_agent.session.entries import Delivered, Entry, Opened, Result

LIVES_A_LOG = 25
LONGEST_LIFE = 0.06


def work(log: Path, pipe: int, chance: random.Random, last: bool) -> None:
    """One life. The `last` finishes what is open, and ends by itself."""

    def report(*words: str) -> None:
        os.write(pipe, " ".join(words).encode() + b"\n")

    def pay(n: int) -> None:
        time.sleep(chance.random() / 1000)
        report("effect", current_call().key)
        time.sleep(chance.random() / 1000)

    @tool(read_only=True)
    def look(n: int) -> str:
        return "row\n" * chance.choice([1, 20_000])

    def reply(request: Request) -> Line:
        if last or chance.random() < 0.25:
            return "Done."
        if chance.random() < 0.15:
            agent.steer("One more thing.")
        if chance.random() < 0.15:
            agent.inject("A note.")
        return [call(chance.choice(["pay", "look"]), n=chance.randrange(10**6)) for _ in range(3)]

    def observe(event: Event) -> None:
        if isinstance(event, Entry):
            report("entry", event.id)

    agent = Agent(ScriptedModel(reply), [pay, look], session=log, approval="allow", max_steps=10**6)
    agent.use(lambda scope: scope.observe(observe), "report")
    report("ready")
    if (turn := agent.session.last_turn) and turn.stop_reason != "completed":
        _ = agent.resume().answer
    for _round in range(1) if last else itertools.count():
        _ = agent.run("Work.").answer


def child(log: Path, pipe: int, seed: float, last: bool) -> NoReturn:
    try:
        work(log, pipe, random.Random(seed), last)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def life(log: Path, chance: random.Random, *, last: bool = False) -> list[list[str]]:
    """What a child reported before it ended."""
    reading, writing = os.pipe()
    seed = chance.random()
    if not (process := os.fork()):
        child(log, writing, seed, last)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        pipe.readline()
        if not last:
            time.sleep(chance.random() * LONGEST_LIFE)
            os.kill(process, signal.SIGKILL)
        reports = [line.split() for line in pipe]
    if os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]) != (0 if last else -signal.SIGKILL):
        sys.exit("An agent failed by itself; its error is above.")
    return reports


def faults(session: Session, reports: list[list[str]]) -> dict[str, int]:
    entries = session.entries.values()
    acknowledged = {id for kind, id in reports if kind == "entry"}
    effects = Counter(key for kind, key in reports if kind == "effect")
    calls = {
        f"{session.root}-{turn.id}-{id}": log
        for turn in session.turns.values()
        for id, log in turn.story.calls.items()
    }
    results = Counter(entry.call for entry in entries if isinstance(entry, Result))
    claims = Counter(id for entry in entries if isinstance(entry, Delivered) for id in entry.messages)
    claims.update(id for e in entries if isinstance(e, Opened) for id in (*e.earlier, e.message))
    return {
        "acknowledged entries lost": len(acknowledged - session.entries.keys()),
        "unsafe effects repeated": sum(count > 1 for count in effects.values()),
        "effects without a logged intent": sum(key not in calls or not calls[key].intent for key in effects),
        "calls without exactly one result": sum(results[log.call.id] != 1 for log in calls.values()),
        "messages not delivered exactly once": sum(claims[id] != 1 for id in session.messages),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description="Kill working agents at random, and check their logs.")
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", help="where the logs go for the time of the drill")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    seen: Counter[str] = Counter()
    found: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        os.environ["NOTEBOOK_AGENT_DATA"] = folder
        for first in range(0, options.kills, LIVES_A_LOG):
            log, reports = Path(folder) / f"{first}.jsonl", []
            for _ in range(min(LIVES_A_LOG, options.kills - first)):
                reports += life(log, chance)
                newest = next(reversed(Session.read(log).entries.values()), None)
                seen[f"kills after {newest.type if newest else 'nothing'}"] += 1
            reports += life(log, chance, last=True)
            session = Session.read(log)
            found.update(faults(session, reports))
            seen.update(f"{kind} reports" for kind, _ in reports)
            seen.update(f"results {e.status}" for e in session.entries.values() if isinstance(e, Result))
    for name, count in [("kills", options.kills), *sorted(seen.items()), *found.items()]:
        print(f"{count:>8,}  {name}")
    return int(any(found.values()))


if __name__ == "__main__":
    sys.exit(main())
