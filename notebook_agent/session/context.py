"""The conversation as the model sees it, folded from the entries of one branch."""

from dataclasses import dataclass

from .entries import AnyEntry, Intent, Reply, Result, Setup, Told

NOT_RUN = "Not run: the Turn ended before this call started."
OUTCOME_UNKNOWN = "Outcome unknown: the call started and no result was recorded. Check before repeating it."


@dataclass(frozen=True, slots=True)
class UserMessage:
    """Words of the person, or of the harness. `id` is the entry that holds them."""

    text: str
    id: str = ""


Message = UserMessage | Reply | Result


class Context:
    """Every call is followed by exactly one result, in call order, whatever the log's order or gaps."""

    def __init__(self) -> None:
        self.setup = Setup(system="")
        self._messages: list[Message] = []
        self._open: dict[str, Result] = {}

    @property
    def messages(self) -> tuple[Message, ...]:
        """The same objects from one request to the next, so a model can encode each of them once."""
        return (*self._messages, *self._open.values())

    def add(self, message: UserMessage | Reply) -> None:
        self._messages += self._open.values()
        self._messages.append(message)
        self._open = {}

    def apply(self, entry: AnyEntry) -> None:
        match entry:
            case Result() if entry.call in self._open:
                self._open[entry.call] = entry
            case Intent() if entry.call in self._open:
                self._open[entry.call] = Result(call=entry.call, status="unknown", text=OUTCOME_UNKNOWN)
            case Reply() if entry.text or entry.calls:
                self.add(entry)
                self._open = {c.id: Result(call=c.id, status="cancelled", text=NOT_RUN) for c in entry.calls}
            case Told() if entry.text:
                self.add(UserMessage(entry.text, entry.id))
            case Setup():
                self.setup = entry
