"""Runs a contender, in a process of its own, against a script."""

import os
import re
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from .contenders.task import ANSWER
from .measure import check
from .server import Reply, Server, call, say

T = TypeVar("T")

OURS, SDK, LANGCHAIN, OPENAI_AGENTS = "notebook-agent", "bare SDK", "LangChain", "openai-agents"
MODULES = {
    OURS: "with_notebook_agent",
    SDK: "with_sdk",
    LANGCHAIN: "with_langchain",
    OPENAI_AGENTS: "with_openai_agents",
    "pydantic-ai": "with_pydantic_ai",
    "smolagents": "with_smolagents",
}
PEERS = Path(__file__).with_name("peers.txt")
ROOT = Path(__file__).parents[1]
VENV = ROOT / "benchmarks" / ".venv"
TIMEOUT_SECONDS = 600


def isolate(scratch: Path) -> None:
    """Keep the person's keys, settings and tracing away from every process that is started."""
    for name in list(os.environ):
        if re.match(r"NOTEBOOK_AGENT_|OPENAI_|LANG(CHAIN|SMITH)_|LOGFIRE_|OTEL_|.*_API_KEY$", name):
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        NOTEBOOK_AGENT_DATA=str(scratch / "data"),
        IPYTHONDIR=str(scratch / "ipython"),
        PYTHONPATH=str(ROOT),
        no_proxy="127.0.0.1",
        LANGSMITH_TRACING="false",
        OPENAI_AGENTS_DISABLE_TRACING="1",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
    )


def fetching(steps: int, size: int = 1000, before: Reply = ()) -> list[Reply]:
    """A script of one call a Step, and then the answer."""
    return [*([*before, *call("fetch", i, i=i, size=size)] for i in range(steps)), say(ANSWER)]


@dataclass(frozen=True)
class Run:
    """`start` is the wall time to the first request. `folder` was the working directory."""

    server: Server
    start: float
    folder: Path


@dataclass
class Bench:
    """What every benchmark is given."""

    runs: int
    peers: Path
    scratch: Path

    @cached_property
    def peer_python(self) -> Path:
        python = self.peers / "bin" / "python"
        if not python.exists():
            print(f"Installing the peers in {self.peers}.", file=sys.stderr)
            venv.create(self.peers, with_pip=True)
        install = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", PEERS]
        subprocess.run(install, check=True, stdout=sys.stderr)
        return python

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def rounds(self, names: Sequence[str], measure: Callable[[str], T]) -> dict[str, list[T]]:
        """The names take turns, so that a busy spell does not fall on one of them alone."""
        results: dict[str, list[T]] = {name: [] for name in names}
        for name in [*names] * self.runs:
            results[name].append(measure(name))
        return results

    def run(self, name: str, script: Iterable[Reply], window: int = 10**8) -> Run:
        python = sys.executable if name == OURS else self.peer_python
        folder = self.folder()
        with Server(script, window) as server:
            command = [python, "-m", f"benchmarks.contenders.{MODULES[name]}", server.url]
            started = time.perf_counter()
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
                server.client = process.pid
                try:
                    printed = process.communicate(timeout=TIMEOUT_SECONDS)[0]
                finally:
                    process.kill()
        check(not process.returncode and ANSWER in printed, f"{name} gave the answer")
        server.check_finished()
        return Run(server, server.arrivals[0].wall - started, folder)
