"""A tool call whose work is done by children, and what a replay makes of it."""

import math
from collections.abc import Awaitable, Callable

from pydantic import BaseModel

from ...errors import AgentError
from ...runtime.execution import RunningCall, current_call
from ...runtime.plugins import Parts
from ...runtime.redact import redact
from ...runtime.tools import Declarations, Output
from ...session.turns import TurnLog
from . import logs
from .parent import Parent

# Every replay runs the call. A repeat finds its children where they stopped.
# Each child has its own time limits, which leave out waits for the person.
DECLARED = Declarations(in_kernel=True, replays=True, repeatable=True, timeout=math.inf)
STALE = (
    "This work is out of date: what a child agent saw then is not what it sees now, or its log is gone. "
    "Its results do not count, and its variables may be missing. Files stay as it left them. Do it again."
)


class Child(BaseModel):
    """A call has started the child whose log has this name."""

    call: str
    name: str


class Handover(BaseModel):
    """What a call returned once its children had ended."""

    call: str
    text: str
    failed: bool


async def supervise(work: Callable[[Parent], Awaitable[Output]], parts: Parts | None = None) -> Output:
    """Call this from a tool. A replay goes through the children's logs, and never asks a model."""
    call = current_call()
    parent = Parent(call.turn, parts)
    parent.say = call.progress
    if call.turn.session.drafting:
        output = await _replay(call, parent)
    else:
        parent.on_child = lambda name: logs.note(call.turn, Child(call=call.id, name=name))
        try:
            output = await work(parent)
        except AgentError as error:
            output = Output(str(error), failed=True)
        logs.note(call.turn, Handover(call=call.id, text=redact(output.text), failed=output.failed))
    if not parent.unrecorded:
        call.changed([])
    return Output(output.text, changes=tuple(dict.fromkeys(parent.changes)), failed=output.failed)


async def _replay(call: RunningCall, parent: Parent) -> Output:
    draft = call.turn.log
    arguments = draft.story.calls[call.id].arguments
    for record in [log for log in reversed(call.turn.session.turns.values()) if log.prompt is draft.prompt]:
        handovers = [fact for fact in logs.facts(record.entries, Handover) if fact.call == call.id]
        if handovers and record.story.calls[call.id].arguments == arguments:
            for name in _children(record, call.id):
                if not await parent.replay(name):
                    return Output(STALE, failed=True)
            return Output(handovers[-1].text, failed=handovers[-1].failed)
    return Output(STALE, failed=True)


def _children(record: TurnLog, call: str) -> list[str]:
    """The call's own, and those of stopped calls just before it, which a replay would otherwise skip."""
    names: list[str] = []
    wanted: list[str] = []
    for entry in record.entries:
        if child := logs.read(entry, Child):
            names.append(child.name)
        elif handover := logs.read(entry, Handover):
            wanted += names * (handover.call == call)
            names = []
    return list(dict.fromkeys(wanted))
