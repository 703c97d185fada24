"""One contender's attempt at one task, in a folder of its own."""

import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from notebook_agent.models.local import Server
from notebook_agent.session.tree import Session
from tests.support.kernel import Kernel

from ..measure import check
from ..notebook import LOAD
from ..programs import OURS, Bench
from . import grading, limits, tables
from .meter import Meter
from .tasks import Task

PEERS = {"smolagents": "with_smolagents", "pydantic-ai": "with_pydantic_ai"}


@dataclass(frozen=True)
class Attempt:
    """`answer` is empty where the contender gave none, and `trouble` then says why."""

    contender: str
    prompt: str
    expected: str
    answer: str
    trouble: str
    right: bool
    requests: int
    prompt_tokens: int
    reply_tokens: int
    seconds: float
    last_request: list[Any]


def attempt(contender: str, task: Task, bench: Bench, model: Server, seed: int) -> Attempt:
    folder, packages = bench.folder(), bench.peers / "tables"
    setup = tables.lay_out(task.tables, packages, folder)
    started = time.monotonic()
    with Meter(model, seed) as meter:
        if contender == OURS:
            answer, trouble = _in_a_notebook(setup, task.prompt, folder, meter)
        else:
            program = [bench.peers / "bin" / "python", "-m", f"{__package__}.{PEERS[contender]}"]
            answer, trouble = _in_a_process([*program, meter.url, setup, task.prompt], folder)
        seconds = time.monotonic() - started
    check(meter.requests, f"{contender} reached the model. {trouble}")
    frames = tables.load(task.tables, packages)
    expected = task.solve(**frames)
    if task.among:
        right = grading.gives_name(answer, expected, frames[task.tables[0]][task.among])
    else:
        right = grading.gives_number(answer, float(expected), task.question)
    spent = len(meter.requests), meter.total("cache_n", "prompt_n"), meter.total("predicted_n"), seconds
    last = meter.requests[-1]["messages"]
    return Attempt(contender, task.prompt, str(expected), answer, trouble, right, *spent, last)


def _in_a_process(command: list[Any], folder: Path) -> tuple[str, str]:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=limits.SECONDS)
    except subprocess.TimeoutExpired:
        return "", "Out of time."
    return ("", done.stderr[-300:]) if done.returncode else (done.stdout.strip(), "")


def _in_a_notebook(setup: str, prompt: str, folder: Path, meter: Meter) -> tuple[str, str]:
    settings = {
        "MODEL": "local",
        "LOCAL_PORT": meter.server_port,
        "LOCAL_KEY": "unused",
        "SESSION": "task.agent.jsonl",
        "APPROVAL": "allow",
        "SANDBOX": "off",  # The whole comparison is in one already, and they do not nest.
        "MAX_STEPS": limits.REQUESTS,
        "MAX_SECONDS": limits.SECONDS,
    }
    kernel = Kernel(folder, "", **{f"NOTEBOOK_AGENT_{name}": str(value) for name, value in settings.items()})
    try:
        cells = [kernel.send(source) for source in (LOAD, setup, f"%%agent\n{prompt}")]
        kernel.until(lambda: cells[-1].reply, seconds=2 * limits.SECONDS)
    finally:
        kernel.stop()
    turn = Session.read(folder / "task.agent.jsonl").last_turn
    check(turn, "the agent cell opened a Turn")
    completed = turn.stop_reason == "completed"
    return (turn.story.steps[-1].text, "") if completed else ("", f"The Turn ended {turn.stop_reason}.")
