import asyncio
import functools
import threading

import pytest

from notebook_agent import ModelError, Output, ScriptedModel, call, current_call, tool
from notebook_agent.runtime import pipeline
from notebook_agent.session.entries import Call, Notice, Reply, Result
from tests.support.agents import PATIENCE, Gate, Scripted, assert_valid, lines, lookup, results, statuses


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(pipeline, "GRACE_SECONDS", 0.01)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (call("nothing"), "no tool 'nothing'. The tools are: save, lookup"),
        (call("save"), "text: Field required"),
        (call("save", text="x", more=1), "more: Extra inputs"),
        (Call("a", "save", '{"text": "x'), "Invalid JSON"),
        (Call("a", "save", "[" * 5000), "Invalid JSON"),
        (Call("\ud800", "\ud800", "{}"), "no tool"),
        (Reply(model="m", calls=(call("save", text="x"),), cut_off=True), "output limit"),
    ],
)
def test_a_bad_call_never_runs_and_the_model_is_told_why(line, why, tmp_path):
    with Scripted([line, "sorry"], session=tmp_path / "log") as agent:
        assert statuses(agent.run("go")) == ["invalid"]
    assert why in agent.sent()[-1]
    assert agent.effects == []
    assert_valid(agent.requests[-1])


@pytest.mark.parametrize("line", [call("nothing"), ""])
def test_repairs_are_bounded(line):
    turn = Scripted(lambda request: line).run("go")
    assert (turn.stop_reason, len(turn.steps)) == ("stuck", 4)


def test_missing_and_repeated_call_ids_are_made_unique():
    calls = [Call(id, "lookup", f'{{"i": {i}}}') for i, id in enumerate(["", "a", "a", "call00000"])]
    agent = Scripted([calls, calls, "done"])
    agent.run("go")
    assert agent.sent()[1:] == [f"record {i}" for i in range(4)] * 2
    assert_valid(agent.requests[-1])


def test_adjacent_reads_run_together_and_an_effect_runs_alone():
    together, order = threading.Barrier(2, timeout=PATIENCE), []

    @tool(read_only=True)
    def read(name: str):
        together.wait()
        order.append(name)

    def write():
        order.append("write")

    reads = [[call("read", name=name)] * 2 for name in ("before", "after")]
    Scripted([[*reads[0], call("write"), *reads[1]], "done"], [read, write]).run("go")
    assert order == ["before", "before", "write", "after", "after"]


def test_two_edits_in_one_reply_both_survive():
    text = [""]

    async def append(letter: str):
        before = text[0]
        await asyncio.sleep(0)
        text[0] = before + letter

    Scripted([[call("append", letter="a"), call("append", letter="b")], "done"], [append]).run("go")
    assert text == ["ab"]


def test_results_are_logged_as_they_finish_and_sent_in_call_order():
    gate = Gate()
    agent = Scripted([[call("slow"), call("lookup", i=1)], "done"], [gate.tool(read_only=True), lookup])
    turn = agent.start("go")
    assert agent.until(Result).text == "record 1"
    gate.open()
    turn.wait()
    assert agent.sent() == ["go", "slow is done", "record 1"]


class Streaming(ScriptedModel):
    """Emits its calls, and ends the first reply only when the gate opens."""

    def __init__(self, script, failure=None):
        super().__init__(script)
        self.gate, self._failure = Gate(), failure

    async def reply(self, request, emit):
        reply = await super().reply(request, emit)
        await self.gate.hold()
        if self._failure:
            raise self._failure
        return reply


def test_only_leading_reads_start_while_the_reply_streams():
    first, ran = threading.Event(), []

    @tool(read_only=True)
    async def read(name: str):
        ran.append(name)
        first.set()

    async def write():
        ran.append("write")

    model = Streaming([[call("read", name="leading"), call("write"), call("read", name="later")], "done"])
    turn = Scripted(model, [read, write]).start("go")
    assert first.wait(PATIENCE)
    assert (ran, turn.steps) == (["leading"], [])
    model.gate.open()
    assert statuses(turn.wait()) == ["ok"] * 3
    assert ran == ["leading", "write", "later"]


def test_an_early_read_is_dropped_when_the_reply_fails():
    gate, model = Gate(), Streaming([call("slow")], ModelError("Cut."))
    turn = Scripted(model, [gate.tool(read_only=True)]).start("go")
    gate.reached()
    model.gate.open()
    assert turn.wait().stop_reason == "error"
    assert not {entry.type for entry in turn.log.entries} & {"intent", "result"}


def test_a_read_that_needs_approval_does_not_start_early():
    ran = []

    @tool(read_only=True, asks=lambda arguments: True)
    async def secret():
        ran.append("secret")

    model = Streaming([call("secret"), "done"])
    agent = Scripted(model, [secret], approval="ask")
    turn = agent.start("go")
    model.gate.open()
    agent.asked()
    agent.deny()
    assert (statuses(turn.wait()), ran) == (["denied"], [])


def test_the_intent_is_synced_before_the_effect(tmp_path, monkeypatch):
    log, synced = tmp_path / "log", []
    monkeypatch.setattr("os.fsync", lambda descriptor: synced.append(log.read_bytes()))

    def write() -> str:
        return f"{lines(log)[-1]['type']} {synced[-1] == log.read_bytes()}"

    with Scripted([call("write"), "done"], [write], session=log) as agent:
        assert results(agent.run("go"))[0].text == "intent True"


@pytest.mark.parametrize("error", [ValueError("bad"), SystemExit(3), StopIteration()])
@pytest.mark.parametrize("read_only", [False, True])
def test_what_a_tool_raises_is_its_result(error, read_only):
    @tool(read_only=read_only)
    def fail():
        raise error

    agent = Scripted([call("fail"), "done"], [fail])
    assert statuses(agent.run("go")) == ["error"]
    assert type(error).__name__ in agent.sent()[-1]


def test_an_async_tool_behind_a_plain_decorator_is_awaited():
    async def hidden() -> str:
        return f"attempt {current_call().attempt}"

    wrapper = functools.wraps(hidden)(lambda: hidden())
    assert results(Scripted([call("hidden"), "done"], [wrapper]).run("go"))[0].text == "attempt 1"


def test_cancel_stops_the_running_call_and_gives_the_rest_a_result():
    gate = Gate()
    agent = Scripted([[call("slow"), call("slow")], "done"], [gate.tool()])
    turn = agent.start("go")
    gate.reached()
    agent.cancel()
    assert [r.text.split()[0] for r in results(turn.wait())] == ["Stopped", "Not"]
    assert agent.run("again").answer == "done"
    assert_valid(agent.requests[-1])


def test_a_sync_tool_on_a_worker_can_see_that_it_was_cancelled():
    gate = Gate()

    def poll() -> str:
        gate.open()
        gate.block()
        return f"cancelled: {current_call().cancelled.wait(PATIENCE)}"

    agent = Scripted([call("poll")], [poll])
    turn = agent.start("go")
    gate.reached()
    agent.cancel()
    assert results(turn.wait())[0].text == "cancelled: True"


def test_no_effect_starts_until_a_call_that_would_not_stop_has_ended(impatient):
    gate, order = Gate(), []

    def stubborn():
        gate.block()
        order.append("stubborn")

    def write():
        order.append("write")

    agent = Scripted([call("stubborn"), call("write"), "done"], [stubborn, write])
    first = agent.start("go")
    gate.reached()
    agent.cancel()
    assert statuses(first.wait()) == ["unknown"]
    second = agent.start("again")
    agent.until(Notice, lambda notice: "has not stopped" in notice.text)
    gate.open()
    second.wait()
    assert order == ["stubborn", "write"]


def test_nothing_runs_after_a_cancel_that_the_model_swallowed():
    gate = Gate()

    async def deaf(request):
        try:
            await gate.hold()
        except asyncio.CancelledError:
            return call("save", text="x")

    agent = Scripted([deaf, "done"])
    turn = agent.start("go")
    gate.reached()
    agent.cancel()
    assert (turn.wait().stop_reason, statuses(turn), agent.effects) == ("cancelled", ["cancelled"], [])


def test_a_hook_that_cancels_keeps_the_call_from_starting():
    agent = Scripted([call("save", text="x")])
    agent.hook("before_tool", lambda call: agent.cancel())
    assert (agent.run("go").stop_reason, agent.effects) == ("cancelled", [])


@pytest.mark.parametrize("read_only", [False, True])
def test_a_call_that_times_out_is_an_error_and_the_turn_goes_on(read_only):
    agent = Scripted([call("slow"), "done"], [Gate().tool(read_only=read_only)], tool_timeout=0.01)
    assert agent.run("go").answer == "done"
    assert agent.sent()[-1] == "Timed out after 0.01 s."


def test_a_timeout_interrupts_a_sync_tool_on_the_main_thread():
    @tool(timeout=0.05)
    def sleepy():
        current_call().progress("so far")
        threading.Event().wait(PATIENCE)

    agent = Scripted([call("sleepy"), "done"], [sleepy])
    assert statuses(agent.run("go")) == ["error"]
    assert agent.sent()[-1] == "so far\nTimed out after 0.05 s."


def test_long_output_keeps_its_head_and_tail_and_is_spilled_whole(tmp_path):
    whole = "first\n" + "行\n" * 50_000 + "last"

    def dump():
        return Output(whole, displays=(("image/png", b"picture"),))

    with Scripted([call("dump"), "done"], [dump], session=tmp_path / "a.jsonl", context_window=8000) as agent:
        [result] = results(agent.run("go"))
    [spilled] = (tmp_path / "a.d").glob("*.txt")
    assert result.text.startswith("first") and result.text.endswith("last")
    assert len(result.text.encode()) < 2200 and f"a.d/{spilled.name}" in result.text
    assert spilled.read_text("utf-8") == whole
    assert agent.requests[-1].load(result.blobs[0]) == b"picture"


def test_what_a_tool_tells_the_model_comes_after_the_results():
    async def plan() -> str:
        current_call().turn.tell("plan", "Step 1 is done.")
        return "noted"

    agent = Scripted([[call("plan"), call("lookup", i=1)], "done"], [plan, lookup])
    agent.run("go")
    assert agent.sent() == ["go", "noted", "record 1", "Step 1 is done."]
