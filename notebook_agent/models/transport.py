"""HTTP for every wire format: bytes go out, decoded events come back. Importing this imports the SDK."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import httpx2
import openai
from pydantic_core import from_json

from ..runtime.model import ModelError
from . import failures
from .providers import Endpoint

CONNECT_SECONDS = 10.0
LINGER_SECONDS = 0.5
"""How long a finished stream has to close, so that its connection can be used again."""

Feed = Callable[[dict[str, Any]], bool]
"""Takes one event, and says whether it was the last."""


class Transport:
    """A pool of connections to one endpoint. Making one loads certificates, so do it off the event loop."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint = endpoint
        self._model = model
        self._answered = False
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=60)
        # A client that is given its transport ignores the proxy variables.
        direct = httpx2.AsyncHTTPTransport(limits=limits) if endpoint.loopback else None
        self._client = openai.AsyncOpenAI(
            api_key="unused",
            base_url=endpoint.url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=httpx2.AsyncClient(transport=direct, limits=limits, follow_redirects=False),
        )
        self._options: openai.RequestOptions = {"headers": self._headers()}

    def _headers(self) -> dict[str, str | openai.Omit]:
        endpoint = self._endpoint
        # The SDK fills its default headers from OPENAI_* variables, whichever host it talks to.
        inherited = () if endpoint.provider.name == "openai" else self._client.default_headers
        ours = ("accept", "content-type", "user-agent", "authorization")
        headers: dict[str, str | openai.Omit] = {n: openai.omit for n in inherited if n.lower() not in ours}
        headers |= {"Accept": "*/*", "Content-Type": "application/json", "User-Agent": "notebook-agent"}
        headers["Authorization"] = f"Bearer {endpoint.key}" if endpoint.key else openai.omit
        if endpoint.wire == "messages":
            headers["anthropic-version"] = "2023-06-01"
            if endpoint.key:
                headers |= {"x-api-key": endpoint.key, "Authorization": openai.omit}
        return headers

    async def stream(self, path: str, body: bytes, feed: Feed, stall: float) -> bool:
        """Post `body` and feed each event. Returns whether the server marked the end of the stream."""
        endpoint, now = self._endpoint, asyncio.get_running_loop().time
        events = _Events(feed)
        try:
            async with asyncio.timeout(stall) as deadline:
                response = await self._client.post(
                    endpoint.at(path),
                    content=body,
                    cast_to=httpx2.Response,
                    options=self._options,
                    stream=True,
                )
                try:
                    moved = now()
                    async for chunk in response.aiter_bytes():
                        if not events.read(chunk):
                            continue  # Keep-alives are not progress.
                        if events.ended:
                            deadline.reschedule(now() + LINGER_SECONDS)
                        elif now() - moved > stall / 100:
                            deadline.reschedule((moved := now()) + stall)
                    events.close()
                finally:
                    await response.aclose()
        except _ErrorEvent as error:
            raise failures.complaint(endpoint, self._model, None, error.args[0], {}) from None
        except _NotEvents:
            raise ModelError(
                f"{endpoint.shown} did not answer as a model server does. Check the URL; most end in /v1."
            ) from None
        except openai.APIStatusError as error:
            answer = error.response
            said = _decode(answer.content) or answer.text
            raise failures.complaint(
                endpoint, self._model, answer.status_code, said, answer.headers
            ) from None
        except TimeoutError:
            if not events.ended:
                raise ModelError(f"{endpoint.shown} sent nothing for {stall:g} s.", "retry") from None
        except (openai.APIConnectionError, httpx2.HTTPError, OSError) as error:
            if not events.ended:
                raise self._broken(error) from None
        self._answered = True
        return events.ended

    def _broken(self, error: BaseException) -> ModelError:
        if isinstance(error, openai.APIConnectionError):
            error = error.__cause__ or error
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return failures.unreachable(self._endpoint, error, answered_before=self._answered)
        cause = failures.describe(error, self._endpoint)
        return ModelError(f"The connection to {self._endpoint.shown} broke: {cause}.", "retry")

    async def ask(self, path: str, body: object = None, *, seconds: float = 5.0) -> Any:
        """The JSON at `path`, or None. What is wrong with a server is left for a real request to report."""
        url = self._endpoint.at(path)
        try:
            async with asyncio.timeout(seconds):
                if body is None:
                    response = await self._client.get(url, cast_to=httpx2.Response, options=self._options)
                else:
                    response = await self._client.post(
                        url, body=body, cast_to=httpx2.Response, options=self._options
                    )
        except (openai.APIError, httpx2.HTTPError, OSError):
            return None
        return _decode(response.content)

    async def close(self) -> None:
        await self._client.close()


class _ErrorEvent(Exception):
    """The stream carried an error in place of a reply."""


class _NotEvents(Exception):
    """The body was neither an event stream nor JSON."""


class _Events:
    """Server-sent events, a network read at a time. The SDK's reader costs several awaits per event."""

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
                    raise _ErrorEvent("part of the stream was not JSON")
            elif line.startswith(b"error:"):
                raise _ErrorEvent(_decode(line[6:]) or line[6:].decode(errors="replace"))
            elif not self._started and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self._other.append(line)
        return progress

    def close(self) -> None:
        """Take a last line that has no line end, or the body of a server that did not stream."""
        if self._tail:
            self.read(b"\n")
        if self._other and not self._started:
            whole = _decode(b"\n".join(self._other))
            if not isinstance(whole, dict):
                raise _NotEvents
            self._dispatch(whole)

    def _take(self, data: bytes) -> bool:
        self._started, self._data = True, b""
        event = _decode(data)
        if isinstance(event, dict):
            return self._dispatch(event)
        if data.strip() == b"[DONE]":
            self.ended = True
        elif isinstance(event, list):
            raise _ErrorEvent(event)
        else:
            self._data = data  # An event may go on in the next line.
        return self.ended

    def _dispatch(self, event: dict[str, Any]) -> bool:
        kind = event.get("type")
        if kind in ("ping", "keepalive"):
            return False
        if kind == "response.failed":
            raise _ErrorEvent((event.get("response") or {}).get("error"))
        if kind == "error" or event.get("error") or event.get("object") == "error":
            raise _ErrorEvent(event)
        try:
            self.ended = self._feed(event)
        except (AttributeError, LookupError, TypeError) as error:
            raise _ErrorEvent(f"an event could not be read ({error!r})") from None
        return True


def _decode(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        pass
    try:  # Slower, but it takes the half characters that some servers split a token into.
        return json.loads(data.decode(errors="replace"))
    except ValueError:
        return None
