"""A server across its failures: it is reconnected before a call is sent, and never in order to resend one."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

import mcp
from mcp import types

from ...errors import AgentError
from ...runtime.redact import redact
from .config import Server
from .link import Link

MAX_PAGES = 100
REST_SECONDS = 300
MAY_HAVE_ACTED = "The server may have acted on the call, which was not sent again. Check before repeating it."

Tell = Callable[[str], None]


class Connection:
    """`tell` is given what the person should hear of."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._link: Link | None = None
        self._announced: Link | None = None
        self._rest_until = 0.0

    @property
    def is_resting(self) -> bool:
        """After a start that timed out. Otherwise every Turn would wait that long again."""
        return time.monotonic() < self._rest_until

    async def tools(self, tell: Tell) -> list[types.Tool]:
        return (await self._working(tell))[2]

    async def call(
        self, name: str, arguments: Mapping[str, Any], tell: Tell, show: Tell
    ) -> types.CallToolResult:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            amount = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            show(self.server.hide(f"{amount}: {message}\n" if message else f"{amount}\n"))

        try:
            link, client, _ = await self._working(tell)
        except AgentError as error:
            raise AgentError(f"The call was not sent. {error}") from None
        try:
            return await client.call_tool(name, dict(arguments), progress_callback=report)
        except asyncio.CancelledError:
            show(MAY_HAVE_ACTED)
            raise
        except mcp.ConnectionClosedError as error:
            await link.close()
            raise AgentError(f"{self._failure('was lost', error, link)}\n{MAY_HAVE_ACTED}") from None
        except Exception as error:
            raise AgentError(f"{self._failure('failed', error, link)}\n{MAY_HAVE_ACTED}") from None

    async def close(self) -> None:
        if self._link:
            await self._link.close()
            self._link = None

    async def _working(self, tell: Tell) -> tuple[Link, mcp.Client, list[types.Tool]]:
        """Listing is harmless and finds a dead link, which would leave a real call's outcome unknown."""
        while True:
            is_new = self._link is None
            link = self._link = self._link or Link(self.server.entry)
            try:
                client = await link.opened()
                async with asyncio.timeout(self.server.entry.startup_timeout):
                    tools = await _list(client)
                break
            except Exception as error:
                await self.close()
                if is_new:
                    raise self._unreachable(error, link) from None
        link.forget_complaint()
        if link is not self._announced:
            verb, count = "Reconnected" if self._announced else "Connected", len(tools)
            tell(f"{verb} to the MCP server {self.server.name}: {count} tool{'s' * (count != 1)}.")
            self._announced = link
        return link, client, tools

    def _unreachable(self, error: Exception, link: Link) -> AgentError:
        entry = self.server.entry
        advice = f"Check its {'url and headers' if entry.url else 'command'}. The next Turn tries again."
        if isinstance(error, TimeoutError):
            self._rest_until = time.monotonic() + REST_SECONDS
            error = TimeoutError(f"no answer in {entry.startup_timeout:g} s")
            advice = f"Raise its startup_timeout, or wait {REST_SECONDS // 60} minutes for another try."
        return AgentError(f"{self._failure('is not available', error, link)}\n{advice}")

    def _failure(self, what: str, error: BaseException, link: Link) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = f"The MCP server {self.server.name} {what}: {str(error) or type(error).__name__}"
        # Shortened last, as half of a credential would not be recognised.
        said = redact(self.server.hide(link.complaint))[-600:]
        return f"{self.server.hide(cause).rstrip('.')}.\n{said}".strip()


async def _list(client: mcp.Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise AgentError(f"its list of tools goes on past {MAX_PAGES} pages")
