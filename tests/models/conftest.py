import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from notebook_agent.models import resolve
from notebook_agent.models.providers import PROVIDERS
from tests.models.stage import KEY, Stage, Talk


@pytest.fixture
def nowhere() -> Iterator[str]:
    """A URL that refuses connections: its port is held, and nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch: pytest.MonkeyPatch, nowhere: str) -> None:
    monkeypatch.delenv("NOTEBOOK_AGENT_API_KEY", raising=False)
    for provider in PROVIDERS.values():
        monkeypatch.delenv(provider.key_variable, raising=False)
        monkeypatch.setenv(provider.url_variable, nowhere)


@pytest.fixture
def stage(monkeypatch: pytest.MonkeyPatch, no_real_provider: None) -> Iterator[Stage]:
    """Stands in for every provider."""
    with Stage() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        for provider in PROVIDERS.values():
            monkeypatch.setenv(provider.url_variable, server.root if provider.url_suffix else server.url)
            monkeypatch.setenv(provider.key_variable, f"{KEY}-{provider.name}")
        yield server
        server.over.set()
        server.shutdown()
        thread.join()


@pytest.fixture
def talk() -> Iterator[Callable[..., Talk]]:
    """`talk(spec, window, **options)`."""
    talks: list[Talk] = []
    with asyncio.Runner() as runner:

        def start(spec: str = "openai:m", window: int | None = None, **options: Any) -> Talk:
            talks.append(Talk(resolve(spec, context_window=window, options=options), runner))
            return talks[-1]

        yield start
        for started in talks:
            runner.run(started.model.close())
