"""Whether a call may run: are its arguments valid, what do the hooks say, and does the person agree?"""

import json
from dataclasses import dataclass
from types import MappingProxyType

from pydantic import ValidationError

from ..session.entries import Decided
from ..session.turns import CallLog
from . import jobs
from .approval import Approval, plain_preview
from .execution import RunningCall, within
from .live import LiveTurn, Stop, settled
from .plugins import Parts, Proposal
from .redact import redact_known
from .tools import Preview, Verdict


class Refused(Exception):
    """A call does not run. The message is its result."""

    def __init__(self, message: str, *, invalid: bool = False) -> None:
        super().__init__(message)
        self.invalid = invalid


def _declined(reason: str) -> Refused:
    return Refused("The user declined this call" + (f": {reason}" if reason else "."))


@dataclass(frozen=True, slots=True)
class Checked:
    proposal: Proposal
    asks: bool


class Policy:
    def __init__(self, turn: LiveTurn, parts: Parts) -> None:
        self._turn = turn
        self._parts = parts

    async def check(self, id: str, name: str, arguments: str) -> Checked:
        """Raises Refused for a call that is invalid or denied."""
        proposal = self._validate(id, name, arguments)
        tool, setting = proposal.tool, self._turn.settings.approval
        try:
            verdicts = {await settled(hook(proposal)) for hook in self._parts.before_tool} - {None}
            sensitive = tool.asks(proposal.arguments)
        except Stop:
            raise
        except Exception as error:
            raise Refused(f"Denied, as a policy hook failed: {error!r}") from None
        allowed: set[Verdict | None] = {"allow", "ask"}
        if verdicts - allowed:
            raise Refused("Denied by policy. Do not try to get around it.")
        if setting == "read-only" and not tool.read_only:
            raise Refused('Denied: approval is "read-only", and this tool has effects.')
        if verdicts:
            return Checked(proposal, "ask" in verdicts)
        trusted = name in self._turn.trusted or name in self._turn.shared.trusted
        return Checked(proposal, sensitive and setting != "allow" and not trusted)

    async def permit(self, call: CallLog, checked: Checked, *, signed: bool | None = None) -> Proposal:
        """Ask if need be. In a replay, `signed` says whether this user approved the call before."""
        proposal, tool = checked.proposal, checked.proposal.tool
        if call.decision and not call.decision.approved:
            raise _declined(call.decision.reason)
        asks = (
            checked.asks if signed is None else not signed and (checked.asks or tool.asks(proposal.arguments))
        )
        preview = await self._preview(proposal)
        if not asks and not (preview and preview.warning):
            return proposal
        title = f"Run {tool.name}{'' if signed is None else ' again, from the log'}?"
        shown = preview or plain_preview(tool, call.arguments)
        written = call.arguments.strip() or "{}"
        decision = await self._turn.ask(
            Approval(title, shown, tool, json.loads(written), call.call.id, unattended=tool.unattended)
        )
        edit = None
        # Parsed again, as a callback may have edited the Approval's own arguments in place.
        if decision.approved and decision.arguments not in (None, json.loads(written)):
            [edit] = redact_known(json.dumps(decision.arguments, ensure_ascii=False))
        self._turn.session.append(
            Decided(
                call=call.call.id,
                approved=decision.approved,
                by=decision.by,
                reason=decision.reason,
                extent=decision.extent,
                arguments=edit or (call.decision.arguments if call.decision else None),
            )
        )
        if not decision.approved:
            raise _declined(decision.reason)
        if decision.extent in ("turn", "kernel"):
            (self._turn.trusted if decision.extent == "turn" else self._turn.shared.trusted).add(tool.name)
        return (await self.check(call.call.id, tool.name, edit)).proposal if edit else proposal

    async def _preview(self, proposal: Proposal) -> Preview | None:
        """A preview may read files, so it runs on a worker. If it fails, the call would fail too."""
        if not (preview := proposal.tool.preview):
            return None
        call = RunningCall(proposal.id, 0, self._turn)
        try:
            return await jobs.run(lambda: within(call, lambda: preview(proposal.arguments)), main=False)
        except Exception as error:
            raise Refused(f"Not run: {error}", invalid=True) from None

    def _validate(self, id: str, name: str, arguments: str) -> Proposal:
        tools = self._parts.tools
        if name not in tools:
            known = ", ".join(tools) or "none"
            raise Refused(f"Not run: there is no tool {name!r}. The tools are: {known}.", invalid=True)
        try:
            # Read-only, so that what runs is what was shown and logged, whatever a hook tries.
            return Proposal(id, tools[name], MappingProxyType(tools[name].parse(arguments)))
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors()[:5]
            ]
            raise Refused(f"Not run: invalid arguments. {'; '.join(faults)}.", invalid=True) from None
