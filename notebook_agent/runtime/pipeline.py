"""Takes one Step's calls from proposal to result: policy, intent, run, record."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..errors import AgentError
from ..session.context import NOT_RUN, OUTCOME_UNKNOWN
from ..session.entries import Call, Intent, Status, StopReason
from ..session.signing import sign
from ..session.turns import CallLog, Step
from .events import Running
from .execution import Execution, RunningCall
from .jobs import Interrupted
from .live import LiveTurn, Stop, settled
from .plugins import Parts, Proposal
from .policy import Checked, Policy, Refused
from .results import as_output, to_result
from .tools import Output

GRACE_SECONDS = 2.0
MAX_PARALLEL = 16
CUT_OFF = "Not run: the reply hit the output limit. Call again with shorter arguments."


def _withheld(fault: str) -> Output:
    return Output(f"The call ran. Its output is withheld, as a hook {fault}", failed=True)


class Pipeline:
    def __init__(self, turn: LiveTurn, parts: Parts) -> None:
        self._turn = turn
        self._parts = turn.parts = parts
        self._policy = Policy(turn, parts)
        self._running: dict[asyncio.Future[Any], Execution] = {}
        self._checks: dict[Call, asyncio.Task[Checked]] = {}
        self._early: dict[Call, Execution] = {}
        self._leading: list[asyncio.Task[bool]] = []
        self._offered = 0

    def offer(self, call: Call) -> None:
        """While the reply still streams, start its leading read-only calls that need no approval."""
        tool = self._parts.tools.get(call.name)
        if (
            tool
            and tool.read_only
            and not tool.preview
            and self._offered == len(self._leading) < MAX_PARALLEL
        ):
            self._checks[call] = asyncio.create_task(self._policy.check(call.id, call.name, call.arguments))
            self._leading.append(asyncio.create_task(self._start_early(call, self._leading[-1:])))
        self._offered += 1

    def drop_early(self) -> None:
        for task in (*self._leading, *self._checks.values()):
            task.cancel()
        for execution in self._early.values():
            execution.stop()
        self._leading, self._checks, self._early, self._offered = [], {}, {}, 0

    async def run(self, step: Step) -> None:
        for task in self._leading:
            await task
        for call in step.calls:
            if call.result:
                continue
            if step.reply.cut_off:
                self._record(call, "invalid", Output(CUT_OFF))
            else:
                await self.start(call)
        await self.drain()
        self.drop_early()

    async def start(self, call: CallLog, *, signed: bool | None = None) -> None:
        """Start a call. One with effects waits for those before it, and has ended when this returns."""
        tool = self._parts.tools.get(call.call.name)
        alone = not (tool and tool.read_only)
        if alone or len(self._running) >= MAX_PARALLEL:
            await self.drain()
        if call.intent and not (tool and tool.repeatable and call.intent.repeatable):
            await self._reconcile(call)
            if call.result:
                return
        try:
            check = self._checks.pop(call.call, None)
            checked = await (check or self._policy.check(call.call.id, call.call.name, call.arguments))
            if checked.asks:
                await self.drain()
            early = self._early.pop(call.call, None)
            proposal = early.proposal if early else await self._policy.permit(call, checked, signed=signed)
        except Refused as refusal:
            self._record(call, "invalid" if refusal.invalid else "denied", Output(str(refusal)))
            return
        if alone:
            await self._turn.outwait_stragglers()
        self._turn.check()
        attempt = call.intent.attempt + 1 if call.intent else 1
        sensitive = alone or checked.asks or proposal.tool.asks(proposal.arguments)
        once = call.decision and call.decision.extent == "once"
        intent = Intent(
            call=call.call.id,
            attempt=attempt,
            effect=alone,
            repeatable=proposal.tool.repeatable,
            signature=sign(self._turn.log, call) if sensitive and not once else "",
            time=early.started if early else 0.0,
        )
        self._turn.session.append(intent, sync=alone)
        self._watch(early or self._execute(proposal.tool.function, proposal, attempt))
        if alone:
            await self.drain()

    async def drain(self) -> None:
        """Log the running calls' results as they come."""
        while self._running:
            first = min(self._running.values(), key=lambda execution: execution.time_left)
            done, _ = await asyncio.wait(
                self._running, timeout=max(first.time_left, 0), return_when=asyncio.FIRST_COMPLETED
            )
            for execution in sorted(map(self._running.__getitem__, done), key=lambda e: e.ended):
                await self._finish(execution)
                if not execution.future.cancelled() and isinstance(
                    stop := execution.future.exception(), Stop
                ):
                    raise stop
            if not done and first.time_left <= 0:
                await self._halt([first], "error", f"Timed out after {first.timeout:g} s.")

    async def settle(self, step: Step | None) -> None:
        """The Turn is ending: stop what runs, and give every call a result."""
        self.drop_early()
        await self._halt(list(self._running.values()), "cancelled", "Stopped before it finished.")
        for call in step.calls if step else ():
            if not call.result:
                status: Status = "unknown" if call.intent else "cancelled"
                self._record(call, status, Output(OUTCOME_UNKNOWN if call.intent else NOT_RUN))

    async def _start_early(self, call: Call, before: list[asyncio.Task[bool]]) -> bool:
        try:
            checked = await self._checks[call]
        except Refused:
            return False
        if checked.asks or (before and not await before[0]):
            return False
        self._early[call] = self._execute(checked.proposal.tool.function, checked.proposal, 1)
        return True

    def _execute(self, function: Callable[..., Any], proposal: Proposal, attempt: int) -> Execution:
        return Execution(function, proposal, RunningCall(proposal.id, attempt, self._turn))

    def _watch(self, execution: Execution) -> None:
        self._running[execution.future] = execution
        self._turn.shared.emit(Running(execution.call.id, execution.call.output))

    async def _reconcile(self, call: CallLog) -> None:
        """A crash hid the result. Only the tool's word that nothing happened lets it run again."""
        assert call.intent
        tool = self._parts.tools.get(call.call.name)
        if not (tool and tool.reconcile):
            self._record(call, "unknown", Output(OUTCOME_UNKNOWN))
            return
        try:
            proposal = (await self._policy.check(call.call.id, tool.name, call.arguments)).proposal
            execution = self._execute(tool.reconcile, proposal, call.intent.attempt)
            try:
                found = await asyncio.wait_for(execution.future, execution.timeout)
            finally:
                execution.stop()
        except (Interrupted, Stop):
            raise
        except Exception as error:
            self._record(call, "unknown", Output(f"{OUTCOME_UNKNOWN} Checking failed: {error!r}"))
        else:
            if found is not None:
                self._record_output(execution, await self._output_of(execution))

    async def _finish(self, execution: Execution) -> None:
        future = execution.future
        if not future.cancelled() and isinstance(future.exception(), Interrupted):
            raise Stop(StopReason.CANCELLED, "Interrupted.", "interrupt")
        output = await self._output_of(execution)
        del self._running[future]
        self._record_output(execution, output)

    def _record_output(self, execution: Execution, output: Output) -> None:
        self._record(self._log_of(execution), "error" if output.failed else "ok", output, execution.ended)

    async def _output_of(self, execution: Execution) -> Output:
        try:
            if execution.future.cancelled():
                raise AgentError("The tool cancelled itself.")
            output = as_output(execution.future.result())
        except Exception as error:
            kind = "" if isinstance(error, AgentError | Stop) else f"{type(error).__name__}: "
            output = Output(f"{kind}{error}", failed=True)
        for hook in self._parts.after_tool:
            try:
                output = as_output(await settled(hook(execution.proposal, output)) or output)
            except Exception as error:
                return _withheld(f"failed: {error!r}")
        return output

    async def _halt(self, executions: list[Execution], status: Status, why: str) -> None:
        for execution in executions:
            execution.stop()
        if effects := [e.future for e in executions if not e.proposal.tool.read_only]:
            await asyncio.wait(effects, timeout=GRACE_SECONDS)
        self._turn.shared.stragglers.update(effects)
        for execution in executions:
            future, record = execution.future, functools.partial(self._record, self._log_of(execution))
            if future.done() and not future.cancelled() and not isinstance(future.exception(), Interrupted):
                try:
                    await asyncio.wait_for(self._finish(execution), GRACE_SECONDS)
                except TimeoutError:
                    del self._running[future]
                    self._record_output(execution, _withheld("did not finish."))
                continue
            del self._running[future]
            if not execution.began:
                record("cancelled", Output(NOT_RUN))
            elif future in effects and not future.done():
                record("unknown", Output(f"{why} The call is still running, so its outcome is unknown."))
            else:
                printed = "".join(execution.call.output.copy())
                # Output that never went through the hooks stays away from the model.
                record(status, Output(why if self._parts.after_tool else f"{printed}\n{why}".strip()))

    def _log_of(self, execution: Execution) -> CallLog:
        return self._turn.log.story.calls[execution.call.id]

    def _record(self, call: CallLog, status: Status, output: Output, time: float = 0.0) -> None:
        if call.decision and call.decision.arguments:
            note = f"[The user changed the arguments to {call.decision.arguments}]"
            output = replace(output, text=f"{note}\n{output.text}")
        self._turn.session.append(to_result(self._turn, call.call.id, status, output, time))
