import pytest

from notebook_agent import Agent, ModelError, call
from notebook_agent.runtime.model import Delta
from tests.support.agents import Scripted, statuses


async def echo(request):
    return request.messages[-1].text


def test_a_script_holds_text_calls_lists_and_functions():
    agent = Scripted([call("lookup", i=1), ["Saving.", call("save", text="x")], echo])
    assert agent.run("go").answer == "saved x"
    assert agent.sent() == ["go", "record 1", "Saving.", "saved x"]


@pytest.mark.parametrize(
    ("script", "why"), [([], "no reply for request 1"), ([ModelError("Down.")], "Down."), ([42], "42")]
)
def test_a_script_that_fails_or_runs_out_says_so(script, why):
    turn = Scripted(script).run("go")
    assert turn.stop_reason == "error" and why in turn.status.why


def test_text_streams_word_by_word_and_exactly():
    agent, events = Scripted([" one  two\n"]), []
    agent.hook("observe", events.append)
    agent.run("go")
    assert [event.text for event in events if isinstance(event, Delta)] == [" one", "  two", "\n"]


def test_the_demo_makes_one_call_and_says_that_it_is_scripted():
    def python(code: str): ...

    turn = Agent("demo", [python], approval="allow").run("anything")
    assert statuses(turn) == ["ok"]
    assert "scripted" in turn.answer and "scripted" in turn.steps[0].reply.model
