"""Agents on a script, and ways to hold one still at a chosen moment."""

import asyncio
import concurrent.futures
import json
import queue
import threading

from notebook_agent import Agent, ScriptedModel, State, tool
from notebook_agent.plugins.compaction import SUMMARISER
from notebook_agent.session.entries import Reply, Result, Transition

PATIENCE = 20


class Scripted(Agent):
    """`effects` lists what the `save` tool did. Unless told otherwise, it has `save` and `lookup`."""

    def __init__(self, script=(), tools=None, **settings):
        self.effects = []
        self.model = script if hasattr(script, "reply") else ScriptedModel(script)
        self._events = queue.SimpleQueue()

        def save(text: str) -> str:
            """Save some text."""
            self.effects.append(text)
            return f"saved {text}"

        tools = [save, lookup] if tools is None else tools
        super().__init__(self.model, tools, **{"approval": "allow", **settings})
        self.use(lambda scope: scope.observe(self._events.put), "watching")

    @property
    def requests(self):
        return self.model.requests

    def sent(self, index=-1):
        return texts(self.requests[index])

    def until(self, kind, test=lambda event: True):
        """Wait for the next such event."""
        while True:
            event = self._events.get(timeout=PATIENCE)
            if isinstance(event, kind) and test(event):
                return event

    def asked(self):
        self.until(Transition, lambda event: event.state is State.WAITING)
        return self.approval

    def hook(self, name, function):
        self.use(lambda scope: getattr(scope, name)(function), f"{name} {id(function)}")


@tool(read_only=True)
def lookup(i: int) -> str:
    """Look up a record."""
    return f"record {i}"


class Gate:
    """Whatever passes through waits until the test opens it."""

    def __init__(self):
        self._reached = threading.Event()
        self._open = concurrent.futures.Future()
        self._open.set_running_or_notify_cancel()

    def reached(self):
        assert self._reached.wait(PATIENCE), "nothing came to the gate"

    def open(self):
        self._open.set_result(None)

    def block(self):
        self._reached.set()
        self._open.result(PATIENCE)

    async def hold(self):
        self._reached.set()
        await asyncio.wrap_future(self._open)

    def then(self, line):
        """A line of a script that comes once the gate is open."""

        async def cue(request):
            await self.hold()
            return line

        return cue

    def tool(self, name="slow", **declared):
        async def slow() -> str:
            await self.hold()
            return f"{name} is done"

        return tool(slow, name=name, **declared)


def texts(request):
    return [message.text for message in request.messages if message.text]


def results(turn):
    return [call.result for step in turn.steps for call in step.calls]


def statuses(turn):
    return [result.status for result in results(turn)]


def is_summary(request):
    return request.messages[-1].text.startswith(SUMMARISER)


def assert_valid(request):
    """As providers demand: each call is followed by its one result, and the model speaks next."""
    expected, seen = [], set()
    for message in request.messages:
        if isinstance(message, Result):
            assert expected and message.call == expected.pop(0)
            continue
        assert not expected
        if isinstance(message, Reply):
            expected = [call.id for call in message.calls]
            assert all(expected) and len({*expected} - seen) == len(expected)
            seen.update(expected)
    assert not expected
    assert not isinstance(request.messages[0], Reply) and not isinstance(request.messages[-1], Reply)


def lines(log):
    return [json.loads(line) for line in log.read_bytes().splitlines()]


def rewrite(log, entries):
    log.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def cut_after(log, kind, count=1):
    """Leave the log as a crash would, just after an entry of this type."""
    entries = lines(log)
    ends = [number for number, entry in enumerate(entries, 1) if entry["type"] == kind]
    rewrite(log, entries[: ends[count - 1]])
