"""Server-sent events, and what servers send in their place."""

import json
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

Feed = Callable[[dict[str, Any]], bool]
"""Takes one event, and says whether it was the last."""


class ErrorEvent(Exception):
    """The stream carried an error in place of a reply."""


class NotEvents(Exception):
    """The body was neither an event stream nor JSON."""


class Events:
    """Takes a whole network read at a time. The SDK's reader costs several awaits for each event."""

    def __init__(self, feed: Feed) -> None:
        self.ended = False
        self._feed = feed
        self._started = False
        self._tail = b""
        self._data = b""
        self._other: list[bytes] = []

    def read(self, chunk: bytes) -> bool:
        """Returns whether the chunk held an event."""
        *lines, self._tail = (self._tail + chunk).split(b"\n")
        progress = False
        for line in lines:
            if self.ended:
                break
            if line.startswith(b"data:"):
                progress |= self._take(self._data + line[5:])
            elif not line or line == b"\r":
                if self._data.strip():
                    raise ErrorEvent("part of the stream was not JSON")
            elif line.startswith(b"error:"):
                raise ErrorEvent(decode(line[6:]) or line[6:].decode(errors="replace"))
            elif not self._started and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self._other.append(line)
        return progress

    def close(self) -> None:
        """Take a last line that has no line end, or the body of a server that did not stream."""
        if self._tail:
            self.read(b"\n")
        if self._other and not self._started:
            whole = decode(b"\n".join(self._other))
            if not isinstance(whole, dict):
                raise NotEvents
            self._dispatch(whole)

    def _take(self, data: bytes) -> bool:
        self._started, self._data = True, b""
        event = decode(data)
        if isinstance(event, dict):
            return self._dispatch(event)
        if data.strip() == b"[DONE]":
            self.ended = True
        elif isinstance(event, list):
            raise ErrorEvent(event)
        else:
            self._data = data  # An event may go on in the next line.
        return self.ended

    def _dispatch(self, event: dict[str, Any]) -> bool:
        kind = event.get("type")
        if kind in ("ping", "keepalive"):
            return False
        if kind == "response.failed":
            raise ErrorEvent((event.get("response") or {}).get("error"))
        if kind == "error" or event.get("error") or event.get("object") == "error":
            raise ErrorEvent(event)
        try:
            self.ended = self._feed(event)
        except (AttributeError, LookupError, TypeError) as error:
            raise ErrorEvent(f"an event could not be read ({error!r})") from None
        return True


def decode(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        pass
    try:  # Slower, but it takes the half characters that some servers split a token into.
        return json.loads(data.decode(errors="replace"))
    except ValueError:
        return None
