"""Tools from MCP servers. Nothing heavy is imported until there is a server to talk to."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...errors import SettingError
from ...runtime.live import LiveTurn
from ...runtime.plugins import Plugin, Scope
from ..paths import Folder, StrPath

if TYPE_CHECKING:
    from .consent import FolderServers

FILE = ".mcp.json"
PREFIX = "mcp__"


def mcp_servers(config: Mapping[str, Any] | StrPath) -> Plugin:
    """The plugin `mcp`: the tools of the servers in an `mcpServers` mapping, or in a JSON file of one.

        agent.use(mcp_servers({"notes": {"command": "python", "args": ["notes_server.py"]}}))

    Naming a server here is agreeing to start it. Its calls need approval like those of any tool.
    """
    from .config import read_servers, require_sdk
    from .servers import Servers

    require_sdk()
    named, faults = read_servers(config)
    if faults:
        raise SettingError(" ".join(faults))

    def mcp(scope: Scope) -> None:
        servers = Servers(scope)
        scope.promise(PREFIX)

        @scope.before_step
        async def connect(turn: LiveTurn) -> None:
            await servers.offer(turn, named)

    return mcp


def folder_mcp(folder: StrPath = ".") -> Plugin:
    """The plugin `folder_mcp`: the servers in the folder's `.mcp.json`, each once the person agrees to it.

    The file is looked at again in every Turn.
    """
    path = Folder(folder).path / FILE

    def folder_mcp(scope: Scope) -> None:
        servers: FolderServers | None = None
        seen: LiveTurn | None = None
        scope.promise(PREFIX)

        @scope.before_step
        async def connect(turn: LiveTurn) -> None:
            nonlocal servers, seen
            if turn is seen:
                return
            seen = turn
            if not servers and os.path.lexists(path):
                from .consent import FolderServers

                servers = FolderServers(scope, path)
            if servers:
                await servers.offer(turn)

    return folder_mcp
