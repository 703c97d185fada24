"""Where every message waits until the loop claims it. Its content is the log's pending messages."""

from ..errors import SettingError
from ..session.context import estimate
from ..session.entries import Delivered, Kind, Queued, Withdrawn
from ..session.tree import Session
from .redact import redact_known

MAX_CHARACTERS = 2_000_000


class Inbox:
    """A `reserved` message will open a Turn of its own. Any other goes with the next request."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.reserved: set[str] = set()

    @property
    def waiting(self) -> list[Queued]:
        return [message for message in self._session.pending.values() if message.id not in self.reserved]

    @property
    def has_steer(self) -> bool:
        return any(message.kind == "steer" for message in self.waiting)

    @property
    def tokens(self) -> int:
        return sum(estimate(message.text) for message in self.waiting)

    def accept(self, kind: Kind, text: str, cell: str | None = None, pinned: bool = False) -> Queued:
        if not isinstance(text, str) or not text.strip():
            raise SettingError(f"A message must be text that is not empty, and this is {text!r:.60}.")
        if len(text) > MAX_CHARACTERS:
            raise SettingError(
                f"The message has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Put the text in a variable or a file, and name that."
            )
        [text] = redact_known(text)
        if cell:
            # Running a cell again means its message once, not twice.
            for earlier in self.waiting:
                if (earlier.cell, earlier.text) == (cell, text):
                    self.withdraw(earlier.id)
        return self._session.append(Queued(kind=kind, text=text, cell=cell, pinned=pinned), sync=True)

    def withdraw(self, id: str) -> bool:
        if id not in self._session.pending:
            return False
        self._session.append(Withdrawn(message=id), sync=True)
        self.reserved.discard(id)
        return True

    def before(self, prompt: Queued) -> tuple[str, ...]:
        """The waiting messages that are older than a prompt."""
        order = list(self._session.pending)
        return tuple(id for id in order[: order.index(prompt.id)] if id not in self.reserved)

    def deliver(self) -> None:
        if waiting := self.waiting:
            self._session.append(Delivered(messages=tuple(message.id for message in waiting)))
