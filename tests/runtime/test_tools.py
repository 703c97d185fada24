import threading
from dataclasses import dataclass

import pytest

from notebook_agent import Agent, AgentError, ScriptedModel, SettingError, call, current_call, tool
from tests.support.agents import Scripted, lookup, results


@dataclass
class Point:
    x: int


def test_annotations_and_docstring_make_the_schema():
    agent = Scripted(["done"], [lookup])
    agent.run("go")
    [spec] = agent.requests[0].tools
    assert (spec.name, spec.description) == ("lookup", "Look up a record.")
    assert spec.parameters == {"type": "object", "properties": {"i": {"type": "integer"}}, "required": ["i"]}
    assert lookup(2) == "record 2"


def test_arguments_arrive_as_their_types_and_structures_go_back_as_json():
    def shift(point: Point, json: int = 1, _id: str = "é"):
        return {_id: point.x + json}

    turn = Scripted([call("shift", point={"x": "2"}), "done"], [shift]).run("go")
    assert results(turn)[0].text == '{"é":3}'


def takes_a_lock(lock: threading.Event): ...
def takes_anything(*args): ...


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: tool(takes_a_lock), "types that JSON can hold"),
        (lambda: tool(takes_anything), "named arguments only"),
        (lambda: tool(lambda: 1), "cannot name a tool"),
        (lambda: tool(lookup.function, readonly=True), "no option 'readonly'"),
        (lambda: Agent(ScriptedModel([]), [lookup, lookup]), "Two tools are called lookup"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_when_it_is_made(make, why):
    with pytest.raises(SettingError, match=why):
        make()


def test_effects_run_on_the_waiting_main_thread_and_reads_on_workers():
    def where():
        return threading.current_thread() is threading.main_thread()

    tools = [tool(where, name="effect"), tool(where, name="read", read_only=True)]
    turn = Scripted([[call("effect"), call("read")], "done"], tools).run("go")
    assert [result.text for result in results(turn)] == ["True", "False"]
    with pytest.raises(AgentError, match="only inside a tool"):
        current_call()
