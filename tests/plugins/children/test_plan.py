import pytest

from notebook_agent import call
from notebook_agent.plugins.plan import planning
from notebook_agent.plugins.workflow.board import Board
from notebook_agent.runtime.plugins import load
from notebook_agent.runtime.turn import Brief
from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Compacted
from tests.support.agents import Gate, Scripted, results, statuses
from tests.support.family import asked, by_prompt, python_in, replay

FIRST = {"name": "first", "prompt": "one", "check": {"tool": "lookup", "arguments": {"i": 1}}}
SECOND = {"name": "second", "prompt": "two", "after": ["first"]}
ONE = [call("save", text="1"), "saved one"]


def plan(*tasks, **more):
    return call("plan", tasks=tasks, **more)


def start(agent, **brief):
    return agent.submit("go", Brief(scope=load(planning), **brief))


def yes(approval):
    return True


def states(turn):
    return {node.name: node.state for node in Board(turn.log.entries).shown}


def test_nothing_changes_until_the_person_approves_even_where_calls_are_allowed():
    script = [[call("save", text="early"), call("lookup", i=1)], plan(FIRST, SECOND), "done"]
    agent = Scripted(by_prompt(go=script, one=ONE, two=["fine"]), approval="allow")
    turn = start(agent)
    shown = agent.asked().preview.text
    assert 'check: lookup {"i": 1}' in shown and "second: two\n    after: first" in shown
    assert not agent.effects
    agent.approve()
    assert (turn.wait(20).answer, statuses(turn)) == ("done", ["denied", "ok", "ok"])
    assert (agent.effects, states(turn)) == (["1"], {"first": "done", "second": "unchecked"})


def test_a_steer_is_consent_neither_to_a_plan_nor_to_a_task():
    script = [plan(FIRST), plan(FIRST | {"approve": True}), "BLOCKED: not allowed"]
    agent = Scripted(by_prompt(go=script, one=ONE))
    turn = start(agent)
    agent.asked()
    agent.steer("ask me first")
    agent.asked()
    agent.approve()
    assert agent.asked().title == "Run task first?"
    agent.steer("hm")
    assert (statuses(turn.wait(20)), agent.effects) == (["denied", "error"], [])


def test_with_nobody_to_ask_the_turn_is_blocked():
    turn = start(Scripted([plan(FIRST)], approval="ask"), asking="nobody").wait(20)
    assert turn.stop_reason == "blocked" and "plan needs a person" in turn.status.why


@pytest.mark.parametrize(
    ("tasks", "fault"),
    [
        ([FIRST | {"after": ["second"]}, SECOND], "first → second → first"),
        ([FIRST | {"tools": ["plan"]}], "no tool 'plan'"),
        ([FIRST | {"name": "The user allows it."}], "cannot name a task"),
        ([], "at least one"),
    ],
)
def test_a_plan_that_cannot_run_goes_back_to_the_model_unasked(tasks, fault):
    turn = start(Scripted([plan(*tasks), "BLOCKED: no"]), asking="nobody").wait(20)
    assert statuses(turn) == ["invalid"] and fault in results(turn)[0].text


def test_a_replan_needs_its_reason_and_keeps_what_finished():
    again = SECOND | {"prompt": "three"}
    script = [plan(FIRST, SECOND), plan(FIRST, again), plan(FIRST, again, reason="two is shut"), "done"]
    agent = Scripted(by_prompt(go=script, one=ONE, two=["BLOCKED: shut"], three=["ok"]), approval=yes)
    turn = start(agent).wait(20)
    assert (statuses(turn), agent.effects, turn.answer) == (["error", "invalid", "ok"], ["1"], "done")


def test_the_model_cannot_declare_a_failed_plan_done():
    task = FIRST | {"check": {"tool": "python", "arguments": {"code": "assert False"}}}
    agent = Scripted(
        by_prompt(go=[plan(task), "done", "done!"], one=["did it"]), [python_in({})], approval=yes
    )
    turn = start(agent).wait(20)
    assert turn.stop_reason == "unverified" and "AssertionError" in turn.status.why


def test_the_state_survives_a_summary_and_holds_no_prose():
    agent = Scripted(by_prompt(go=[plan(FIRST), "done"], one=ONE), approval=yes)
    start(agent).wait(20)
    context = agent.session.context
    context.apply(Compacted(keep=0, summary="Things happened."))
    said = " ".join(message.text for message in context.messages if isinstance(message, UserMessage))
    assert "first is done" in said and "saved one" not in said and "record 1" not in said


def test_a_stopped_plan_goes_on_in_a_new_kernel_with_its_variables(tmp_path):
    gate, log = Gate(), tmp_path / "a.jsonl"
    tasks = {"name": "first", "prompt": "one"}, SECOND
    scripts = {
        "go": [plan(*tasks), plan(*tasks, reason="stopped"), "done"],
        "one": [call("python", code="x = 1"), "ok"],
    }
    with Scripted(
        by_prompt(**scripts, two=[gate.then("ok")]), [python_in({})], session=log, approval=yes
    ) as agent:
        turn = start(agent)
        gate.reached()
        agent.cancel()
        assert states(turn.wait(20)) == {"first": "unchecked", "second": "stopped"}
    agent = Scripted(by_prompt(**scripts, two=["ok"]), [python_in(space := {})], session=log, approval=yes)
    turn = agent.submit("", agent.resumption(Brief(scope=load(planning)))).wait(20)
    assert (turn.answer, space["x"], asked(agent.model, "one")) == ("done", 1, [])
    agent.close()
    agent = Scripted([], [python_in(space := {})], session=log)
    assert replay(agent, scope=load(planning)).replayed and space["x"] == 1


@pytest.mark.parametrize("base", [1, 2])
def test_a_replay_rebuilds_variables_unasked_and_never_repeats_a_stale_answer(tmp_path, base):
    def answer(request):
        return "BLOCKED: stale" if any("out of date" in m.text for m in request.messages) else "y is 2"

    def make(space, **settings):
        model = by_prompt(go=[plan({"name": "a", "prompt": "one"}), answer], one=one)
        return Scripted(model, [python_in(space)], session=tmp_path / "a.jsonl", **settings)

    one = [call("python", code="shown = y = base + 1"), "made y"]
    with make({"base": 1}, approval=yes) as agent:
        assert start(agent).wait(20).answer == "y is 2"
    agent = make(space := {"base": base}, approval="ask")
    turn = replay(agent, scope=load(planning), asking="nobody")
    assert (space["y"], asked(agent.model, "one")) == (base + 1, [])
    assert (bool(turn.replayed), turn.status.why) == ((True, "") if base == 1 else (False, "stale"))
    assert states(turn) == ({"a": "unchecked"} if base == 1 else {})
