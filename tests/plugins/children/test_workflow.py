import functools
import signal
import subprocess
import sys
import threading

import pytest

from notebook_agent import SettingError, TurnError, call, current_call
from notebook_agent.plugins.workflow.api import Workflow
from notebook_agent.session.context import UserMessage
from tests.support.agents import PATIENCE, Scripted
from tests.support.family import asked, by_prompt, python_in


@pytest.fixture
def flow():
    return Workflow("test")


def fail():
    raise ValueError("no luck")


def test_results_flow_to_functions_by_name_and_to_prompts_as_tool_output(flow):
    agent = Scripted(by_prompt(double=[call("inputs"), "42"]))
    flow.add("total", lambda twice: twice + 1)
    flow.add("twice", "double", after="base", result_type=int)
    flow.add("base", lambda: 21)
    report = flow.run(agent)
    assert (report["total"], report.states) == (43, {"base": "done", "twice": "unchecked", "total": "done"})
    messages = agent.requests[-1].messages
    assert messages[-1].text == '{"base":21}'
    assert not any("21" in message.text for message in messages if isinstance(message, UserMessage))


def test_a_cycle_and_an_unknown_task_are_refused_by_name(flow):
    flow.add("a", lambda b: 1)
    with pytest.raises(SettingError, match="a comes after 'b'"):
        flow.run(Scripted())
    flow.add("b", lambda a: 1)
    with pytest.raises(SettingError, match="a → b → a"):
        flow.run(Scripted())


def test_ready_tasks_run_side_by_side(flow):
    meeting = threading.Barrier(3)
    for name in "abc":
        flow.add(name, lambda: meeting.wait(PATIENCE))
    assert flow.run(Scripted()).ok


@pytest.mark.parametrize(
    ("options", "most"),
    [({"tools": []}, 2), ({"tools": [], "resources": "db"}, 1), ({"tools": "python"}, 1), ({}, 1)],
)
def test_tasks_that_claim_a_resource_or_share_the_kernel_take_turns(flow, options, most):
    seen = []
    for name in "ab":
        flow.add(name, "job", **options)
    agent = Scripted(by_prompt(job=["ok"]), [python_in({})])
    flow.run(agent, watch=lambda board: seen.append(sum(n.state == "running" for n in board.shown)))
    assert max(seen) == most


def test_a_failed_check_is_retried_with_its_cause_and_never_counts_as_done(flow):
    def answer(request):
        return "5" if "too small" in request.messages[-1].text else "1"

    agent = Scripted(by_prompt(guess=[call("inputs"), answer]))
    flow.add("a", "guess", result_type=int, check=lambda n: n > 3 or "too small")
    report = flow.run(agent)
    with pytest.raises(TurnError, match=r"a is failed.*too small"):
        report["a"]
    flow.add("a", "guess", result_type=int, check=lambda n: n > 3 or "too small", retries=1)
    assert flow.run(agent)["a"] == 5


def test_a_check_by_tool_goes_through_the_approvals(flow):
    flow.add("a", lambda: 1, check=call("save", text="x"))
    agent = Scripted(approval=lambda approval: False)
    assert "declined" in flow.run(agent).why and not agent.effects
    assert flow.run(Scripted()).states == {"a": "done"}


def test_a_condition_skips_a_branch_and_a_join_still_runs(flow):
    flow.add("n", lambda: 0)
    flow.add("big", fail, when=lambda n: n > 0)
    flow.add("after_big", fail, after="big")
    flow.add("join", lambda n, big: [n, big])
    report = flow.run(Scripted())
    assert (report["join"], report.states["after_big"]) == ([0, None], "skipped")


def test_an_approval_comes_first_and_is_not_waited_for_where_nobody_is(flow):
    ran = []
    flow.add("a", lambda: ran.append(1), approve=True)
    report = flow.run(Scripted())
    assert report.stop_reason == "blocked" and "Run task a?" in report.why
    assert flow.run(Scripted(approval=lambda approval: False)).states == {"a": "failed"}
    assert not ran
    assert flow.run(Scripted(approval=lambda approval: True)).ok and ran == [1]


def test_a_failure_compensates_in_reverse_order_even_past_an_undo_that_fails(flow):
    undone, agent = [], Scripted()
    flow.add("a", lambda: "A", undo=undone.append)
    flow.add("b", lambda a: "B", undo=lambda value: fail())
    flow.add("c", lambda b: "C", undo=undone.append)
    flow.add("d", fail, after="c")
    flow.add("e", fail, after="d")
    report = flow.run(agent)
    assert undone == ["C", "A"]
    assert list(report.states.values()) == ["undone", "undoing", "undone", "failed", "pending"]
    assert "d: ValueError: no luck" in report.why and "compensation failed" in report.why


def test_after_an_unfinished_run_only_what_changed_or_follows_runs_again(flow):
    ran, agent = [], Scripted()
    flow.add("a", lambda: ran.append("a") or {1, 2})
    flow.add("b", lambda a: ran.append("b"))
    flow.add("c", lambda b: ran.append("c"))
    flow.add("unanswered", lambda c: None, approve=True)
    flow.run(agent)
    flow.add("b", lambda a: ran.append(sum(a)))
    flow.run(agent)
    assert ran == ["a", "b", "c", 3, "c"]
    flow.run(agent, fresh=True)
    assert ran[5:] == ["a", 3, "c"]


def test_a_run_after_a_complete_one_sees_changed_data(flow):
    data, agent = [1], Scripted()
    flow.add("total", lambda: sum(data))
    assert flow.run(agent)["total"] == 1
    data.append(2)
    assert flow.run(agent)["total"] == 3


CRASHING = """
import os, sys
from notebook_agent import Agent, ScriptedModel
from notebook_agent.plugins.workflow.api import Workflow
flow = Workflow("w")
flow.add("a", lambda: print("a ran", flush=True) or 1)
flow.add("b", lambda a: os._exit(9) if sys.argv[1] == "crash" else a + 1)
agent = Agent(ScriptedModel([]), session="a.jsonl")
print(flow.run(agent).why)
agent.shared.approver = lambda approval: True
print(flow.run(agent)["b"])
"""


def test_after_a_crash_a_finished_task_is_kept_and_one_cut_short_needs_the_person(tmp_path):
    (tmp_path / "run.py").write_text(CRASHING)

    def run(mode):
        command = [sys.executable, "run.py", mode]
        return subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True).stdout

    assert run("crash") == "a ran\n"
    blocked, value = run("recover").splitlines()
    assert "b was cut short, outcome unknown" in blocked and value == "2"


def test_after_a_restart_variables_are_made_again_and_a_lost_result_is_never_guessed(flow, tmp_path):
    def run(space, **settings):
        model = by_prompt(load=[call("python", code="x = 1"), "loaded"])
        with Scripted(model, [python_in(space)], session=tmp_path / "a.jsonl", **settings) as agent:
            return flow.run(agent), asked(model, "load")

    flow.add("load", "load")
    flow.add("frame", lambda load: {1, 2})
    flow.add("unanswered", lambda frame: None, approve=True)
    run({})
    del flow.tasks["unanswered"]
    report, requests = run(space := {})
    assert (space["x"], requests, report.stop_reason) == (1, [], "blocked")
    assert "what it made is gone" in report.why
    assert run({}, approval=lambda approval: False)[0].states["frame"] == "done"
    flow.add("frame", flow.tasks["frame"].action, repeatable=True)
    assert run({})[0]["frame"] == {1, 2}


def test_ctrl_c_signals_running_tasks_and_compensates_nothing(flow):
    undone, states, told = [], {}, threading.Event()

    def slow(a):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if current_call().cancelled.wait(PATIENCE):
            told.set()

    flow.add("a", lambda: 1, undo=undone.append)
    flow.add("slow", slow)
    with pytest.raises(KeyboardInterrupt):
        flow.run(Scripted(), watch=lambda board: states.update((n.name, n.state) for n in board.shown))
    assert told.wait(PATIENCE)
    assert (states, undone) == ({"a": "done", "slow": "stopped"}, [])


@pytest.mark.parametrize("bind", [lambda m: functools.partial(lambda m: m, m), lambda m: lambda m=m: m])
def test_a_task_with_other_bound_arguments_runs_again(flow, bind):
    agent = Scripted([])
    flow.add("last", fail, after="load")
    for month in ("jan", "feb"):
        flow.add("load", bind(month))
        assert flow.run(agent)["load"] == month


def test_a_function_that_would_not_stop_never_overlaps_its_next_run(flow):
    agent, release, runs = Scripted(), threading.Event(), []

    @flow.task(repeatable=True)
    def stubborn():
        runs.append(1)
        agent.cancel()
        release.wait(30)

    try:
        assert flow.run(agent).stop_reason == "cancelled"
        assert flow.run(agent, max_seconds=0.2).stop_reason == "budget"
        assert runs == [1]
    finally:
        release.set()
