"""Replays a recorded Turn as a draft: its replies are copied, and its checkable calls run again."""

import functools
import time
from dataclasses import replace
from pathlib import PurePath

from ..session.entries import (
    FREE,
    AnyEntry,
    Check,
    Compacted,
    Decided,
    Intent,
    Note,
    Notice,
    Reply,
    Result,
    StopReason,
    Told,
    Transition,
)
from ..session.signing import is_signed, sign, signature_mark
from ..session.turns import CallLog, Step, TurnLog
from .live import LiveTurn
from .results import digest
from .run import Run
from .tools import Tool
from .turn import Brief


def outcome(result: Result | None) -> object:
    if result is None:
        return None
    pictures = [blob.name for blob in result.blobs if blob.mime.startswith("image/")]
    return result.status, result.digest or digest(result.text), pictures


def _history(steps: list[Step]) -> list[object]:
    return [[(c.call, c.arguments, outcome(c.result)) for c in step.calls] for step in steps]


class Replay:
    """The Brief's records answer the same prompt at the same place, the best first."""

    def __init__(self, turn: LiveTurn, run: Run, brief: Brief) -> None:
        self.record = brief.records[0]
        self._turn = turn
        self._run = run
        self._others = brief.records[1:]
        self._brief = brief
        turn.rebuilding = brief.rebuild

    async def matches(self) -> bool:
        """False from the first Step whose results differ; the draft then holds all up to that Step's end."""
        position = 1
        while position < len(self.record.entries):
            if self.record.entries[position - 1].id == self._brief.until:
                return False
            entry = self.record.entries[position]
            position += 1
            self._copy(entry)
            if isinstance(entry, Reply) and (name := await self._first_difference()):
                if not (other := self._other_that_fits()):
                    text = f"This result of {name} differs from the record. Going on live."
                    self._turn.notice("replay", text)
                    return False
                self.record = other
                position = 1 + other.entries.index(self._recorded_step().reply)
        return True

    def _recorded_step(self) -> Step:
        return self.record.story.steps[len(self._turn.log.story.steps) - 1]

    async def _first_difference(self) -> str | None:
        """The whole Step is replayed, as going live in its middle would repeat its later effects."""
        finished = [call for call in self._recorded_step().calls if call.result]
        return next(iter([call.call.name for call in finished if not await self._check(call)]), None)

    def _copy(self, entry: AnyEntry) -> None:
        if isinstance(entry, Reply):
            entry = replace(entry, started=time.time())
        if isinstance(entry, Reply | Compacted | Told):
            # It was paid for once, by the recorded Turn.
            entry = replace(entry, usage=FREE)
        if isinstance(entry, Check):
            self._copy_check(entry)
        elif isinstance(entry, Note):
            # A call that ran again has written its note again.
            if all(note.call != entry.call for note in self._turn.session.context.notes):
                self._append(entry)
        elif not isinstance(entry, Transition | Notice | Decided | Intent | Result):
            self._append(entry)

    def _copy_check(self, entry: Check) -> None:
        """A logged check never runs. The one that accepted the answer gives way to today's."""
        story, recorded = self._turn.log.story, self.record.story
        final = self.record.stop_reason is StopReason.COMPLETED and len(story.steps) == len(recorded.steps)
        if not story.steps or (final and self._run.parts.checks):
            return
        self._append(entry)
        if (check := recorded.calls[entry.call.id]).result:
            self._carry_over(check, story.calls[entry.call.id], signed=False)

    def _append(self, entry: AnyEntry | None) -> None:
        if entry:
            self._turn.session.append(replace(entry, parent=None, time=0.0))

    async def _check(self, recorded: CallLog) -> bool:
        assert recorded.result
        call = self._turn.log.story.calls[recorded.call.id]
        tool = self._run.parts.tools.get(recorded.call.name)
        signed = is_signed(self.record, recorded)
        self._append(recorded.decision)
        if not recorded.ran or not self._is_checkable(recorded, tool):
            self._carry_over(recorded, call, signed)
            return True
        await self._run.pipeline.start(call, signed=signed)
        await self._run.pipeline.drain()
        if not signed and call.intent and call.intent.signature and call.arguments == recorded.arguments:
            self._turn.session.mark(self.record, signature_mark(recorded), sign(self.record, recorded))
        return (call.arguments, outcome(call.result)) == (recorded.arguments, outcome(recorded.result))

    def _carry_over(self, recorded: CallLog, call: CallLog, signed: bool) -> None:
        assert recorded.result
        result = recorded.result
        if recorded.intent:
            self._append(replace(recorded.intent, signature=sign(self._turn.log, call) if signed else ""))
            if not any(change.startswith("not rechecked") for change in result.changes):
                date = time.strftime("%Y-%m-%d %H:%M", time.localtime(result.time))
                result = replace(result, changes=(*result.changes, f"not rechecked: this ran on {date}"))
        self._append(result)

    def _is_checkable(self, recorded: CallLog, tool: Tool | None) -> bool:
        assert recorded.intent
        if self._brief.until:
            return False
        if tool and tool.in_kernel:
            return self._brief.rebuild or tool.replays
        if recorded.intent.effect or (tool and not tool.read_only):
            return False
        read = self._resource(recorded)
        since = recorded.intent.time
        return not read or not any(at >= since and path.is_relative_to(read) for at, path in self._writes)

    @functools.cached_property
    def _writes(self) -> list[tuple[float, PurePath]]:
        """When the session wrote which file, on any branch."""
        return [
            (call.intent.time, path)
            for turn in self._turn.session.turns.values()
            for call in turn.story.calls.values()
            if call.intent and call.intent.effect and (path := self._resource(call))
        ]

    def _resource(self, call: CallLog) -> PurePath | None:
        tool = self._run.parts.tools.get(call.call.name)
        try:
            return PurePath(tool.resource(tool.parse(call.arguments))) if tool and tool.resource else None
        except (ValueError, OSError):
            return None

    def _other_that_fits(self) -> TurnLog | None:
        """Another record with the same results so far, as when an input was changed and changed back."""
        so_far = _history(self._turn.log.story.steps)
        return next((log for log in self._others if _history(log.story.steps[: len(so_far)]) == so_far), None)
