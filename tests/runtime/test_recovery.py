import signal
import subprocess
import sys

import pytest

from notebook_agent import AgentError, Decision, ModelError, call
from notebook_agent.session.entries import Reply
from tests.support.agents import Scripted, assert_valid, cut_after, lines, rewrite, statuses
from tests.support.victim import effects, payments

SAVE = call("save", text="x")


def killed(folder, kind, moment):
    command = [sys.executable, "-m", "tests.support.victim", folder, kind, moment]
    assert subprocess.run(command, timeout=60).returncode == -signal.SIGKILL


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("kind", "moment", "status", "attempts"),
    [
        ("unsafe", "reply", "ok", [1]),
        ("unsafe", "intent", "unknown", []),
        ("unsafe", "effect", "unknown", [1]),
        ("unsafe", "result", "ok", [1]),
        ("repeatable", "effect", "ok", [1, 2]),
        ("reconciled", "intent", "ok", [2]),
        ("reconciled", "effect", "ok", [1]),
    ],
)
def test_a_killed_process_is_resumed_without_repeating_an_unsafe_effect(
    tmp_path, kind, moment, status, attempts
):
    killed(tmp_path, kind, moment)
    with Scripted(["done"], [payments(tmp_path, kind)], session=tmp_path / "log") as agent:
        turn = agent.resume()
    assert (turn.answer, statuses(turn)) == ("done", [status])
    assert [attempt for attempt, _ in effects(tmp_path)] == attempts
    assert len({key for _, key in effects(tmp_path)}) <= 1
    assert agent.sent()[2:] == ["steer", "follow-up", "note"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_an_approval_that_was_open_at_the_kill_is_asked_again(tmp_path):
    killed(tmp_path, "unsafe", "approval")
    asked = []
    tools = [payments(tmp_path, "unsafe")]
    with Scripted(["done"], tools, session=tmp_path / "log", approval=lambda a: not asked.append(a)) as agent:
        assert statuses(agent.resume()) == ["ok"]
    assert ([approval.name for approval in asked], len(effects(tmp_path))) == (["pay"], 1)


def crashed(log, script, after, count=1, **settings):
    with Scripted(script, session=log, **settings) as agent:
        agent.run("go")
    cut_after(log, after, count)
    return log


@pytest.mark.parametrize(("was", "now"), [("repeatable", "unsafe"), ("unsafe", "repeatable")])
def test_a_call_is_repeated_only_if_it_was_and_still_is_safe(tmp_path, was, now):
    log = crashed(tmp_path / "log", [call("pay"), "done"], "intent", tools=[payments(tmp_path, was)])
    with Scripted(["done"], [payments(tmp_path, now)], session=log) as agent:
        assert statuses(agent.resume()) == ["unknown"]
    assert len(effects(tmp_path)) == 1


def test_what_reconcile_finds_goes_through_the_output_hooks(tmp_path):
    tools = [payments(tmp_path, "reconciled")]
    log = crashed(tmp_path / "log", [call("pay"), "done"], "intent", tools=tools)
    with Scripted(["done"], tools, session=log) as agent:
        agent.hook("after_tool", lambda call, output: output.text.upper())
        agent.resume()
    assert agent.sent()[-1] == "PAID EARLIER"


def test_a_reconcile_that_fails_leaves_the_outcome_unknown(tmp_path):
    tools = [payments(tmp_path, "reconciled")]
    log = crashed(tmp_path / "log", [call("pay"), "done"], "intent", tools=tools)
    (tmp_path / "effects").write_text("garbage")
    with Scripted(["done"], tools, session=log) as agent:
        assert statuses(agent.resume()) == ["unknown"]
    assert "Checking failed" in agent.sent()[-1]


def test_recovery_is_explicit_and_a_new_turn_still_gives_every_call_a_result(tmp_path):
    log = crashed(tmp_path / "log", [[SAVE, SAVE], "done"], "intent")
    before = log.read_bytes()
    with Scripted(["done"], session=log) as agent:
        assert log.read_bytes() == before
        turn = agent.run("something else")
    assert [text[:7] for text in agent.sent()[1:3]] == ["Outcome", "Not run"]
    assert (turn.log.previous.stop_reason, agent.effects) == ("interrupted", [])
    assert_valid(agent.requests[0])


def test_an_answer_that_was_logged_is_not_asked_for_again(tmp_path):
    with Scripted(session=crashed(tmp_path / "log", ["done"], "reply")) as agent:
        assert agent.resume().answer == "done"
        with pytest.raises(AgentError, match="nothing to resume"):
            agent.resume()


def test_a_denial_that_was_logged_holds(tmp_path):
    log = crashed(tmp_path / "log", [SAVE, "done"], "decision", approval=lambda a: Decision(False, "never"))
    with Scripted(["done"], session=log) as agent:
        assert (statuses(agent.resume()), agent.effects) == (["denied"], [])


def test_spent_steps_stay_spent(tmp_path):
    script = [call("lookup", i=i) for i in range(9)]
    with Scripted(script, session=crashed(tmp_path / "log", script, "result", 2), max_steps=3) as agent:
        assert (agent.resume().stop_reason, len(agent.requests)) == ("budget", 1)


def test_the_time_that_the_process_was_down_is_not_spent(tmp_path):
    log = crashed(tmp_path / "log", [SAVE, "done"], "result")
    rewrite(log, [entry | {"time": entry["time"] - 86_400} for entry in lines(log)])
    with Scripted([call("lookup", i=1), "done"], session=log) as agent:
        turn = agent.resume()
    assert turn.answer == "done" and turn.log.story.spent.seconds < 3600


@pytest.mark.parametrize("line", ["BLOCKED: no data", Reply(model="m", text="The first", cut_off=True)])
def test_resuming_after_the_models_own_words_asks_it_to_go_on(line):
    agent = Scripted([line, "done"])
    assert agent.run("go").state == "failed"
    assert (agent.resume().answer, agent.sent()[-1]) == ("done", "Go on.")


def test_a_resumed_turn_keeps_its_name_and_its_narrowed_tools(tmp_path):
    with Scripted([ModelError("Down.")], session=tmp_path / "log") as agent:
        agent.run("go", name="careful", tools=["lookup"])
    with Scripted([SAVE, "done"], session=tmp_path / "log") as agent:
        turn = agent.resume()
    assert (turn.label, statuses(turn)) == ("careful", ["invalid"])
