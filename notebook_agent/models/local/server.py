"""One server per model: this process's own, or the one that its parent shares."""

import atexit
import json
import os
import secrets
import threading
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from ...errors import SettingError
from .dialect import Dialect
from .extra import require
from .process import Process
from .source import locate

DEFAULT_WINDOW = 8192
_PORT, _KEY = "NOTEBOOK_AGENT_LOCAL_PORT", "NOTEBOOK_AGENT_LOCAL_KEY"


class Server:
    """A Chat Completions server on loopback. Add `request_options` to the body of each request."""

    def __init__(self, port: int, key: str, window: int, dialect: Dialect, process: Process | None) -> None:
        self.base_url = f"http://127.0.0.1:{port}/v1"
        self.key = key
        self.context_window = window
        self.request_options: dict[str, Any] = dialect.request_options(window)
        self.dialect = dialect
        self._port = port
        self._process = process

    def environment(self) -> dict[str, str]:
        """Variables that make `serve()` of the same model in a child process use this server."""
        return {_PORT: str(self._port), _KEY: self.key}

    def close(self) -> None:
        """End the server, unless it belongs to another process. The next `serve()` starts a new one."""
        if self._process:
            self._process.close()


_lock = threading.Lock()
# With each, the window that was asked for: a model that was trained on less gives less.
_own: dict[Path, tuple[Server, Process, int]] = {}


def serve(name: str = "", context_window: int | None = None) -> Server:
    """Return the model's server, starting it if need be. Never downloads.

    This is cheap while the server runs, so call it before each request. A running server is
    replaced only to get a larger window.
    """
    if context_window is not None and not 256 <= context_window < 2**31:
        raise SettingError(
            f"A local model cannot have a context_window of {context_window}. "
            f"Set at least 256 tokens, or leave it unset for {DEFAULT_WINDOW}."
        )
    source = locate(name)
    with _lock:
        if source.path in _own:
            server, process, asked = _own[source.path]
            if process.running and asked >= (context_window or 0):
                return server
            process.close()
        if shared := _shared(source.path, context_window or 0):
            return shared
        require("xllamacpp")
        if not source.path.is_file():
            raise source.missing()
        return _start(source.path, context_window or DEFAULT_WINDOW)


def _shared(path: Path, least_window: int) -> Server | None:
    port, key = os.environ.get(_PORT, ""), os.environ.get(_KEY, "")
    if not port.isdecimal() or not key:
        return None
    window = _window(int(port), key, path)
    if window is None or window < least_window:
        return None
    return Server(int(port), key, window, Dialect.of(path), process=None)


def _start(path: Path, asked: int) -> Server:
    dialect, key = Dialect.of(path), secrets.token_urlsafe(32)
    process = Process(path, dialect.template, asked, key)
    atexit.register(process.close)
    window = _window(process.port, key, path)
    if window is None:
        process.close()
        raise SettingError(
            f"The local server started but does not answer at 127.0.0.1:{process.port}. "
            "Allow connections to 127.0.0.1 in your firewall, and try again."
        )
    server = Server(process.port, key, window, dialect, process)
    _own[path] = server, process, asked
    return server


def _window(port: int, key: str, path: Path) -> int | None:
    """The window of the server at this port, if it answers, takes the key and runs this file."""
    try:
        # Unlike urllib, http.client ignores proxy settings.
        with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
            connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
            props = json.load(connection.getresponse())
        return (
            int(props["default_generation_settings"]["n_ctx"]) if props["model_path"] == str(path) else None
        )
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return None
