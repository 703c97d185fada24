"""A Turn as text that streams, for a terminal."""

import sys

from ..runtime.approval import visible
from ..runtime.events import Event
from ..runtime.model import Delta
from ..runtime.redact import redact
from ..runtime.results import head_and_tail
from ..session.entries import Compacted, Notice, Reply, Result
from . import phrases


class Printer:
    """An observer. It holds back the word that is still arriving, which could be half of a key."""

    def __init__(self) -> None:
        self._out = sys.stdout
        self._held = ""
        self._streamed = False

    def __call__(self, event: Event) -> None:
        match event:
            case Delta(kind="text"):
                self._streamed = True
                words, space, self._held = (self._held + event.text).rpartition(" ")
                self._write(words + space)
            case Delta(kind="status"):
                self._write(f"[{event.text}]\n")
            case Reply():
                text = self._held if self._streamed else event.text
                self._write(text + "\n" * bool(event.text))
                self._held, self._streamed = "", False
                for call in event.calls:
                    self._write(f"→ {call.name} {head_and_tail(call.arguments, 300)}\n")
            case Result():
                lines = [*head_and_tail(event.text, 1000).splitlines(), *event.changes]
                self._write("".join(f"  {line}\n" for line in lines))
            case Notice() | Compacted():
                self._held = ""
                self._write(f"[{phrases.aside(event)}]\n")

    def _write(self, text: str) -> None:
        self._out.write(visible(redact(text)))
        self._out.flush()
