"""The `shell` tool and its background jobs."""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path

from ..errors import AgentError
from ..runtime import jobs
from ..runtime.background import there
from ..runtime.execution import current_call
from ..runtime.inbox import Inbox
from ..runtime.live import LiveTurn
from ..runtime.plugins import Plugin, Scope
from ..runtime.sandbox import Command
from ..runtime.tools import Arguments, Output, Preview, tool
from .paths import Folder, StrPath, log_paths
from .processes import Process
from .sandbox import SystemSandbox

MAX_RUNNING_JOBS = 8
MAX_KEPT_JOBS = 32
UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "PYTHONUNBUFFERED": "1",
    "MPLBACKEND": "agg",
}
_JOB = re.compile(r"\s*job (\d{1,9})( stop)?\s*")
_REFUSED = re.compile(
    "Read-only file system|Permission denied|not permitted|resource busy"
    "|is unreachable|name resolution|resolve host"
)
SANDBOX_HINT = "[The sandbox has no network or credentials, and writes only in this folder and $TMPDIR.]"


def shell_tool(folder: StrPath = ".") -> Plugin:
    """The plugin `shell`: a tool that runs bash in `folder`, and the system's sandbox to confine it."""
    root = Folder(folder).path

    def plugin(scope: Scope) -> None:
        sandbox, runner = SystemSandbox(), Shell(root)
        scope.sandbox(sandbox)
        scope.on_unload(sandbox.close)
        scope.on_unload(runner.close)

        @scope.tool
        @tool(
            code=("command", "bash"), preview=runner.preview, asks=lambda a: not _JOB.fullmatch(a["command"])
        )
        async def shell(command: str, background: bool = False) -> Output:
            """Run a bash command. Set background only for one that takes minutes."""
            if job := _JOB.fullmatch(command):
                return await runner.visit_job(int(job[1]), stop=bool(job[2]))
            return await (runner.start_job(command) if background else runner.run(command))

    plugin.__name__ = "shell"
    return plugin


class Shell:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._jobs: dict[int, Process] = {}
        self._warned: set[str] = set()

    def preview(self, arguments: Arguments) -> Preview:
        command, call = arguments["command"], current_call()
        if _JOB.fullmatch(command):
            return Preview(command, "bash")
        warning = ""
        if cause := _missing_sandbox(call.turn):
            self._warned.add(call.key)
            warning = f'This command is not sandboxed: {cause} To go without a sandbox, set sandbox="off".'
        return Preview("# in the background\n" * arguments["background"] + command, "bash", warning)

    async def run(self, command: str) -> Output:
        process = Process(current_call().progress)
        confined = await self._start(process, command)
        try:
            await asyncio.shield(process.ended)
        finally:
            await process.stop()
        output = _outcome(process)
        if confined and output.failed and _REFUSED.search(output.text[-2000:]):
            return Output(f"{output.text}\n{SANDBOX_HINT}", failed=True)
        return output

    async def start_job(self, command: str) -> Output:
        running = [number for number, job in self._jobs.items() if not job.ended.done()]
        if len(running) >= MAX_RUNNING_JOBS:
            raise AgentError(f"Jobs {running} are running, which is the limit. Run `job N stop` first.")
        process, number = Process(lambda text: None), max(self._jobs, default=0) + 1
        await self._start(process, command)
        for old in sorted(self._jobs.keys() - running)[:-MAX_KEPT_JOBS]:
            del self._jobs[old]
        self._jobs[number] = process
        inbox = Inbox(current_call().turn.session)

        def announce(ended: asyncio.Future[int]) -> None:
            # This reads as the person's words, so it holds nothing of the command or its output.
            if not process.killed:
                notice = f"Job {number} ended with exit status {ended.result()}."
                inbox.accept("inject", f"[{notice} The shell command `job {number}` shows its output.]")

        process.ended.add_done_callback(announce)
        return Output(
            f"Started job {number}. You will be told when it ends. "
            f"The shell command `job {number}` shows its output, and `job {number} stop` ends it."
        )

    async def visit_job(self, number: int, *, stop: bool) -> Output:
        if not (process := self._jobs.get(number)):
            raise AgentError(f"There is no job {number}. Jobs end with the kernel; run its command again.")
        if stop:
            await process.stop()
        return _outcome(process)

    @there
    def close(self) -> None:
        for process in self._jobs.values():
            process.kill()

    async def _start(self, process: Process, script: str) -> bool:
        """Returns whether the command is confined."""
        call = current_call()
        turn, warned = call.turn, call.key in self._warned
        self._warned.discard(call.key)
        plain = _bash(script)

        def prepared() -> Command:
            if (cause := _missing_sandbox(turn)) and not warned:
                raise AgentError(f"Not run, as the sandbox stopped working: {cause} Call again to ask.")
            if cause or not turn.sandbox or turn.settings.sandbox == "off":
                return plain
            protected = log_paths(turn)
            # Only what exists can be protected, and the folder of big outputs is made on first use.
            for outputs in protected[1:]:
                outputs.mkdir(mode=0o700, exist_ok=True)
            return turn.sandbox.confine(plain, self._folder, protected)

        command = await jobs.run(prepared, main=False)
        await process.start(command, self._folder)
        return command is not plain


def _missing_sandbox(turn: LiveTurn) -> str:
    if turn.settings.sandbox == "off":
        return ""
    return turn.sandbox.unavailable() if turn.sandbox else "no plugin provides a sandbox."


def _bash(script: str) -> Command:
    bash = shutil.which("bash", path=os.defpath) or shutil.which("bash")
    if not bash or os.name != "posix":
        raise AgentError("The shell tool needs bash on Linux or macOS. On Windows, run the kernel in WSL.")
    # A kernel's own environment is often not the activated one.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    return Command([bash, "-c", "--", script], {**os.environ, **UNATTENDED, "PATH": path})


def _outcome(process: Process) -> Output:
    if not process.ended.done():
        note, failed = "[Still running.]", False
    elif process.killed:
        note, failed = "[Stopped.]", False
    else:
        failed = bool(status := process.ended.result())
        note = f"[Exit status {status}.]" if failed or not process.output.strip() else ""
    return Output("\n".join(filter(None, [process.output.rstrip(), note])), failed=failed)
