"""A proxy before the local model, which gives every contender the same options and counts its tokens."""

import contextlib
import json
import socket
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from notebook_agent.models.local import Server

from . import limits


class Meter(ThreadingHTTPServer):
    """Serves one task. `requests` has the bodies that reached the model."""

    def __init__(self, model: Server, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.model = model
        # With counts in every event, a reply that its reader breaks off is counted too.
        ours = {"max_tokens": limits.REPLY_TOKENS, "seed": seed, "timings_per_token": True}
        self.options = model.request_options | ours
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[dict[str, Any]] = []
        self.connections: list[socket.socket] = []
        self.timings: dict[int, dict[str, int]] = {}

    def total(self, *counts: str) -> int:
        return sum(timings[name] for timings in self.timings.values() for name in counts)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        # A reply that nobody waits for would take the next task's time.
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    server: Meter

    def do_GET(self) -> None:
        self._relay(None)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if len(self.server.requests) == limits.REQUESTS:
            return self.send_error(400, "No requests are left for this task.")
        body.pop("max_completion_tokens", None)
        self.server.requests.append(body)
        self._relay(json.dumps(body | self.server.options))

    def _relay(self, body: str | None) -> None:
        meter, number = self.server, len(self.server.requests)
        upstream = HTTPConnection(urlsplit(meter.model.base_url).netloc)
        with contextlib.closing(upstream), contextlib.suppress(ConnectionError):
            upstream.request(self.command, self.path, body, {"Authorization": f"Bearer {meter.model.key}"})
            meter.connections.append(upstream.sock)
            response = upstream.getresponse()
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers["Content-Type"])
            self.end_headers()
            for line in response:
                if body and b'"timings":{' in line:
                    meter.timings[number] = json.loads(line.removeprefix(b"data: "))["timings"]
                self.wfile.write(line)

    def log_message(self, *_: object) -> None:
        """Requests are counted, not printed."""
