"""The Model in front of the embedded server."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from ..errors import AgentError
from ..runtime.model import Delta, Emit, ModelError
from . import local
from .encoding import Encoder
from .fenced import FencedChat
from .local.dialect import Dialect
from .local.source import locate
from .providers import Endpoint, Provider
from .wire import WireModel

_PROVIDER = Provider("local", self_hosted=True, images=False)
_QUIET_SECONDS = 0.25
"""A running server is found sooner than this, and then there is no wait to explain."""


class LocalModel(WireModel):
    """The server is shared within the process, so closing this model leaves it running."""

    def __init__(
        self, source: str = "", *, context_window: int | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        found = locate(source)
        label = PurePath(found.name).name.removesuffix(".gguf")
        super().__init__(f"local:{label}", _PROVIDER, label, context_window=context_window, options=options)
        self._source = source
        self._asked_window = context_window
        self.coached = False
        with suppress(AgentError):  # A missing file is reported at the first request.
            self.coached = Dialect.of(found.path).coached
        self._endpoint: Endpoint | None = None

    async def _locate(self, emit: Emit) -> tuple[Endpoint, Mapping[str, Any]]:
        # Asked before every request, which brings back a server that has died.
        serving = asyncio.wrap_future(self._serve())
        try:
            await asyncio.wait([serving], timeout=_QUIET_SECONDS if self._endpoint else 0)
            if not (self._endpoint and serving.done()):
                emit(Delta("status", f"Starting {self.name}"))
            server = await serving
        except (AgentError, OSError) as error:
            raise ModelError(str(error)) from None
        finally:
            serving.cancel()
        self._given_window = min(server.context_window, self._asked_window or server.context_window)
        self.coached = server.dialect.coached
        self._endpoint = Endpoint(_PROVIDER, server.base_url, "chat", server.key)
        return self._endpoint, server.request_options

    def _format(self, endpoint: Endpoint) -> type[Encoder]:
        return FencedChat if self.coached else super()._format(endpoint)

    def _serve(self) -> Future[local.Server]:
        """On a daemon thread: Python would wait at exit for an executor's, and a load can take a minute."""
        future: Future[local.Server] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(local.serve(self._source, self._asked_window))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, name="notebook-agent-serve", daemon=True).start()
        return future
