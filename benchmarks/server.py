"""A Chat Completions server on loopback that follows a script, and clocks its client at each request."""

import json
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from notebook_agent.plugins.compaction import SUMMARISER

from .contenders.task import ANSWER
from .measure import check, cpu_seconds

Json = dict[str, Any]
Reply = Sequence[Json | float]
"""The deltas of one reply, with any pauses between them in seconds."""


def say(text: str) -> list[Json]:
    return [{"content": text}]


def call(name: str, id: int, index: int = 0, /, **arguments: object) -> list[Json]:
    """A call as providers stream it: the name, then the arguments."""
    opening = {"id": f"call_{id}", "type": "function", "function": {"name": name, "arguments": ""}}
    rest = {"function": {"arguments": json.dumps(arguments)}}
    return [{"tool_calls": [{"index": index, **part}]} for part in (opening, rest)]


@dataclass(frozen=True, slots=True)
class Arrival:
    """`cpu` is the client's clock. `extends` is whether the request only adds to the one before."""

    wall: float
    cpu: float
    size: int
    extends: bool


class Server(ThreadingHTTPServer):
    """Set `client` to the process to clock. Requests for a summary are answered outside the script."""

    def __init__(self, script: Iterable[Reply], window: int = 10**8) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.window = window
        self.client = 0
        self.arrivals: list[Arrival] = []
        self.summaries = 0
        self.last = b""
        self._script = list(script)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def cpu(self) -> float:
        """The client's CPU seconds from the first request to the last."""
        return self.arrivals[-1].cpu - self.arrivals[0].cpu

    def check_finished(self) -> None:
        check(len(self.arrivals) == len(self._script), f"{len(self._script)} requests came")

    def check_received(self, texts: Iterable[str]) -> None:
        """The last request must hold these, in order."""
        at = 0
        for text in texts:
            at = self.last.find(json.dumps(text.strip())[1:-1].encode(), at)
            check(at >= 0, f"the model was sent {text[:30]!r}")

    def answer(self, body: bytes) -> Reply:
        wall, cpu = time.perf_counter(), cpu_seconds(self.client)
        if SUMMARISER.encode() in body[-1000:]:
            self.summaries += 1
            return say("I fetched many records. " * 50)
        reply = self._script[len(self.arrivals)]
        self.arrivals.append(Arrival(wall, cpu, len(body), _extends(body, self.last)))
        self.last = body
        if reply == say(ANSWER) and b'"final_answer"' in body:  # smolagents ends with a call.
            return call("final_answer", -1, answer=ANSWER)
        return reply


def _extends(body: bytes, before: bytes) -> bool:
    if body.startswith(before.removesuffix(b"]}")):
        return True
    new, old = json.loads(body), json.loads(before)
    return bool(new | {"messages": new["messages"][: len(old["messages"])]} == old)


def _event(choices: list[Json], **fields: object) -> bytes:
    chunk = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "bench", "choices": choices}
    return b"data: %s\n\n" % json.dumps(chunk | fields).encode()


def _delta(delta: Json, finish: str | None = None) -> bytes:
    return _event([{"index": 0, "delta": delta, "finish_reason": finish}])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: Server

    def do_GET(self) -> None:
        self._begin("application/json")
        self._end([json.dumps({"data": [{"id": "bench", "context_length": self.server.window}]}).encode()])

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = self.server.answer(body)
        self._begin("text/event-stream")
        events, finish = [_delta({"role": "assistant"})], "stop"
        for part in reply:
            if isinstance(part, dict):
                events.append(_delta(part))
                finish = "tool_calls" if "tool_calls" in part else finish
            else:
                self._send(events)
                self.wfile.flush()
                events = []
                time.sleep(part)
        prompt, output = len(body) // 4, len(reply)
        usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
        self._end([*events, _delta({}, finish), _event([], usage=usage), b"data: [DONE]\n\n"])

    def _begin(self, kind: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def _send(self, events: list[bytes]) -> None:
        """Each event is an HTTP chunk of its own, as a provider's is."""
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(event), event) for event in events))

    def _end(self, events: list[bytes]) -> None:
        self._send([*events, b""])

    def log_message(self, *_: object) -> None:
        """Requests are not printed."""
