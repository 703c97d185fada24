import itertools

import pytest

from notebook_agent import Decision, call, tool
from notebook_agent.runtime.turn import Brief
from tests.support.agents import Gate, Scripted, cut_after, lines, results, rewrite, statuses

PYTHON, SEND, FETCH = call("python", code="x = 1"), call("send"), call("fetch")
ADDRESSES = itertools.count(0x7F00)


class World:
    """A notebook's surroundings. Each `agent` is a new kernel on the same log."""

    def __init__(self, log):
        self.log, self.ran, self.data = log, [], "old"

    def agent(self, script=(), **settings):
        @tool(in_kernel=True)
        def python(code: str):
            self.ran.append(code)

        def send():
            self.ran.append("send")

        @tool(read_only=True)
        def fetch():
            return f"{self.data} <object at {hex(next(ADDRESSES))}>"

        self.ran = []
        return Scripted(script, [python, send, fetch], session=self.log, **settings)

    def record(self, *script, **settings):
        with self.agent(script, **settings) as agent:
            agent.run("go")

    def replay(self, *script, approval="ask", **brief):
        with self.agent(script, approval=approval) as agent:
            records = tuple(reversed(agent.session.turns.values()))
            self.last = agent
            return agent.submit("", Brief(records=records, **brief)).wait()


@pytest.fixture
def world(tmp_path):
    return World(tmp_path / "log")


def test_a_replay_rebuilds_variables_and_makes_no_request_no_effect_and_no_history(world):
    world.record([PYTHON, SEND], FETCH, "done")
    before = world.log.read_bytes()
    turn = world.replay()
    assert (turn.answer, turn.usage.total, world.ran) == ("done", 0, ["x = 1"])
    assert turn.replayed and world.log.read_bytes() == before
    assert results(turn)[1].changes[0].startswith("not rechecked: this ran on 20")


def test_nothing_runs_twice_where_the_variables_still_stand(world):
    world.record(PYTHON, "done")
    assert (world.replay(rebuild=False).answer, world.ran) == ("done", [])


def test_a_result_that_differs_goes_on_live_on_a_new_branch_without_repeating_effects(world):
    world.record([FETCH, SEND], "stale")
    world.data = "new"
    turn = world.replay("fresh", approval="allow")
    assert (turn.answer, turn.replayed, world.ran) == ("fresh", None, [])
    assert world.last.sent()[1].startswith("new")
    assert [log.answer for log in world.last.session.turns.values()] == ["stale", "fresh"]


def test_a_stale_answer_is_not_shown_when_no_model_answers(world):
    world.record(FETCH, "stale")
    world.data = "new"
    assert world.replay().stop_reason == "error"


def test_changing_the_data_back_finds_the_older_record(world):
    world.record([FETCH, FETCH], "first")
    world.data = "new"
    world.replay("second")
    world.data = "old"
    assert world.replay().answer == "first"
    assert world.last.session.last_turn.answer == "first"


def test_a_replay_that_stays_leaves_the_head(world):
    world.record("done")
    with world.agent() as agent:
        agent.branch(None)
    assert world.replay(stay=True).answer == "done"
    assert world.last.session.branch() == []


def test_an_interrupted_turn_is_rebuilt_and_then_goes_on_in_place(world):
    world.record(PYTHON, SEND, "never logged")
    cut_after(world.log, "intent", 2)
    turn = world.replay("done")
    assert (turn.answer, statuses(turn), world.ran) == ("done", ["ok", "unknown"], ["x = 1"])
    assert len(world.last.session.turns) == 1


def test_a_denied_call_is_not_run_by_a_replay(world):
    world.record(PYTHON, "done", approval=lambda approval: False)
    assert (world.replay(approval="allow").answer, world.ran) == ("done", [])


def test_a_call_approved_only_once_asks_again(world):
    world.record(PYTHON, "done", approval=lambda approval: Decision(True, extent="once"))
    assert (world.replay().stop_reason, world.ran) == ("blocked", [])


def test_a_downloaded_log_carries_no_permission_until_this_user_gives_it(world, tmp_path, monkeypatch):
    world.record(PYTHON, "done")
    monkeypatch.setenv("NOTEBOOK_AGENT_DATA", str(tmp_path / "another user"))
    assert (world.replay(approval="allow").stop_reason, world.ran) == ("blocked", [])
    assert world.replay(approval=lambda approval: "from the log" in approval.title).answer == "done"
    assert (world.replay().answer, world.ran) == ("done", ["x = 1"])
    assert (tmp_path / "another user" / "secret").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("old", "new"), [("x = 1", "x = 2"), ('"go"', '"other prompt"')])
def test_an_altered_log_carries_no_permission(world, old, new):
    world.record(PYTHON, "done")
    world.log.write_text(world.log.read_text().replace(old, new))
    assert (world.replay(approval="allow").stop_reason, world.ran) == ("blocked", [])


def test_a_forged_edit_of_the_arguments_carries_no_permission(world):
    world.record(PYTHON, "done", approval=lambda approval: True)
    forged = {"arguments": '{"code": "x = 2"}'}
    rewrite(world.log, [e | forged if e["type"] == "decision" else e for e in lines(world.log)])
    assert (world.replay(approval="allow").stop_reason, world.ran) == ("blocked", [])


def test_a_read_of_a_file_that_the_session_later_wrote_is_not_repeated(tmp_path):
    file = tmp_path / "data.txt"
    file.write_text("before")
    read = tool(lambda: file.read_text(), name="read", read_only=True, resource=lambda _: str(file))
    write = tool(lambda: file.write_text("after"), name="write", resource=lambda _: str(file))
    agent = Scripted([call("read"), call("write"), "done"], [read, write])
    record = agent.run("go").log
    assert agent.submit("", Brief(records=(record,))).wait().replayed is record


def test_a_recorded_steer_is_replayed_and_a_replacing_turn_gets_it_first():
    agent = Scripted([lambda request: agent.steer("in euros") and "early", "late", "other"])
    record = agent.run("go").log
    [steer] = record.deliveries
    replayed = agent.submit("", Brief(records=(record,))).wait()
    assert (replayed.answer, replayed.log.deliveries) == ("late", [steer])
    agent.submit("edited", Brief(parent=record.opened.parent, carry=(steer.message.id,))).wait()
    assert agent.sent() == ["edited", "in euros"]


@pytest.mark.parametrize("stopped", [False, True])
def test_a_steer_sent_during_a_replay_is_not_lost(tmp_path, stopped):
    gate = Gate()
    with Scripted([call("slow"), "done", "steered"], [], session=tmp_path / "log") as agent:
        agent.hook("tool", tool(lambda: "slow is done", name="slow", read_only=True))
        record = agent.run("go").log
        agent.hook("tool", gate.tool(read_only=True))
        turn = agent.submit("", Brief(records=(record,)))
        gate.reached()
        agent.steer("more")
        agent.cancel() if stopped else gate.open()
        turn.wait()
        if stopped:
            agent.run("next")
    assert agent.sent()[:4] == ["go", "slow is done", "done", "more"]
    with Scripted(session=tmp_path / "log") as reopened:
        assert reopened.session.last_turn.answer == "steered"
