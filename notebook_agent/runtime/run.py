"""The operations that a loop calls."""

import itertools
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from ..errors import AgentError
from ..session.context import GO_ON, estimate
from ..session.entries import Call, Check, Reply, Result, Setup, StopReason, Usage
from ..session.turns import Step
from . import budget
from .events import Requesting
from .live import LiveTurn, Stop, settled
from .model import Delta, ModelError, Request
from .pipeline import Pipeline
from .plugins import Parts
from .redact import redact_known
from .tools import Arguments, Tool

BLOCKED = "BLOCKED:"
MAX_REPAIRS = 3
NO_VERDICT = {"state", "notice", "check", "decision", "intent", "result", "note"}


class Run:
    """`parts(final)` gives what the plugins hold now, which each Step keeps. If `final`, a tool that was
    promised and is still missing is an error. `clean_up` drops older versions.

    `prelude` is awaited once, before the first request. `checked` is the last Step that passed the checks.
    """

    def __init__(self, turn: LiveTurn, parts: Callable[[bool], Parts], clean_up: Callable[[], None]) -> None:
        self._turn = turn
        self._inbox = turn.inbox
        self._current_parts = parts
        self._clean_up = clean_up
        self.prelude: Callable[[], Awaitable[None]] | None = None
        self.checked: Step | None = None
        self._repairs = 0
        self._unfinished: Step | None = None
        self.parts = Parts()
        self.pipeline = Pipeline(turn, self.parts)

    def refit(self) -> None:
        self._clean_up()
        self.parts = self._current_parts(False)
        self.pipeline = Pipeline(self._turn, self.parts)
        self._turn.equip(self.parts.model, self.parts.sandbox)

    def take_up(self) -> None:
        """Make the next `step()` return the logged Step, if a crash or a replay left it half done."""
        log = self._turn.log
        if steps := log.story.steps:
            last = steps[-1]
            if any(not call.result for call in last.calls) or (not last.calls and self._is_unjudged(last)):
                self._unfinished = last

    async def step(self) -> Step:
        if step := self._unfinished:
            self._unfinished = None
            return step
        await self.settle()
        budget.check_steps(self._turn)
        if prelude := self.prelude:
            self.prelude = None
            await prelude()
        for attempt in itertools.count(1):
            try:
                self._turn.session.append(await self._request())
                break
            except ModelError as error:
                self.pipeline.drop_early()
                if not await self._may_retry(error, attempt):
                    raise
        return self._turn.log.story.steps[-1]

    async def call_tools(self, step: Step) -> None:
        await self.pipeline.run(step)
        results = [call.result for call in step.calls if call.result]
        if results and all(result.status == "invalid" for result in results):
            self._repair(f"made no valid call. The last fault was: {results[-1].text}")
        else:
            self._repairs = 0

    async def may_finish(self, step: Step) -> bool:
        if self._inbox.has_steer:
            return False
        text = step.text.strip()
        if step.reply.cut_off:
            why = "The reply hit the model's output limit. Resume the Turn to go on, or ask for less."
            raise Stop(StopReason.BUDGET, why, "model")
        if text.startswith(BLOCKED):
            raise Stop(StopReason.BLOCKED, text.removeprefix(BLOCKED).strip(), "model")
        if not text:
            self._repair("gave an empty reply.")
            self._turn.tell("repair", "Your reply was empty. Call a tool, or give your answer.")
            return False
        for hook in self.parts.turn_stopping:
            if feedback := await settled(hook(self._turn, step)):
                self._turn.tell("feedback", feedback)
                return False
        return await self.passes_checks(step) and not self._inbox.has_steer

    async def passes_checks(self, step: Step) -> bool:
        for hook in self.parts.checks:
            if feedback := await hook(self._turn, step, self._make_call):
                self._turn.tell("feedback", feedback)
                return False
        self.checked = step
        return True

    async def settle(self) -> None:
        last = next(reversed(self._turn.log.story.steps), None)
        await self.pipeline.settle(last and replace(last, calls=last.calls + last.checks))

    async def _make_call(self, tool: Tool, arguments: Arguments) -> Result:
        """The policy hooks are left out: they judge what a model proposes, and this is the person's."""
        turn = self._turn
        await self.settle()
        [written] = redact_known(json.dumps(arguments, ensure_ascii=False))
        call = CallIds(turn.session.context.call_ids).next(Call("", tool.name, written))
        turn.session.append(Check(call=call))
        self.pipeline = Pipeline(turn, Parts(tools={tool.name: tool}, after_tool=self.parts.after_tool))
        turn.parts = self.parts
        await self.pipeline.start(logged := turn.log.story.calls[call.id])
        await self.pipeline.drain()
        assert logged.result
        return logged.result

    def _is_unjudged(self, step: Step) -> bool:
        """Whether a crash or a stop came between an answer and the end of its Turn."""
        after = itertools.takewhile(lambda entry: entry.id != step.end, reversed(self._turn.log.entries))
        judged = {None, StopReason.INTERRUPTED, StopReason.CANCELLED}
        return all(e.type in NO_VERDICT and getattr(e, "stop_reason", None) in judged for e in after)

    def _repair(self, fault: str) -> None:
        self._repairs += 1
        if self._repairs > MAX_REPAIRS:
            why = f"{self._repairs} times in a row, the model {fault} Rephrase, or try another model."
            raise Stop(StopReason.STUCK, why)

    async def _may_retry(self, error: ModelError, attempt: int) -> bool:
        for hook in self.parts.request_error:
            if await settled(hook(self._turn, error, attempt)):
                return True
        return False

    async def _prepare(self) -> None:
        self.refit()
        self._log_setup()
        if prepare := getattr(self._turn.model, "prepare", None):
            await prepare(self._turn.shared.emit)
        # Newest first, so that compaction sees the text and the tools that the other hooks added.
        for left, hook in reversed(list(enumerate(self.parts.before_step))):
            await settled(hook(self._turn))
            if (tools := self._current_parts(not left).tools) != self.parts.tools:
                self.parts = replace(self.parts, tools=tools)
                self.pipeline = Pipeline(self._turn, self.parts)
                self._log_setup()

    def _log_setup(self) -> None:
        setup, logged = setup_of(self.parts), self._turn.session.context.setup
        if (setup.system, setup.tools) != (logged.system, logged.tools):
            self._turn.session.append(setup)

    async def _request(self) -> Reply:
        turn, session = self._turn, self._turn.session
        turn.check()
        await self._prepare()
        turn.check()
        budget.reserve(turn, turn.tokens)
        self._inbox.deliver()
        if session.context.ends_with_reply:
            # Providers refuse a request that ends with the model's own words, or take them as a prefix.
            turn.tell("resume", GO_ON)
        session.sync()
        turn.opening = False

        context, model, emit = session.context, turn.model, turn.shared.emit
        tokens, ids, started = context.tokens, CallIds(context.call_ids), time.time()
        emit(Requesting(len(turn.log.story.steps) + 1, model.name, tokens, model.context_window))

        def heard(piece: Delta | Call) -> None:
            if isinstance(piece, Delta):
                emit(piece)
            else:
                self.pipeline.offer(ids.next(piece))

        request = Request(context.setup.system, context.setup.tools, context.messages, turn.load)
        try:
            reply = await model.reply(request, heard)
        except AgentError:
            raise
        except Exception as error:
            raise ModelError(f"The model {model.name} failed: {error!r}") from error
        return _as_logged(reply, CallIds(context.call_ids), tokens, started)


def setup_of(parts: Parts) -> Setup:
    return Setup(system="\n\n".join(parts.sections), tools=tuple(tool.spec for tool in parts.tools.values()))


class CallIds:
    """Gives a reply's calls ids that are unique on the branch. The same calls get the same ids."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._given: set[str] = set()

    def next(self, call: Call) -> Call:
        id, number = call.id, len(self._taken)
        while not id or id in self._taken or id in self._given:
            id, number = f"call{number:05}", number + 1
        self._given.add(id)
        return call if id == call.id else replace(call, id=id)


def _as_logged(reply: Reply, ids: CallIds, tokens: int, started: float) -> Reply:
    written = [part for call in reply.calls for part in (call.id, call.name, call.arguments)]
    text, reasoning, *parts = redact_known(reply.text, reply.reasoning, *written)
    calls = tuple(ids.next(Call(*parts[n : n + 3])) for n in range(0, len(parts), 3))
    usage = reply.usage
    if not usage.total:
        # A server that reports nothing must not make the token budget endless.
        usage = Usage(tokens, estimate(text + reasoning + "".join(parts)), cost=usage.cost)
    return replace(reply, text=text, reasoning=reasoning, calls=calls, usage=usage, started=started, time=0.0)
