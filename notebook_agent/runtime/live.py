"""The running Turn as hooks and tools see it."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from ..errors import AgentError
from ..session.entries import Blob, Notice, State, StopReason, Told, Transition, Usage
from ..session.tree import Session
from ..session.turns import NEXT_STATES, TurnLog
from . import jobs
from .approval import Approval, Approver, Decision, ask_stdin, stdin_is_terminal
from .events import Observer
from .inbox import Inbox
from .journal import Journal
from .model import Model
from .redact import redact, redact_known
from .sandbox import Sandbox
from .settings import Settings

if TYPE_CHECKING:
    from .plugins import Parts

Asking = Literal["card", "stdin", "nobody"]
UNKNOWN_WINDOW = 128_000


class Stop(Exception):
    """Raise this in a loop, a tool, or any hook but after_tool, to end the Turn for a stated reason."""

    def __init__(self, reason: StopReason | str, why: str, by: str = "harness") -> None:
        super().__init__(why)
        self.reason, self.why, self.by = StopReason(reason), why, by


async def settled(value: Any) -> Any:
    """What a callback gave, whether it was sync or async."""
    return await value if inspect.isawaitable(value) else value


@dataclass
class Shared:
    """What outlasts a Turn. `trusted` tools no longer ask; `stragglers` are effects that would not stop.

    A child agent has the `parent` that pays and answers for it, and shares what is `kept` in memory.
    """

    session: Session
    inbox: Inbox
    settings: Settings
    approver: Approver | None
    emit: Observer
    journal: Journal = field(default_factory=Journal)
    trusted: set[str] = field(default_factory=set)
    stragglers: set[asyncio.Future[Any]] = field(default_factory=set)
    parent: "LiveTurn | None" = None
    depth: int = 0
    on_cancel: set[Callable[[], None]] = field(default_factory=set)
    kept: dict[str, Any] = field(default_factory=dict)


class LiveTurn:
    """Hooks get this. Its methods are for the background thread, where hooks run.

    `opening` is true until the Turn's first request goes out. `stopping` is set once its end is decided.
    `parts` are those of the current Step. `held` is the budget that children's open requests have reserved.
    `rebuilding` is false in a replay whose variables still stand.
    """

    parts: "Parts"

    def __init__(self, shared: Shared, log: TurnLog, asking: Asking, on_main: bool) -> None:
        self.shared = shared
        self.session = shared.session
        self.inbox = shared.inbox
        self.settings = shared.settings
        self.log = log
        self.on_main = on_main
        self.asking = asking
        self.trusted: set[str] = shared.parent.trusted if shared.parent else set()
        self.rebuilding = True
        self.held: dict[object, Usage] = {}
        self.approval: Approval | None = None
        self.sandbox: Sandbox | None = None
        self.awaited = asyncio.Event()
        self.opening = len(log.entries) == 1
        self.stopping: Stop | None = None
        self.on_state: Callable[[], None] = lambda: None
        self.parse: Callable[[str], object] = str
        self._model: Model | None = None
        self._one_question = asyncio.Lock()

    @property
    def ancestors(self) -> list["LiveTurn"]:
        """The Turns that this one works for, nearest first."""
        parent = self.shared.parent
        return [parent, *parent.ancestors] if parent else []

    @property
    def model(self) -> Model:
        if self._model is None:
            raise AgentError("No model is loaded. Load one with a plugin that calls scope.model(...).")
        return self._model

    @property
    def window(self) -> int:
        known = self.settings.context_window or (self._model and self._model.context_window)
        return known or UNKNOWN_WINDOW

    @property
    def tokens(self) -> int:
        """The size of the next request, with the messages that wait for it."""
        context = self.session.context
        return context.tokens + context.scaled(self.inbox.tokens)

    @property
    def seconds(self) -> float:
        """Running time since the last fresh budget, without waits for the person."""
        story = self.log.story
        running = story.status.state is State.RUNNING
        return story.spent.seconds + (time.time() - story.status.time) * running

    def check(self) -> None:
        """Nothing new begins after a stop, even where a hook or a model swallowed the cancellation."""
        if self.stopping:
            raise self.stopping

    def equip(self, model: Model | None, sandbox: Sandbox | None) -> None:
        self._model, self.sandbox = model, sandbox

    def load(self, blob: Blob) -> bytes:
        return self.session.store.get(blob.name)

    def tell(
        self,
        source: str,
        text: str,
        data: dict[str, Any] | None = None,
        *,
        lasting: bool = False,
        last: bool = False,
    ) -> None:
        """Say something to the model. Never put a tool's output here: it would read as the person's.

        For the rest of the Turn, a source's newest `lasting` text survives compaction word for word.
        At the first Step the text goes before the prompt, unless it is to come `last`.
        """
        leading = self.opening and not last
        told = Told(source=source, text=redact(text), data=data or {}, leading=leading, lasting=lasting)
        self.session.append(told)

    def notice(self, source: str, text: str) -> None:
        """Say something to the person."""
        self.session.append(Notice(source=source, text=redact(text)))

    def enter(self, state: State, by: str, why: str = "", stop_reason: StopReason | None = None) -> None:
        now = self.log.story.status.state
        if state not in NEXT_STATES[now]:
            raise AgentError(f"A Turn cannot go from {now} to {state}.")
        entry = Transition(state=state, by=by, why=why and redact(why), stop_reason=stop_reason)
        self.session.append(entry, sync=stop_reason is not None)
        self.on_state()

    async def outwait_stragglers(self) -> None:
        """No effect starts while an earlier one, which would not stop, is still running."""
        stragglers = set(self.shared.stragglers)
        if running := {future for future in stragglers if not future.done()}:
            self.notice("pipeline", "Waiting for an earlier call that has not stopped yet.")
            await asyncio.wait(running)
        self.shared.stragglers -= stragglers

    async def ask(self, approval: Approval) -> Decision:
        """Wait for the person. Raises Stop where there is nobody to ask."""
        if self.asking == "nobody" and not self.shared.approver:
            raise self._nobody(approval)
        async with self._one_question:
            with self._showing(approval):
                self.enter(State.WAITING, "policy", approval.title)
                try:
                    decision = await approval.answer
                except asyncio.CancelledError:
                    # The child that asked was stopped, and this Turn goes on.
                    if not self.stopping:
                        self.enter(State.RUNNING, "policy")
                    raise
            self.enter(State.RUNNING, decision.by)
        [reason] = redact_known(decision.reason)
        return replace(decision, reason=reason)

    def decide(self, approval: Approval, decision: Decision) -> bool:
        """Only the first answer to an open question counts."""
        if approval.answer.done() or self.stopping:
            return False
        approval.answer.set_result(decision)
        self.approval = None
        return True

    @contextlib.contextmanager
    def _showing(self, approval: Approval) -> Iterator[None]:
        self.approval = approval
        asker = asyncio.create_task(self._consult(approval))
        try:
            yield
        finally:
            self.approval = None
            asker.cancel()
            approval.answer.cancel()

    async def _consult(self, approval: Approval) -> None:
        try:
            if parent := self.shared.parent:
                title = f"{self.log.marks['name']}: {approval.title}" if self.log.marks.get("name") else ""
                passed_up = replace(approval, title=title or approval.title, answer=asyncio.Future())
                answer = await parent.ask(passed_up)
            elif approver := self.shared.approver:
                answer = await settled(await jobs.run(lambda: approver(approval), main=self.on_main))
                if not isinstance(answer, Decision):
                    answer = Decision(answer is True, by="callback")
            elif self.asking == "stdin":
                await self.awaited.wait()
                if not (jobs.main_thread.wake and self.on_main) and not stdin_is_terminal():
                    raise EOFError
                answer = await jobs.run(lambda: ask_stdin(approval), main=self.on_main)
            else:
                return
        except Exception as error:
            if approval.answer.done():
                return
            if isinstance(error, Stop) and self.shared.parent:
                approval.answer.set_exception(error)
            elif isinstance(error, jobs.Interrupted):
                approval.answer.set_exception(Stop(StopReason.CANCELLED, "Interrupted.", "interrupt"))
            elif isinstance(error, EOFError | NotImplementedError) and not self.shared.approver:
                approval.answer.set_exception(self._nobody(approval))
            else:
                self.decide(
                    approval, Decision(False, f"Asking for approval failed: {error!r}", by="callback")
                )
        else:
            self.decide(approval, answer)

    def _nobody(self, approval: Approval) -> Stop:
        if self.session.drafting:
            why = (
                f"The log holds a call of {approval.name} without your lasting approval, and nobody is here "
                "to give it. Run the cell by hand to review it, or add --fresh to ask the model again."
            )
        elif approval.unattended:
            why = approval.unattended
        elif not approval.tool:
            why = "The Turn pauses before each request, and nobody is here to let it go on. Remove --step."
        elif approval.preview.warning or self.settings.approval == "allow":
            cause = approval.preview.warning or "A rule or hook asks for it."
            why = f"{approval.name} needs a person whatever `approval` is, and nobody is here. {cause}"
        else:
            why = (
                f"{approval.name} needs approval, and nobody is here to give it. To run calls unasked, set "
                'approval="allow" (%config AgentMagics.approval = "allow", or NOTEBOOK_AGENT_APPROVAL=allow).'
            )
        return Stop(StopReason.BLOCKED, why, "policy")
