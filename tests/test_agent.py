import asyncio
import concurrent.futures
import os
import signal
import subprocess
import sys
import threading

import pytest

from notebook_agent import Agent, AgentError, ModelError, ScriptedModel, SettingError, TurnError, call, tool
from notebook_agent.session.entries import Transition
from tests.support.agents import PATIENCE, Gate, Scripted, lookup, results, statuses

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and a pty")


def test_an_agent_has_exactly_its_tools_and_without_a_session_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ScriptedModel([call("lookup", i=7), "Seven."])
    turn = Agent(model, [lookup]).run("go")
    assert (turn.answer, turn.stop_reason, len(turn.steps)) == ("Seven.", "completed", 2)
    assert ([spec.name for spec in model.requests[0].tools], list(tmp_path.iterdir())) == (["lookup"], [])


def test_each_transition_records_who_and_why():
    agent = Scripted([call("save", text="x"), ModelError("Down."), "done"], approval=lambda approval: True)
    agent.run("go")
    changes = [entry for entry in agent.resume().log.entries if isinstance(entry, Transition)]
    assert [(change.state, change.by, change.why) for change in changes] == [
        ("running", "loop", ""),
        ("waiting", "policy", "Run save?"),
        ("running", "callback", ""),
        ("failed", "harness", "Down."),
        ("ready", "person", "Resumed."),
        ("running", "loop", ""),
        ("succeeded", "model", ""),
    ]


def test_only_a_completed_turn_has_an_answer():
    gate = Gate()
    turn = Scripted([gate.then("BLOCKED: There is no such table.")]).start("go")
    with pytest.raises(TimeoutError):
        turn.wait(0)
    with pytest.raises(TurnError, match="Call wait"):
        _ = turn.answer
    gate.open()
    with pytest.raises(TurnError, match=r"\(blocked\)\. There is no such table\."):
        _ = turn.wait().answer


def test_a_keyword_beats_the_environment(monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_MAX_STEPS", "1")
    script = [call("lookup", i=1), "done"]
    assert Scripted(script).run("go").stop_reason == "budget"
    assert Scripted(script, max_steps=2).run("go").stop_reason == "completed"


@pytest.mark.parametrize(
    ("mistake", "why"),
    [
        (lambda: Scripted(max_step=1), "Try: max_steps"),
        (lambda: Scripted(max_steps=0), "at least 1"),
        (lambda: Scripted(approval="yes"), "'ask', 'allow', 'read-only'"),
        (lambda: Agent(object()), "is not a model"),
        (lambda: Scripted().start("go", tools=["look"]), "The tools are: save, lookup"),
        (lambda: Scripted().start("go", tools="lookup"), "a list of names"),
        (lambda: Scripted().start("go", name=1), "name must be text"),
    ],
)
def test_a_mistake_says_what_would_work(mistake, why):
    with pytest.raises(SettingError, match=why):
        mistake()


def test_close_stops_the_turn_and_refuses_more():
    gate = Gate()
    with Scripted([call("slow")], [gate.tool()]) as agent:
        turn = agent.start("go")
        gate.reached()
    assert (turn.stop_reason, statuses(turn)) == ("cancelled", ["cancelled"])
    agent.close()
    with pytest.raises(AgentError, match="closed"):
        agent.run("again")


def test_arun_leaves_the_callers_loop_free_and_cancelling_it_stops_the_turn():
    gate = Gate()
    agent = Scripted([call("save", text="x"), "done", gate.then("never")])

    async def main():
        assert (await agent.arun("one")).answer == "done"
        task = asyncio.create_task(agent.arun("two"))
        await asyncio.to_thread(gate.reached)
        turn = agent.turn
        task.cancel()
        return turn

    assert asyncio.run(main()).wait().stop_reason == "cancelled"


def test_many_threads_can_share_one_agent(tmp_path):
    def reply(request):
        last = request.messages[-1].text
        return last if last.startswith("saved") else call("save", text=last)

    with Scripted(reply, session=tmp_path / "log") as agent, concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: agent.run(str(n)).answer, range(24)))
    assert answers == [f"saved {n}" for n in range(24)]
    assert len(agent.session.branch()) == 24


def delegating(inner, kind):
    async def awaits():
        return (await inner().arun("part")).answer

    def blocks():
        return inner().run("part").answer

    return tool(awaits if kind == "async" else blocks, name="delegate", read_only=kind == "worker")


@pytest.mark.parametrize("kind", ["main", "worker", "async"])
def test_a_tool_can_run_another_agent(kind):
    inner = Scripted([call("save", text="x"), "inner answer"])
    turn = Scripted([call("delegate"), "done"], [delegating(lambda: inner, kind)]).run("go")
    assert (results(turn)[0].text, inner.effects) == ("inner answer", ["x"])


@pytest.mark.parametrize("kind", ["main", "worker", "async"])
def test_stopping_an_agent_stops_the_one_that_its_tool_waits_for(kind):
    inner = Scripted([lambda request: outer.cancel() or Gate().hold()])
    outer = Scripted([call("delegate")], [delegating(lambda: inner, kind)])
    assert outer.run("go").stop_reason == "cancelled"
    assert inner.until(Transition, lambda change: change.stop_reason).stop_reason == "cancelled"


@pytest.mark.parametrize("kind", ["main", "worker", "async"])
def test_a_tool_that_would_wait_for_its_own_agent_is_refused(kind):
    agent = Scripted([call("delegate"), "done"], [delegating(lambda: agent, kind)])
    assert "cannot wait for its own agent" in results(agent.run("go"))[0].text
    assert len(agent.session.messages) == 1


@posix
@pytest.mark.parametrize("during", ["request", "tool", "tool that catches it", "approval"])
def test_ctrl_c_stops_the_turn_and_reaches_the_script(during):
    def press(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def work():
        try:
            press()
            threading.Event().wait(PATIENCE)
        except KeyboardInterrupt:
            if during != "tool that catches it":
                raise

    gate = Gate()
    script = (
        [lambda request: press() or gate.hold()] if during == "request" else [call("work"), gate.then("")]
    )
    agent = Scripted(script, [work], approval=lambda approval: during != "approval" or work())
    with pytest.raises(KeyboardInterrupt):
        agent.run("go")
    status = agent.session.last_turn.story.status
    assert (status.stop_reason, status.by, agent.turn) == ("cancelled", "interrupt", None)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


SCRIPT = """
from notebook_agent import Agent, ScriptedModel, call
def save(text: str): print("SAVED", text)
model = ScriptedModel([[call("save", text=text) for text in "abcd"], "done"])
Agent(model, [save]).run("go").answer
print(model.requests[-1].messages[3].text)
"""


@posix
def test_a_script_asks_on_its_terminal():
    import pty

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b'y\nnot that one\ne\n{"text": "edited"}\n.\nn\n')
    try:
        ran = subprocess.run([sys.executable, "-c", SCRIPT], stdin=terminal, capture_output=True, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)
    shown = ran.stdout.decode()
    assert [part.split()[0] for part in shown.split("SAVED")[1:]] == ["a", "edited"]
    assert 'Run save?\n{"text": "b"}' in shown and shown.endswith("declined this call: not that one\n")


def test_a_script_never_takes_piped_input_for_an_answer():
    ran = subprocess.run([sys.executable, "-c", SCRIPT], input=b"y\n" * 4, capture_output=True, timeout=60)
    assert ran.stdout == b"" and b"did not complete (blocked)" in ran.stderr.splitlines()[-1]
