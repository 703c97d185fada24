"""The features that work on a session: open, replay, branch, tree and export."""

import os
import resource
import subprocess
import sys
from pathlib import Path

from notebook_agent import Agent, ScriptedModel, Session
from notebook_agent.widgets import plain
from notebook_agent.widgets.export import export
from tests.support.kernel import write_notebook

from .contenders.task import ANSWER
from .measure import check, timed
from .notebook import LOAD, opened, settings
from .programs import Bench
from .server import Reply, Server, call, say
from .sizes import Times, compare

TURNS = 10
CALLS_A_TURN = 3
SUFFIXES = (".html", ".ipynb", ".json", ".jsonl")
SETUP = "from benchmarks.contenders import task"


def prompt(turn: int) -> str:
    return f"Total batch {turn}."


def script(turns: int) -> list[Reply]:
    replies: list[Reply] = []
    for turn in range(turns):
        for i in range(turn * CALLS_A_TURN, (turn + 1) * CALLS_A_TURN):
            code = f"rows = task.record({i})\ntotal_{turn} = len(rows)\nprint(rows)"
            replies.append([*say("I will **add up** the next `record`."), *call("python", i, code=code)])
        replies.append(say(f"{ANSWER}\n\n| batch | rows |\n|---|---|\n| {turn} | 20 |"))
    return replies


def check_export(path: Path, turns: int) -> None:
    check(prompt(turns - 1) in path.read_text(), f"{path.name} holds the last Turn")


def through_magic(folder: Path, server: Server, cells: list[str]) -> Times:
    turns, times = len(cells), {}
    middle, last = f"t{turns // 2}", f"t{turns - 1}"
    with opened(folder, server) as notebook:
        notebook.clock(LOAD, SETUP, "%agent --status")
        times["Run every Turn live", "magic"] = notebook.clock(*cells, shows=ANSWER)
    with opened(folder, server) as notebook:
        notebook.clock(LOAD, SETUP)
        times["Open, with the imports", "magic"] = notebook.clock("%agent --status", shows=f"{turns} Turns")
        times["Replay every Turn", "magic"] = notebook.clock(*cells, shows=ANSWER)
        notebook.clock(f"total_{turns - 1}", shows="1000")
        times["Show one Turn", "magic"] = notebook.clock("%agent --show", shows=ANSWER)
        times["Show the next request", "magic"] = notebook.clock("%agent --context", shows=ANSWER)
        times["Tree", "magic"] = notebook.clock("%agent --tree", shows=last)
        times["Diff", "magic"] = notebook.clock(f"%agent --diff {middle} {last}", shows=prompt(turns - 1))
        for suffix in SUFFIXES:
            times[f"Export {suffix}", "magic"] = notebook.clock(f"%agent --export magic{suffix}")
            check_export(folder / f"magic{suffix}", turns)
        times["Branch", "magic"] = notebook.clock(f"%agent --from {middle}")
        check(len(Session.read(notebook.log).branch()) == turns // 2 + 1, "the head moved")
        notebook.clock(f"%agent --from {last}")
    return times


def through_python(log: Path, turns: int) -> Times:
    agents: list[Agent] = []
    times = {("Open", "Python"): timed(lambda: agents.append(Agent(ScriptedModel([]), session=log)))}
    with agents[0] as agent:
        times["Tree", "Python"] = timed(
            lambda: check(prompt(turns - 1) in plain.tree(agent.session), "a tree")
        )
        for suffix in SUFFIXES:
            path = log.with_name(f"python{suffix}")
            times[f"Export {suffix}", "Python"] = timed(lambda path=path: export(agent.session, path))
            check_export(path, turns)
        times["Branch", "Python"] = timed(lambda: (agent.branch(f"t{turns // 2}"), agent.session.context))
        check(len(agent.session.branch()) == turns // 2 + 1, "the head moved")
        agent.branch(f"t{turns - 1}")
    return times


def through_command(log: Path, server: Server, turns: int) -> Times:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def clock(*words: str, shows: str = "") -> float:
        start, command = spent(), [sys.executable, "-m", "notebook_agent", *words]
        done = subprocess.run(
            command, cwd=log.parent, env=os.environ | settings(server), capture_output=True, text=True
        )
        check(not done.returncode and shows in done.stdout, f"`{words[0]}` worked. It said {done.stderr!r}")
        return spent() - start

    times = {
        ("Open, with the imports", "command"): clock("check", log.name, shows=f"{turns} Turns"),
        ("Show every Turn", "command"): clock("show", log.name, shows=prompt(turns - 1)),
        ("Tree", "command"): clock("tree", log.name, shows=prompt(turns - 1)),
        ("Replay every Turn", "command"): clock("run", "work.ipynb"),
    }
    check(log.with_name("work.ipynb").read_text().count(ANSWER) >= turns, "the answers were saved")
    for suffix in SUFFIXES:
        times[f"Export {suffix}", "command"] = clock("export", log.name, f"command{suffix}")
        check_export(log.with_name(f"command{suffix}"), turns)
    return times


def history(bench: Bench) -> None:
    def measure(turns: int) -> Times:
        folder = bench.folder()
        log = folder / "work.agent.jsonl"
        cells = [f"%%agent --name t{turn}\n{prompt(turn)}" for turn in range(turns)]
        write_notebook(folder / "work.ipynb", [LOAD, SETUP, *cells])
        # A request from a replay would overrun the script.
        with Server(script(turns)) as server:
            times = through_magic(folder, server, cells)
            times |= through_python(log, turns) | through_command(log, server, turns)
            server.check_finished()
        check(len(Session.read(log).turns) == turns, "the replays added no Turn")
        return dict(sorted(times.items(), key=lambda item: item[0][0]))

    compare(bench, "Sessions", TURNS, "Turns", measure)
