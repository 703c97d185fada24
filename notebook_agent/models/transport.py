"""HTTP for every wire format: bytes go out, decoded events come back. Importing this imports the SDK."""

import asyncio
from contextlib import aclosing
from typing import Any

import httpx2
import openai

from ..runtime.model import ModelError
from . import failures
from .events import ErrorEvent, Events, Feed, NotEvents, decode
from .providers import Endpoint

CONNECT_SECONDS = 10.0
GET_SECONDS = 3.0
LINGER_SECONDS = 0.5
"""How long a finished stream has to close, so that its connection can be used again."""

_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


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
        endpoint, events = self._endpoint, Events(feed)
        try:
            async with asyncio.timeout(stall) as deadline:
                response = await self._client.post(
                    endpoint.at(path),
                    content=body,
                    cast_to=httpx2.Response,
                    options=self._options,
                    stream=True,
                )
                async with aclosing(response):
                    await _pump(response, events, deadline, stall)
        except ErrorEvent as error:
            raise failures.complaint(endpoint, self._model, None, error.args[0], {}) from None
        except NotEvents:
            raise ModelError(
                f"{endpoint.shown} did not answer as a model server does. Check the URL; most end in /v1."
            ) from None
        except openai.APIStatusError as error:
            raise self._refused(error.response) from None
        except TimeoutError:
            if not events.ended:
                raise ModelError(f"{endpoint.shown} sent nothing for {stall:g} s.", "retry") from None
        except (openai.APIConnectionError, httpx2.HTTPError, OSError) as error:
            if not events.ended:
                raise self._broken(error) from None
        self._answered = True
        return events.ended

    async def get(self, path: str) -> Any:
        """The JSON at `path`, or None if the server does not offer it. Raises only if there is no server."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS + 1):
                options = self._options | {"timeout": httpx2.Timeout(GET_SECONDS, connect=CONNECT_SECONDS)}
                response = await self._client.get(
                    self._endpoint.at(path), cast_to=httpx2.Response, options=options
                )
        except (openai.APIError, httpx2.HTTPError, OSError) as error:
            if isinstance(error.__cause__, _NO_CONNECTION):
                raise self._broken(error) from None
            return None
        return decode(response.content)

    def _refused(self, response: httpx2.Response) -> ModelError:
        body = decode(response.content) or response.text
        return failures.complaint(self._endpoint, self._model, response.status_code, body, response.headers)

    def _broken(self, error: BaseException) -> ModelError:
        if isinstance(error, openai.APIConnectionError):
            error = error.__cause__ or error
        if isinstance(error, _NO_CONNECTION):
            return failures.unreachable(self._endpoint, error, answered_before=self._answered)
        cause = failures.describe(error, self._endpoint)
        return ModelError(f"The connection to {self._endpoint.shown} broke: {cause}.", "retry")

    async def close(self) -> None:
        await self._client.close()


async def _pump(response: httpx2.Response, events: Events, deadline: asyncio.Timeout, stall: float) -> None:
    now = asyncio.get_running_loop().time
    moved = now()
    async for chunk in response.aiter_bytes():
        if not events.read(chunk):
            continue  # Keep-alives are not progress.
        if events.ended:
            # llama.cpp offers to keep the connection, then closes it under the next request.
            # A stream that is not read to its end takes its connection out of the pool.
            if response.headers.get("server") == "llama.cpp":
                return
            deadline.reschedule(now() + LINGER_SECONDS)
        elif now() - moved > stall / 100:
            deadline.reschedule((moved := now()) + stall)
    events.close()
