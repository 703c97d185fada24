"""A command's process group: its bounded output, and its end, which leaves nothing running."""

import asyncio
import codecs
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from ..runtime.sandbox import Command

KEPT_CHARACTERS = 250_000
DRAIN_SECONDS = 1.0


class Process(asyncio.SubprocessProtocol):
    """Use it on the background thread. `ended` gives the exit status, as a shell would report it."""

    def __init__(self, on_output: Callable[[str], None]) -> None:
        self.ended: asyncio.Future[int] = asyncio.Future()
        self.killed = False
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = self._tail = ""
        self._length = 0
        self._transport: asyncio.SubprocessTransport | None = None
        self._watcher: subprocess.Popen[bytes] | None = None

    @property
    def output(self) -> str:
        """Its start and its end, of stdout and stderr together."""
        lost = self._length - len(self._head) - len(self._tail)
        return self._head + f"\n[… {lost:,} characters were not kept …]\n" * bool(lost) + self._tail

    async def start(self, command: Command, folder: Path) -> None:
        starting = asyncio.ensure_future(self._start(command, folder))
        try:
            # Cancelled half way, asyncio would kill the leader and leave its children.
            await asyncio.shield(starting)
        except asyncio.CancelledError:
            await starting
            await self.stop()
            raise

    def kill(self) -> None:
        if self._transport and self._transport.get_returncode() is None:
            self.killed = True
            self._kill_group()

    async def stop(self) -> None:
        self.kill()
        await asyncio.shield(self.ended)

    async def _start(self, command: Command, folder: Path) -> None:
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *command.argv,
            env=command.env,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        # Its stdin closes however this process ends, even by SIGKILL, which no exit hook sees.
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{transport.get_pid()}"],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._keep(self._decoder.decode(data))

    def process_exited(self) -> None:
        assert self._transport
        self._kill_group()
        # A process that left the group may hold the pipe open for ever.
        asyncio.get_running_loop().call_later(DRAIN_SECONDS, self._transport.close)

    def connection_lost(self, error: Exception | None) -> None:
        assert self._transport
        self._transport.close()
        if self._watcher:
            with self._watcher:
                self._watcher.kill()
        self._keep(self._decoder.decode(b"", final=True))
        status = self._transport.get_returncode() or 0
        self.ended.set_result(status if status >= 0 else 128 - status)

    def _kill_group(self) -> None:
        assert self._transport
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def _keep(self, text: str) -> None:
        room = KEPT_CHARACTERS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-KEPT_CHARACTERS:]
        self._length += len(text)
        if text:
            self._on_output(text)
