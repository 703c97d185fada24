"""Any mix of messages, stops, crashes and branches keeps the requests true to the log."""

import asyncio
import contextlib
import itertools
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from notebook_agent import Agent, AgentError, ModelError, ScriptedModel, call, current_call, tool
from notebook_agent.plugins.retry import retrying
from notebook_agent.runtime import background
from notebook_agent.runtime.turn import Brief
from tests.support import oracle
from tests.support.agents import assert_valid, is_summary, lines

LINES = st.sampled_from(
    [
        [call("write")],
        [call("read"), call("read"), call("write"), call("read")],
        [call("nothing"), call("write"), call("write")],
        "An answer. " * 60,
        "BLOCKED: no.",
        "",
        ModelError("Busy.", "retry"),
        ModelError("Too long.", "overflow"),
        ModelError("Down."),
    ]
)
MOVES = st.sampled_from(["send", "steer", "note", "cancel", "progress", "resume", "withdraw"])


class Machine(RuleBasedStateMachine):
    """All happens on the agent's thread, one turn of its event loop at a time, so a run can be repeated."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.log = Path(self.folder.name) / "log"
        self.numbers = itertools.count()
        self.accepted, self.requests, self.writes, self.held = [], [], [], []
        self.line, self.flushing = "An answer.", False
        self.open()

    def open(self):
        async def read():
            await self.hold()
            return "row\n" * 100

        async def write():
            self.writes.append(current_call().key)
            await self.hold()

        tools = [tool(read, read_only=True), write]
        self.agent = Agent(ScriptedModel(self.reply), tools, session=self.log, context_window=1000)
        self.agent.use(retrying(first_wait=0))

    async def hold(self):
        if not self.flushing:
            self.held.append(asyncio.Future())
            await self.held[-1]

    async def reply(self, request):
        self.requests.append((request, lines(self.log)))
        await self.hold()
        return "A summary." if is_summary(request) else self.line

    def do(self, *moves, ticks=40):
        async def play():
            for move in moves:
                move()
                for _ in range(ticks):
                    await asyncio.sleep(0)
            for _ in range(40):
                await asyncio.sleep(0)

        background.submit(play()).result()

    def text(self):
        self.accepted.append(f"message {next(self.numbers)}")
        return self.accepted[-1]

    def send(self):
        self.agent.start(self.text())

    def steer(self):
        self.agent.steer(self.text())

    def note(self):
        self.agent.inject(self.text(), pinned=len(self.accepted) % 2 == 0)

    def cancel(self):
        self.agent.cancel()

    def withdraw(self):
        for message in list(self.agent.session.pending.values())[-1:]:
            assert self.agent.withdraw(message)

    def resume(self):
        with contextlib.suppress(AgentError):
            self.agent.submit("", self.agent.resumption(Brief()))

    def progress(self):
        self.held = [future for future in self.held if not future.done()]
        if self.held:
            self.held.pop().set_result(None)
        else:
            self.agent.approve()

    @rule(move=MOVES)
    def act(self, move):
        self.do(getattr(self, move))

    @rule(moves=st.lists(MOVES, min_size=2, max_size=4), ticks=st.integers(0, 4))
    def race(self, moves, ticks):
        self.do(*(getattr(self, move) for move in moves), ticks=ticks)

    @rule(line=LINES, times=st.integers(1, 8))
    def work(self, line, times):
        self.line = line
        self.do(*[self.send] * (not self.agent.turn), *[self.progress] * times)

    @precondition(lambda self: self.agent.session.turns)
    @rule(choice=st.integers(0, 99), step=st.integers(0, 3))
    def branch(self, choice, step):
        turns = list(self.agent.session.turns)
        with contextlib.suppress(AgentError):
            self.agent.branch(turns[choice % len(turns)] + f":{step}" * bool(step))

    @rule(torn=st.booleans(), resume=st.booleans())
    def crash(self, torn, resume):
        left = self.log.read_bytes()
        self.agent.close()
        self.log.write_bytes(left + b'{"type":"res' * (torn and left.endswith(b"\n")))
        self.open()
        self.do(*[self.resume] * resume)

    @invariant()
    def each_request_is_what_the_log_implies(self):
        while self.requests:
            request, entries = self.requests.pop()
            assert_valid(request)
            if not is_summary(request):
                assert oracle.as_sent(request.messages) == oracle.conversation(entries)

    @invariant()
    def no_effect_is_repeated(self):
        assert len(set(self.writes)) == len(self.writes)

    def teardown(self):
        self.line, self.flushing = "An answer.", True
        self.do(self.cancel, self.send)
        self.agent.close()
        entries = lines(self.log)
        self.folder.cleanup()
        texts = {entry["id"]: entry["text"] for entry in entries if entry["type"] == "queued"}
        withdrawn = {entry["message"] for entry in entries if entry["type"] == "withdrawn"}
        claimed = {id for entry in entries for id in oracle.claims(entry)}
        assert list(texts.values()) == self.accepted
        assert claimed ^ withdrawn == texts.keys()
        assert "hook or the loop failed" not in str(entries)
        for end in (n for n, entry in enumerate(entries, 1) if "stop_reason" in entry):
            path = oracle.branch(entries[:end])
            once = [id for entry in path for id in oracle.claims(entry)]
            once += [entry["call"] for entry in path if entry["type"] == "result"]
            assert set(Counter(once).values()) == {1}


def test_requests_follow_the_log_and_each_message_arrives_once(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    options = settings(
        max_examples=60,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(Machine), settings=options)
