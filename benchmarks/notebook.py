"""A real kernel whose model is the benchmark's server, and whose cells are clocked."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from tests.support.kernel import Kernel

from .contenders.task import ANSWER, MAX_STEPS, PROMPT
from .measure import check, cpu_seconds
from .programs import TIMEOUT_SECONDS
from .server import Server

LOAD = "%load_ext notebook_agent"
TOOLS = "from notebook_agent import tool\nfrom benchmarks.contenders import task\nfetch = tool(task.fetch)"


def settings(server: Server) -> dict[str, str]:
    return {
        "NOTEBOOK_AGENT_MODEL": f"bench@{server.url}",
        "NOTEBOOK_AGENT_APPROVAL": "allow",
        "NOTEBOOK_AGENT_MAX_STEPS": str(MAX_STEPS),
        "NOTEBOOK_AGENT_MAX_TOTAL_TOKENS": str(10**12),
    }


class Notebook(Kernel):
    def __init__(self, folder: Path, server: Server) -> None:
        super().__init__(folder, "", **settings(server))
        server.client = self.pid = self.manager.provisioner.pid

    def clock(self, *sources: str, shows: str = "") -> float:
        """The kernel's CPU seconds for these cells, sent at once as Run All sends them.

        A cell of several lines keeps its id when it is sent again. One line is a new cell each time.
        """
        start = cpu_seconds(self.pid)
        cells = [self.send(source, source if "\n" in source else str(len(self.cells))) for source in sources]
        self.until(lambda: cells[-1].reply and cells[-1].idle, seconds=TIMEOUT_SECONDS)
        spent = cpu_seconds(self.pid) - start
        for source, cell in zip(sources, cells, strict=True):
            holds = cell.status == "ok" and shows in cell.text + cell.html
            check(holds, f"{source!r} ran and showed {shows!r}. It showed {cell.text[-500:]!r}")
        return spent

    def ask(self) -> float:
        """Run the contenders' task through the magic."""
        self.clock(LOAD, TOOLS)
        self.received.clear()
        return self.clock(f"%%agent\n{PROMPT}", shows=ANSWER)

    @property
    def bytes_received(self) -> int:
        """Of all that the kernel published since `ask` began, with the messages' headers."""
        parts = ("header", "parent_header", "metadata", "content")
        return sum(
            len(json.dumps(message[part], default=str, ensure_ascii=False).encode())
            for message in self.received
            for part in parts
        )


@contextlib.contextmanager
def opened(folder: Path, server: Server) -> Iterator[Notebook]:
    notebook = Notebook(folder, server)
    try:
        yield notebook
    finally:
        notebook.stop()
