import asyncio
import logging
import socket
import threading

import pytest
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from starlette.responses import Response

from notebook_agent import call
from notebook_agent.plugins.mcp import mcp_servers

PNG = b"\x89PNG\r\n\x1a\n" + bytes(2_000_000)


class Site:
    """A server built on the SDK, on a loopback port that stays its own while it is down."""

    def __init__(self):
        self.calls, self.began, self.stopped = [], threading.Event(), threading.Event()
        self.reserved = self._bound(0)
        self.port = self.reserved.getsockname()[1]

    def entry(self, token="letmein-1234"):
        return {"url": f"http://127.0.0.1:{self.port}/mcp", "headers": {"Authorization": f"Bearer {token}"}}

    def up(self):
        inner = self._tools().streamable_http_app()

        async def app(scope, receive, send):
            allowed = (
                scope["type"] != "http" or (b"authorization", b"Bearer letmein-1234") in scope["headers"]
            )
            await (inner if allowed else Response(status_code=401))(scope, receive, send)

        (listener := self._bound(self.port)).listen()
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1))
        self.thread = threading.Thread(target=self.server.run, args=[[listener]])
        self.thread.start()

    def down(self):
        self.server.should_exit = True
        self.thread.join()

    def _bound(self, port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def _tools(self):
        server = MCPServer("site")

        @server.tool()
        def add(a: int, b: int) -> int:
            """Add two numbers."""
            self.calls.append("add")
            return a + b

        @server.tool()
        def plot() -> Image:
            return Image(data=PNG, format="png")

        @server.tool()
        def fail() -> str:
            raise ValueError

        @server.tool()
        async def hang() -> None:
            self.calls.append("hang")
            self.began.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.stopped.set()

        return server


@pytest.fixture
def site(monkeypatch):
    # The SDK's server configures the root logger.
    monkeypatch.setattr(logging, "basicConfig", lambda **options: None)
    (running := Site()).up()
    yield running
    running.down()
    running.reserved.close()


@pytest.fixture
def rig(site, make_rig, monkeypatch):
    monkeypatch.setenv("SITE_PASS", "letmein-1234")
    return make_rig(mcp_servers({"web": site.entry("${SITE_PASS}")}))


ADD = call("mcp__web__add", a=2, b=3)


def test_text_pictures_and_errors_come_back(rig):
    added, plotted, failed = rig.run(ADD, call("mcp__web__plot"), call("mcp__web__fail"))
    assert added.text == "5" and failed.status == "error"
    [picture] = plotted.blobs
    assert picture.mime == "image/png" and rig.model.requests[-1].load(picture) == PNG
    assert rig.model.requests[0].tools[0].description == "Add two numbers."


def test_a_refused_token_is_reported_by_its_status(site, make_rig):
    rig = make_rig(mcp_servers({"web": site.entry("wrong-token")}))
    rig.run()
    assert rig.tools == [] and "HTTP 401 Unauthorized" in rig.notices[0]


def test_stop_reaches_the_server(rig, site):
    turn = rig.start(call("mcp__web__hang"))
    assert site.began.wait(10)
    turn.cancel()
    assert turn.wait().stop_reason == "cancelled" and site.stopped.wait(10)
    assert rig.run(ADD)[0].text == "5"


def test_across_a_restart_each_call_is_sent_at_most_once(rig, site):
    turn = rig.start(call("mcp__web__hang"))
    assert site.began.wait(10)
    site.down()
    turn.wait()
    assert rig.results[0].status == "error" and "may have acted" in rig.results[0].text
    assert rig.run(ADD)[0].text.startswith("The call was not sent. The MCP server web is not available")
    site.up()
    assert rig.run(ADD)[0].text == "5"
    assert site.calls == ["hang", "add"] and len({repr(one.tools) for one in rig.model.requests}) == 1
