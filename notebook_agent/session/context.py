"""The conversation as the model sees it, folded from the entries of one branch."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from .entries import (
    AnyEntry,
    Check,
    Compacted,
    Delivered,
    Intent,
    Note,
    Opened,
    Queued,
    Reply,
    Result,
    Setup,
    Told,
)

NOT_RUN = "Not run: the Turn ended before this call started."
OUTCOME_UNKNOWN = "Outcome unknown: the call started and no result was recorded. Check before repeating it."
PRUNED = "[Old output removed to save room. Run the call again if you need it.]"
ASK_SUMMARY = "Recall the work so far."
GO_ON = "Go on."
ASK_CHECK = "Check that answer."
PICTURE_TOKENS = 1000


@dataclass(frozen=True, slots=True)
class UserMessage:
    """Words of the person, or of the harness. `id` is the entry that holds them."""

    text: str
    id: str = ""


Message = UserMessage | Reply | Result


def estimate(text: str) -> int:
    """Tokens, at three UTF-8 bytes each: a little high for English, and right for Chinese."""
    return len(text.encode(errors="replace")) // 3 + 1


def weigh(message: Message) -> int:
    tokens = estimate(message.text) + 4
    if isinstance(message, Reply):
        tokens += sum(estimate(call.name + call.arguments) + 12 for call in message.calls)
    elif isinstance(message, Result):
        tokens += PICTURE_TOKENS * sum(blob.mime.startswith("image/") for blob in message.blobs)
    return tokens


def pruned(message: Message) -> Message:
    if isinstance(message, Result) and (len(message.text) > 2 * len(PRUNED) or message.blobs):
        return replace(message, text=PRUNED, blobs=())
    return message


def recite(notes: Iterable[Note]) -> str:
    return "".join(
        f"\nMy note {note.number}, {note.kind}: {note.text}" + f" (evidence: {note.quote})" * bool(note.quote)
        for note in notes
    )


class Context:
    """Every call is followed by exactly one result, in call order, whatever the log's order or gaps."""

    def __init__(self, queued: Mapping[str, Queued]) -> None:
        self.setup = Setup(system="")
        self.call_ids: set[str] = set()
        self.summaries = 0
        self.notes: list[Note] = []
        self.pins: list[Queued] = []
        self.setup_weight = 0
        self._queued = queued
        self._messages: list[Message] = []
        self._places: dict[str, int] = {}
        self._lasting: dict[str, str] = {}
        self._verbatim: set[str] = set()
        self._weight = 0
        self._ratio = 1.0
        self._counted = (0, 0)

    @property
    def messages(self) -> tuple[Message, ...]:
        """The same objects from one request to the next, so a model can encode each of them once."""
        return tuple(self._messages)

    @property
    def standing_notes(self) -> list[Note]:
        replaced = {note.replaces for note in self.notes}
        return [note for note in self.notes if note.text and note.number not in replaced]

    @property
    def ends_with_reply(self) -> bool:
        return bool(self._messages) and isinstance(self._messages[-1], Reply)

    @property
    def tokens(self) -> int:
        """The next request's size: what the provider last counted, plus an estimate of the rest."""
        weight, tokens = self._counted
        return tokens + self.scaled(self._estimate() - weight)

    @property
    def ratio(self) -> float:
        """Above 1 if this provider counts more tokens than estimated."""
        return max(self._ratio, 1)

    def scaled(self, weight: int) -> int:
        return int(weight * self.ratio)

    def survives_summary(self, message: Message) -> bool:
        return isinstance(message, UserMessage) and (
            message.id in self._verbatim or message.id in self._lasting.values()
        )

    def apply(self, entry: AnyEntry) -> None:
        match entry:
            case Result():
                self._fill(entry)
            case Intent():
                self._fill(Result(call=entry.call, status="unknown", text=OUTCOME_UNKNOWN))
            case Reply() if entry.text or entry.calls:
                self._count(entry.usage.input)
                self._reply(entry)
            case Check():
                # Some providers refuse two replies in a row.
                self._add(UserMessage(ASK_CHECK))
                self._reply(Reply(model="", calls=(entry.call,)))
            case Note():
                self.notes.append(entry)
            case Opened():
                self._verbatim = {id for id in self._verbatim if self._queued[id].pinned}
                self._places, self._lasting = {}, {}
                self._deliver((*entry.earlier, entry.message))
            case Delivered():
                self._deliver(entry.messages)
            case Told() if entry.text:
                self._tell(entry)
            case Setup():
                self.setup = entry
                tools = [(tool.name, tool.description, tool.parameters) for tool in entry.tools]
                self.setup_weight = estimate(entry.system + json.dumps(tools))
            case Compacted():
                self._compact(entry)

    def _estimate(self) -> int:
        return self.setup_weight + self._weight

    def _count(self, reported: int) -> None:
        weight = self._estimate()
        # A figure far below the estimate is a server that truncates or does not count.
        if reported * 3 >= weight > 0:
            self._ratio = min(reported / weight, 3)
            self._counted = (weight, reported)

    def _add(self, message: Message) -> None:
        self._messages.append(message)
        self._weight += weigh(message)

    def _reply(self, reply: Reply) -> None:
        self._add(reply)
        self._places = {call.id: len(self._messages) + n for n, call in enumerate(reply.calls)}
        self.call_ids.update(self._places)
        for call in reply.calls:
            self._add(Result(call=call.id, status="cancelled", text=NOT_RUN))

    def _fill(self, result: Result) -> None:
        if (place := self._places.get(result.call)) is not None:
            self._weight += weigh(result) - weigh(self._messages[place])
            self._messages[place] = result

    def _tell(self, told: Told) -> None:
        last = self._messages[-1] if self._messages else None
        self._add(UserMessage(told.text, told.id))
        if told.leading and isinstance(last, UserMessage) and last.id in self._verbatim:
            self._messages[-2:] = reversed(self._messages[-2:])
        if told.lasting:
            self._lasting[told.source] = told.id

    def _deliver(self, ids: tuple[str, ...]) -> None:
        self._verbatim.update(ids)
        self.pins += [self._queued[id] for id in ids if self._queued[id].pinned]
        for id in ids:
            self._add(UserMessage(self._queued[id].text, id))

    def _compact(self, entry: Compacted) -> None:
        messages = self.messages
        cut = max(len(messages) - entry.keep, 0)
        old, kept = messages[:cut], messages[cut:]
        if entry.summary is None:
            self._messages = [*map(pruned, old), *kept]
        else:
            # A summary and notes retell tool output, so they are the model's text and never the person's.
            summary = Reply(model="", text=entry.summary + recite(self.standing_notes))
            verbatim = filter(self.survives_summary, old)
            self._messages = [*verbatim, UserMessage(ASK_SUMMARY), summary, UserMessage(GO_ON), *kept]
            self.summaries += 1
        self._places = {}
        self._weight = sum(map(weigh, self._messages))
        self._counted = (0, 0)
