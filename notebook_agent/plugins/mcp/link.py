"""One stretch of talk with a server: its process or HTTP session, from start to end."""

import asyncio
import contextlib
import contextvars
import io
import logging
import math
import os
import tempfile
from collections.abc import AsyncIterator
from typing import Any, TextIO

import anyio
import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from .config import Entry

STDERR_BYTES = 8000
# The SDK ends a server's children only if the server itself has to be killed.
_THEN_END_THE_GROUP = '(exec "$@"); echo "[exit status $?]" >&2; kill -s KILL 0'

# With no handler, Python prints the SDK's complaints about a server into whichever cell is running.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Link:
    """The SDK's contexts must be left by the task that entered them, so they have a task of their own.

    `client` is set while the server can be used. `error` and `complaint` say why it no longer can.
    """

    def __init__(self, entry: Entry) -> None:
        self.client: mcp.Client | None = None
        self.error: BaseException | None = None
        self.complaint = ""
        self._entry = entry
        self._stderr: TextIO | None = None
        self._settled = asyncio.Event()
        self._life = anyio.CancelScope(deadline=anyio.current_time() + entry.startup_timeout)
        self._task = asyncio.create_task(self._hold(), name="mcp", context=contextvars.Context())

    async def opened(self) -> mcp.Client:
        """A caller that is cancelled leaves the server starting, for the next one."""
        await self._settled.wait()
        if self.client is None:
            raise self.error or TimeoutError
        return self.client

    async def close(self) -> None:
        self._life.cancel()
        await asyncio.shield(self._task)

    def forget_complaint(self) -> None:
        """It also keeps a talkative server from filling the disk."""
        self.complaint = ""
        if self._stderr:
            # The server shares this offset, and would otherwise write on after a gap of zeros.
            os.lseek(self._stderr.fileno(), 0, os.SEEK_SET)
            self._stderr.truncate(0)

    async def _hold(self) -> None:
        transport = self._http() if self._entry.url else self._stdio()
        try:
            with self._life:
                async with mcp.Client(transport, cache=None) as client:
                    self._life.deadline = math.inf
                    self.client = client
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.error = error
        finally:
            self.client = None
            self._settled.set()

    @contextlib.asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        entry = self._entry
        wrapper = ["/bin/sh", "-c", _THEN_END_THE_GROUP, "sh"] if os.name == "posix" else []
        argv = [*wrapper, entry.command, *entry.args]
        parameters = mcp.StdioServerParameters(command=argv[0], args=argv[1:], env=entry.env, cwd=entry.cwd)
        with tempfile.TemporaryFile() as file, io.TextIOWrapper(file) as self._stderr:
            try:
                async with mcp.stdio_client(parameters, self._stderr) as streams:
                    yield streams
            finally:
                self._stderr = None
                file.seek(max(file.seek(0, os.SEEK_END) - STDERR_BYTES, 0))
                self.complaint = file.read(STDERR_BYTES).decode(errors="replace").strip()

    @contextlib.asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_refusal(response: Any) -> None:
            if response.request.method == "POST":
                refusal = f"HTTP {response.status_code} {response.reason_phrase}"
                self.complaint = refusal if response.is_error else ""

        async with create_mcp_http_client(self._entry.headers) as http:
            # Timeouts are kept per call, and an event may hold a whole picture.
            http.timeout = None
            http.event_hooks["response"].append(note_refusal)
            async with streamable_http_client(
                self._entry.url, http_client=http, max_sse_event_size=2**26, keep_open_on_network_error=True
            ) as streams:
                yield streams
