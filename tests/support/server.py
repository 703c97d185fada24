"""A scripted Chat Completions server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def python(code):
    return tool("python", code=code)


def tool(name, /, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


class Pause:
    """Stands in a reply, which streams no further until the test lets it."""

    def __init__(self):
        self.reached = threading.Event()
        self.go = threading.Event()

    def wait(self):
        assert self.reached.wait(30), "the request never came"


class Reasoning(str):
    pass


class Server:
    """`say` adds replies: text, a call, a list of those and Pauses, or a (status, body) error."""

    def __init__(self):
        self.script = []
        self.requests = []
        self._pauses = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.model = f"scripted@{self.url}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        for pause in self._pauses:
            pause.go.set()
        self._http.shutdown()
        self._http.server_close()

    def say(self, *replies):
        self.script += replies

    def pause(self):
        self._pauses.append(Pause())
        return self._pauses[-1]

    def sent(self, index=-1, role=None):
        """The text of one request's messages."""
        messages = self.requests[index]["messages"]
        return "\n".join(str(m["content"]) for m in messages if role in (None, m["role"]))

    def _handler(server):
        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_GET(self):
                self.send_error(404)

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if not self.path.endswith("/chat/completions"):
                    return self.send_error(404)
                server.requests.append(body)
                spent = (400, {"error": {"message": "The script has run out."}})
                reply = server.script.pop(0) if server.script else spent
                failed = isinstance(reply, tuple)
                self.send_response(reply[0] if failed else 200)
                self.send_header("Content-Type", "application/json" if failed else "text/event-stream")
                self.end_headers()
                try:
                    if failed:
                        self.wfile.write(json.dumps(reply[1]).encode())
                    else:
                        self.stream(reply if isinstance(reply, list) else [reply])
                except ConnectionError:
                    pass

            def stream(self, parts):
                calls = 0
                for part in parts:
                    if isinstance(part, Pause):
                        part.reached.set()
                        part.go.wait(120)
                    elif isinstance(part, str):
                        self.chunk({"reasoning_content" if isinstance(part, Reasoning) else "content": part})
                    else:
                        id = f"c{len(server.requests)}_{calls}"
                        self.chunk({"tool_calls": [{"index": calls, "id": id, "function": part}]})
                        calls += 1
                self.chunk({}, "tool_calls" if calls else "stop")
                self.wfile.write(b"data: [DONE]\n\n")

            def chunk(self, delta, finish=None):
                data = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
                self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

        return Handler
