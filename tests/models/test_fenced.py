"""Python in code blocks, as the default local model writes it."""

import json
import random
import threading

import pytest

from notebook_agent.models import fenced, wire
from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Call, Reply, Result, ToolSpec
from tests.models.stage import DONE, LOOKUP, answered, chunk

PYTHON = ToolSpec("python", "Run Python.", {"properties": {"code": {"type": "string"}}, "required": ["code"]})
TOOLS = (PYTHON, LOOKUP)


@pytest.fixture
def model(stage, talk, monkeypatch):
    monkeypatch.setitem(wire.FORMATS, "chat", fenced.FencedChat)
    return talk("llamacpp:m")


def codes(reply):
    return [json.loads(call.arguments)["code"] for call in reply.calls]


@pytest.mark.parametrize(
    ("written", "text", "code"),
    [
        ('Count.\n```python\nx = "é"\nprint(x)\n```\nIt is 7.', "Count.\n", ['x = "é"\nprint(x)']),
        ("```python\r\nif x:\r\n\r\n    y\r\n```", "", ["if x:\r\n\r\n    y"]),
        ("```python\nx = 1", "", ["x = 1"]),
        ("```python\na\n```\n```python\nb\n```", "", ["a"]),
        ('```python\ns = """\n    ```\n"""\n```', "", ['s = """\n    ```\n"""']),
        ("```py\n1\n  ```\nIt is 5.", "", ["1"]),
        ("1. Do:\n   ```python\n   if x:\n       y\n   ```\n", "1. Do:\n", ["if x:\n    y"]),
        ("Write ```python\nfirst.", None, []),
        ("```sql\nselect 1\n```\n\n```\nplain\n```\n`x` is 3.\n``", None, []),
        ("```python3x\nno\n```", None, []),
    ],
)
def test_a_block_is_a_call_however_the_stream_is_cut(model, stage, written, text, code):
    chance = random.Random(0)
    for cuts in ([], range(len(written)), *(sorted(chance.sample(range(len(written)), 4)) for _ in range(5))):
        pieces = [written[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        stage.play(*(chunk(content=piece) for piece in pieces), chunk("stop"), DONE)
        reply = model.ask(tools=TOOLS)
        assert (reply.text, codes(reply)) == (written if text is None else text, code)
        assert model.streamed("text") == reply.text


def test_the_reply_ends_with_its_block_and_is_counted(model, stage):
    timings = {"timings": {"cache_n": 90, "prompt_n": 10, "predicted_n": 7}}
    stage.play(chunk(content="```python\n1\n```\n") | timings, never := threading.Event())
    usage = model.ask(tools=TOOLS, system="").usage
    never.set()
    assert (usage.input, usage.cached, usage.output) == (100, 90, 7)
    assert stage.sent["timings_per_token"]


def test_a_block_that_is_cut_off_is_no_whole_call(model, stage):
    stage.play(chunk(content="```python\ndrop_all()\nif"), chunk("length"), DONE)
    reply = model.ask(tools=TOOLS)
    assert reply.cut_off and [call.arguments for call in reply.calls] == [""]
    assert not [event for event in model.events if isinstance(event, Call)]


def test_without_the_python_tool_a_block_is_text(model, stage):
    stage.play(chunk("stop", content="```python\n1\n```"), DONE)
    assert model.ask().text == "```python\n1\n```"
    assert stage.sent["messages"][0]["content"] == "Be brief."


@pytest.mark.parametrize("name", ["lookup", "python"])
def test_a_block_can_hold_json(model, stage, name):
    stage.play(chunk("stop", content=f'```{name}\n{{"code": "1", "i": 3}}\n```'), DONE)
    [made] = model.ask(tools=TOOLS).calls
    assert (made.name, json.loads(made.arguments)) == (name, {"code": "1", "i": 3})


def test_past_calls_go_back_in_the_form_in_which_the_model_must_call(model, stage):
    calls = (Call("a", "python", '{"code": "1 / 0"}'), Call("b", "lookup", '{"i": 3}'))
    history = answered(Reply(model="other", text="Divide.", calls=calls))
    model.ask(*history, tools=TOOLS)
    system, _, said, result, _ = stage.sent["messages"]
    assert "tools" not in stage.sent and "- lookup: Look up a record." in system["content"]
    assert said == {
        "role": "assistant",
        "content": 'Divide.\n```python\n1 / 0\n```\n```lookup\n{"i": 3}\n```',
    }
    assert (result["role"], result["content"]) == ("tool", "blue")
    model.ask(*history)
    assert len(stage.sent["messages"][2]["tool_calls"]) == 2


@pytest.mark.parametrize("quoted", ["line 2: 1 / 0\n", "line 2\n    1 / 0)\n         ^\n"])
def test_of_failed_code_only_the_error_goes_back_and_the_request_still_extends(model, stage, quoted):
    asked = (UserMessage("Divide."),)
    model.ask(*asked, tools=TOOLS)
    before = stage.sent["messages"]
    tried = Reply(model="m", text="Thus:", calls=(Call("a", "python", '{"code": "1 / 0"}'),))
    failed = Result(call="a", status="error", text=f"line 7: printed\n{quoted}SomeError: no")
    model.ask(*asked, tried, failed, UserMessage("Again."), tools=TOOLS)
    after = stage.sent["messages"]
    assert after[: len(before)] == before
    assert [message["content"] for message in after[len(before) :]] == [
        "line 7: printed\nSomeError: no",
        "Again.",
    ]


def test_a_bare_name_is_labelled(model, stage):
    model.ask(*answered(Reply(model="m", calls=(Call("a", "python", '{"code": "x"}'),))), tools=TOOLS)
    assert stage.sent["messages"][3]["content"] == "The code printed: blue"
