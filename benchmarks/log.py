"""How fast a long log opens, and how large it is."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from notebook_agent import Agent, ScriptedModel, Session, call
from notebook_agent.models.scripted import Line
from notebook_agent.session.entries import Queued, Reply, Result
from notebook_agent.session.store import FileStore

from .contenders.task import ANSWER, PROMPT, fetch
from .measure import check, ms, table, timed
from .programs import Bench
from .targets import Target

ENTRIES = 100_000
CALLS_A_TURN = 9


def write_log(path: Path, size: int) -> Session:
    """A real agent's entries. They are written at the end, to spare an fsync for each."""
    numbers = itertools.count(1)

    def reply(request: object) -> Line:
        model.requests.clear()
        i = next(numbers)
        return call("fetch", i=i, size=size) if i % (CALLS_A_TURN + 1) else ANSWER

    model = ScriptedModel(reply)
    with Agent(model, [fetch], approval="allow") as agent:
        while len(agent.session.entries) < ENTRIES:
            check(agent.run(PROMPT).answer == ANSWER, "the Turn completed")
    store = FileStore(path)
    store.append(list(agent.session.entries.values()), sync=True)
    store.close()
    return agent.session


def conversation_bytes(session: Session) -> int:
    """The words alone: prompts, replies, calls and results, without any JSON around them."""
    said = [entry for entry in session.entries.values() if isinstance(entry, Queued | Reply | Result)]
    calls = [c.name + c.arguments for entry in said if isinstance(entry, Reply) for c in entry.calls]
    return len("".join([*(entry.text for entry in said), *calls]).encode())


def log(bench: Bench) -> Iterator[Target]:
    path = bench.folder() / "long.agent.jsonl"
    written = write_log(path, 1000)
    entries, words, size = len(written.entries), conversation_bytes(written), path.stat().st_size
    del written
    lines = path.read_bytes().splitlines()

    def parse() -> None:
        for line in lines:
            json.loads(line)

    def read() -> Session:
        session = Session.read(path)
        check(len(session.entries) == entries, "every entry was read")
        return session

    def go_on() -> Session:
        session = read()
        check(session.context.messages, "the context was built")
        return session

    ways = {
        "`json.loads` of each line": parse,
        "`Session.read`": read,
        "The same, and the next request's context": go_on,
    }
    cpu = {name: min(runs) for name, runs in bench.rounds(list(ways), lambda name: timed(ways[name])).items()}
    table(
        f"A log of {entries:,} entries",
        ["What", "Measured"],
        [
            *([name, ms(seconds)] for name, seconds in cpu.items()),
            ["The log", f"{size / 1e6:.1f} MB"],
            ["The conversation's text", f"{words / 1e6:.1f} MB"],
        ],
    )
    parsing, opening, _ = cpu.values()
    yield Target("Opening a log, against `json.loads`", opening / parsing, 3)
    yield Target("The log's size, against the conversation's", size / words, 2)
