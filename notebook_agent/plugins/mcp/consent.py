"""Servers that a folder's file names: none starts before the person agrees to exactly what it says."""

import contextlib
import hashlib
import json
import os
import shlex
from pathlib import Path

from ...errors import SettingError
from ...runtime.approval import Approval, Decision
from ...runtime.live import LiveTurn, Stop
from ...runtime.plugins import Scope
from ...runtime.redact import redact_known
from ...runtime.tools import Preview
from ...session.entries import State, StopReason
from ...session.signing import secret_path
from ..notices import notice_once
from .config import Server, read_servers, require_sdk
from .servers import SOURCE, Servers


class FolderServers:
    """A yes is kept beside the user's signing secret; a no lasts while the plugin is loaded."""

    def __init__(self, scope: Scope, path: Path) -> None:
        self._path = path
        self._servers = Servers(scope)
        self._answers: dict[str, bool] = {}

    async def offer(self, turn: LiveTurn) -> None:
        try:
            named, faults = read_servers(self._path) if os.path.lexists(self._path) else ([], [])
            if named:
                require_sdk()
        except SettingError as error:
            named, faults = [], [str(error)]
        for fault in faults:
            notice_once(turn, SOURCE, fault)
        await self._servers.offer(turn, [server for server in named if await self._is_agreed(turn, server)])

    async def _is_agreed(self, turn: LiveTurn, server: Server) -> bool:
        mark = secret_path().with_name("mcp-agreed") / self._fingerprint(server)
        if mark.name in self._answers:
            return self._answers[mark.name]
        if os.path.lexists(mark):
            return True
        skipped = f"The MCP server {server.name} in {self._path.name} was not started"
        decision = await _ask(turn, self._question(server))
        if decision is None:
            advice = "Agree to it once by hand, or name it in code with mcp_servers(...)."
            notice_once(turn, SOURCE, f"{skipped}, as nobody is here to agree. {advice}")
            return False
        # A steer says nothing about this question, so it is not remembered as a no.
        if decision.by == "steer":
            turn.notice(SOURCE, f"{skipped}, as you sent a message instead. The next Turn asks again.")
            return False
        self._answers[mark.name] = decision.approved
        if not decision.approved:
            turn.notice(SOURCE, f"{skipped}, as it was declined. A restart asks again.")
        elif decision.extent == "call" and decision.by != "callback":
            # Where it cannot be kept, the next kernel asks again.
            with contextlib.suppress(OSError):
                mark.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                mark.parent.mkdir(exist_ok=True, mode=0o700)
                mark.touch()
        return decision.approved

    def _fingerprint(self, server: Server) -> str:
        """The folder counts, as `python server.py` is other code elsewhere. A renewed token does not."""
        target = server.entry.model_dump(include={"command", "args", "cwd", "url"})
        subject = [str(self._path), server.name, server.written.model_dump(), target]
        return hashlib.sha256(json.dumps(subject, sort_keys=True).encode()).hexdigest()

    def _question(self, server: Server) -> Approval:
        entry, written = server.entry, server.written
        if entry.url:
            verb, warning = "Connect to", "This address will be sent the arguments of each call."
            lines = [entry.url, *(f"{name}: {value}" for name, value in written.headers.items())]
        else:
            verb, warning = "Start", "This program will run with your rights, outside the sandbox."
            settings = [f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in written.env.items()]
            command = " ".join([*settings, shlex.join([entry.command, *entry.args])])
            lines = [f"cd {shlex.quote(entry.cwd)}", command]
        if server.variables:
            warning += f" It is given these from your environment: {', '.join(server.variables)}."
        [text] = redact_known("\n".join(lines))
        title = f"{verb} the MCP server {server.name}, which {self._path.name} names?"
        return Approval(title, Preview(text, "text" if entry.url else "bash", warning))


async def _ask(turn: LiveTurn, question: Approval) -> Decision | None:
    """None where nobody can answer. That may show only on trying, as when stdin is closed."""
    try:
        return await turn.ask(question)
    except Stop as stop:
        if stop.reason is not StopReason.BLOCKED:
            raise
    if turn.log.story.status.state is State.WAITING:
        turn.enter(State.RUNNING, "policy")
    return None
