"""What a line of the log can say. docs/log-format.md specifies the format."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

VERSION = 1


class State(StrEnum):
    READY = "ready"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class StopReason(StrEnum):
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    BUDGET = "budget"
    STUCK = "stuck"
    BLOCKED = "blocked"
    UNVERIFIED = "unverified"
    ERROR = "error"
    INTERRUPTED = "interrupted"


Kind = Literal["follow_up", "steer", "inject"]
Status = Literal["ok", "error", "invalid", "denied", "cancelled", "unknown"]
Extent = Literal["call", "once", "turn", "kernel"]
NoteKind = Literal["observation", "hypothesis", "lesson"]


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call as the model wrote it. `arguments` is JSON text, and may be broken."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the provider counted them. `cached` is part of `input`; a `cost` of None is unknown."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cost: float | None = None

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(self.input + other.input, self.output + other.output, self.cached + other.cached, cost)


FREE = Usage(cost=0.0)


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Blob:
    """A picture or table that is kept beside the log, named by its content's hash."""

    mime: str
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """`Session.append` fills in the id, the parent and, unless it is given, the time."""

    id: str = ""
    parent: str | None = None
    time: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Header(Entry):
    type: Literal["session"] = "session"
    version: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Head(Entry):
    """The head moves to this entry's parent."""

    type: Literal["head"] = "head"


@dataclass(frozen=True, slots=True, kw_only=True)
class Queued(Entry):
    """The Inbox accepted a message."""

    type: Literal["queued"] = "queued"
    kind: Kind
    text: str
    cell: str | None = None
    pinned: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Withdrawn(Entry):
    type: Literal["withdrawn"] = "withdrawn"
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Opened(Entry):
    """A Turn opens and claims its prompt, after the `earlier` messages that waited for one.

    `options` is whatever besides the prompt shapes the answer; a replay needs both to match.
    """

    type: Literal["turn"] = "turn"
    message: str
    earlier: tuple[str, ...] = ()
    options: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Marked(Entry):
    """A fact about a Turn that is no part of the conversation, such as its name or its cell."""

    type: Literal["mark"] = "mark"
    turn: str
    key: str
    value: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivered(Entry):
    """Messages leave the Inbox and enter the conversation."""

    type: Literal["delivered"] = "delivered"
    messages: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Transition(Entry):
    type: Literal["state"] = "state"
    state: State
    by: str
    why: str = ""
    stop_reason: StopReason | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup(Entry):
    """The system prompt and tools of the requests that follow."""

    type: Literal["setup"] = "setup"
    system: str
    tools: tuple[ToolSpec, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Told(Entry):
    """The harness tells the model something. `data` is for the plugin that wrote it.

    A `leading` one is shown to the model before the Turn's prompt, which has not been sent yet.
    Until the next Turn, the newest `lasting` one from each source survives a summary word for word.
    `usage` is what a child agent spent for this Turn.
    """

    type: Literal["told"] = "told"
    source: str
    text: str
    data: dict[str, Any] = field(default_factory=dict)
    leading: bool = False
    lasting: bool = False
    usage: Usage = FREE


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice(Entry):
    """The harness tells the person something. The model never sees it."""

    type: Literal["notice"] = "notice"
    source: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply(Entry):
    """One whole reply. `opaque` holds a provider's own fields, to be sent back to that provider only."""

    type: Literal["reply"] = "reply"
    model: str
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False
    usage: Usage = Usage()
    started: float = 0.0
    opaque: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Check(Entry):
    """The harness makes a call of its own, to judge the last reply."""

    type: Literal["check"] = "check"
    call: Call


@dataclass(frozen=True, slots=True, kw_only=True)
class Note(Entry):
    """What the model wrote down with `call`, to outlast every summary on this branch.

    An observation `cites` the call or the message that holds its `quote`. `replaces` is an earlier `number`.
    """

    type: Literal["note"] = "note"
    number: int
    kind: NoteKind
    text: str
    call: str
    quote: str = ""
    cites: str = ""
    replaces: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Decided(Entry):
    """A call was approved or denied. `arguments` is set when the person edited them."""

    type: Literal["decision"] = "decision"
    call: str
    approved: bool
    by: str
    reason: str = ""
    extent: Extent = "call"
    arguments: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Intent(Entry):
    """A call is about to run. A `signature` lets this user's replays run it again unasked."""

    type: Literal["intent"] = "intent"
    call: str
    attempt: int = 1
    effect: bool = False
    repeatable: bool = False
    signature: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Entry):
    """How a call ended. The model sees `text`; `changes` is for the person.

    `digest` stands for the whole output where `text` is only its head and tail.
    """

    type: Literal["result"] = "result"
    call: str
    status: Status = "ok"
    text: str
    blobs: tuple[Blob, ...] = ()
    changes: tuple[str, ...] = ()
    digest: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Compacted(Entry):
    """The model's view shrinks: all but the last `keep` messages lose their results, or become `summary`."""

    type: Literal["compacted"] = "compacted"
    keep: int
    summary: str | None = None
    usage: Usage = FREE


AnyEntry = (
    Header
    | Head
    | Queued
    | Withdrawn
    | Opened
    | Marked
    | Delivered
    | Transition
    | Setup
    | Told
    | Notice
    | Reply
    | Check
    | Note
    | Decided
    | Intent
    | Result
    | Compacted
)
