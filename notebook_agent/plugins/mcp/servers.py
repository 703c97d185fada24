"""Keeps a plugin's tools in step with what its servers offer, at the start of each Turn."""

import asyncio
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...errors import AgentError
from ...runtime import jobs
from ...runtime.live import LiveTurn
from ...runtime.plugins import Scope
from ..notices import notice_once
from .config import Server

if TYPE_CHECKING:
    from .connection import Connection
    from .tools import RemoteTool

SOURCE = "mcp"


class Servers:
    """A server that goes down keeps its tools, so requests start as before, and a call reconnects."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._connections: dict[str, Connection] = {}
        self._offered: dict[str, list[RemoteTool]] = {}
        self._registered: dict[str, RemoteTool] = {}
        self._turn: LiveTurn | None = None
        scope.on_unload(lambda: self._keep_only([]))

    async def offer(self, turn: LiveTurn, wanted: Sequence[Server]) -> None:
        if turn is self._turn:
            return
        self._turn = turn
        await self._keep_only(wanted)
        if wanted:
            # The import takes long enough to stall every agent on this thread.
            await jobs.run(lambda: importlib.import_module(".tools", __package__), main=False)
            await asyncio.gather(*(self._list(turn, server) for server in wanted))
        self._register(turn, [tool for server in wanted for tool in self._offered.get(server.name, ())])

    async def _keep_only(self, wanted: Sequence[Server]) -> None:
        unwanted = {name: one for name, one in self._connections.items() if one.server not in wanted}
        await asyncio.gather(*(connection.close() for connection in unwanted.values()))
        for name in unwanted:
            self._connections.pop(name, None)
            self._offered.pop(name, None)

    async def _list(self, turn: LiveTurn, server: Server) -> None:
        from .connection import Connection
        from .tools import RemoteTool

        connection = self._connections.setdefault(server.name, Connection(server))
        if connection.is_resting:
            return
        try:
            listed = await connection.tools(lambda text: turn.notice(SOURCE, text))
        except AgentError as error:
            turn.notice(SOURCE, str(error))
            return
        tools = self._offered[server.name] = []
        for described in sorted(listed, key=lambda described: described.name):
            try:
                tools.append(RemoteTool(connection, described))
            except AgentError as error:
                notice_once(turn, SOURCE, str(error))

    def _register(self, turn: LiveTurn, tools: Sequence["RemoteTool"]) -> None:
        wanted: dict[str, RemoteTool] = {}
        for tool in tools:
            if wanted.setdefault(tool.name, tool) is not tool:
                notice_once(turn, SOURCE, f"A second tool called {tool.name} is left out. Rename its server.")
        for name in self._registered:
            self._scope.remove_tool(name)
        for tool in wanted.values():
            self._scope.tool(tool)
        self._registered = wanted
