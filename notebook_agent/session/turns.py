"""One Turn as the person sees it: Steps, calls and interjections, folded from its entries."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .entries import (
    FREE,
    AnyEntry,
    Call,
    Check,
    Compacted,
    Decided,
    Delivered,
    Intent,
    Notice,
    Opened,
    Queued,
    Reply,
    Result,
    State,
    StopReason,
    Told,
    Transition,
    Usage,
)

NEXT_STATES = {
    State.READY: {State.RUNNING, State.FAILED, State.CANCELLED},
    State.RUNNING: {State.WAITING, State.SUCCEEDED, State.FAILED, State.CANCELLED},
    State.WAITING: {State.RUNNING, State.FAILED, State.CANCELLED},
    State.SUCCEEDED: set(),
    State.FAILED: {State.READY},
    State.CANCELLED: {State.READY},
}
_folding = threading.RLock()


@dataclass(slots=True)
class CallLog:
    """A call and what became of it."""

    call: Call
    decision: Decided | None = None
    intent: Intent | None = None
    result: Result | None = None

    @property
    def arguments(self) -> str:
        """What ran: the model's arguments, unless the person edited them."""
        return (self.decision and self.decision.arguments) or self.call.arguments

    @property
    def ran(self) -> bool:
        return self.intent is not None and self.result is not None and self.result.status in ("ok", "error")


@dataclass(slots=True)
class Step:
    """One model request and the tool calls that it asked for. `end` is its last entry.

    `checks` are the calls with which the harness judged the reply as an answer. They come after `end`.
    """

    number: int
    reply: Reply
    calls: list[CallLog]
    end: str
    checks: list[CallLog] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.reply.text

    @property
    def state(self) -> State:
        statuses = {call.result and call.result.status for call in self.calls}
        if None in statuses:
            return State.RUNNING
        if statuses & {"cancelled", "unknown"}:
            return State.CANCELLED
        return State.SUCCEEDED if statuses <= {"ok"} else State.FAILED


@dataclass(frozen=True, slots=True)
class Delivery:
    """A message that reached the model with the request of Step `step`."""

    message: Queued
    step: int


Item = Step | Delivery | Notice | Compacted


@dataclass(slots=True)
class Spent:
    steps: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0


@dataclass(slots=True)
class Story:
    """`items` are in the order of events. `spent` counts from the last fresh budget."""

    status: Transition
    steps: list[Step] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    calls: dict[str, CallLog] = field(default_factory=dict)
    usage: Usage = FREE
    spent: Spent = field(default_factory=Spent)

    def pay(self, usage: Usage) -> None:
        self.usage += usage
        self.spent.tokens += usage.total
        self.spent.cost += usage.cost or 0


class TurnLog:
    """A Turn's entries form one chain. They are folded when first looked at, so a long log opens fast.

    From then on each is folded as it is added, so a Step or a call that someone holds is never stale.
    """

    def __init__(self, opened: Opened, previous: "TurnLog | None", queued: Mapping[str, Queued]) -> None:
        self.id = opened.id
        self.opened = opened
        self.previous = previous
        self.prompt = queued[opened.message]
        self.entries: list[AnyEntry] = [opened]
        self.marks: dict[str, str] = {}
        self._queued = queued
        self._story: Story | None = None

    @property
    def end(self) -> str:
        return self.entries[-1].id

    @property
    def cell(self) -> str | None:
        return self.marks.get("cell", self.prompt.cell)

    @property
    def label(self) -> str:
        return self.marks.get("name", self.id)

    @property
    def stop_reason(self) -> StopReason | None:
        return self.story.status.stop_reason

    @property
    def answer(self) -> str | None:
        steps = self.story.steps
        return steps[-1].text if steps and self.stop_reason is StopReason.COMPLETED else None

    @property
    def deliveries(self) -> list[Delivery]:
        return [item for item in self.story.items if isinstance(item, Delivery)]

    def lineage(self) -> Iterator["TurnLog"]:
        """This Turn and those before it, newest first."""
        turn: TurnLog | None = self
        while turn:
            yield turn
            turn = turn.previous

    @property
    def story(self) -> Story:
        with _folding:
            if self._story is None:
                self._story = Story(Transition(state=State.READY, by="inbox", time=self.opened.time))
                for entry in self.entries:
                    self._fold(entry, self._story)
            return self._story

    def add(self, entry: AnyEntry) -> None:
        with _folding:
            self.entries.append(entry)
            if self._story:
                self._fold(entry, self._story)

    def _fold(self, entry: AnyEntry, story: Story) -> None:
        match entry:
            case Reply():
                calls = [CallLog(call) for call in entry.calls]
                story.steps.append(Step(len(story.steps) + 1, entry, calls, entry.id))
                story.items.append(story.steps[-1])
                story.calls.update((call.call.id, call) for call in calls)
                story.spent.steps += 1
                story.pay(entry.usage)
            case Check() if story.steps:
                story.calls[entry.call.id] = check = CallLog(entry.call)
                story.steps[-1].checks.append(check)
            case Intent() if entry.call in story.calls:
                story.calls[entry.call].intent = entry
            case Result() if entry.call in story.calls:
                story.calls[entry.call].result = entry
                if not story.steps[-1].checks:
                    story.steps[-1].end = entry.id
            case Decided() if entry.call in story.calls:
                story.calls[entry.call].decision = entry
            case Transition():
                self._transit(entry, story)
            case Opened() | Delivered():
                ids = entry.earlier if isinstance(entry, Opened) else entry.messages
                story.items += [Delivery(self._queued[id], len(story.steps) + 1) for id in ids]
            case Told():
                story.pay(entry.usage)
            case Notice():
                story.items.append(entry)
            case Compacted():
                story.items.append(entry)
                story.pay(entry.usage)

    @staticmethod
    def _transit(entry: Transition, story: Story) -> None:
        if story.status.state is State.RUNNING:
            story.spent.seconds += entry.time - story.status.time
        # Going on by choice starts a fresh budget; after a crash, what was spent stays spent.
        if entry.state is State.READY and story.status.stop_reason is not StopReason.INTERRUPTED:
            story.spent = Spent()
        story.status = entry
