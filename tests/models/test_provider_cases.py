"""provider-cases.json is constructed from the documents and reports that it names. It holds no recordings."""

import json
from pathlib import Path

import pytest

from notebook_agent.session.entries import Call
from tests.models.stage import Answer, answered

CASES = json.loads(Path(__file__).with_name("provider-cases.json").read_text())


def contains(whole, part):
    if isinstance(part, dict):
        return all(name in whole and contains(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("byte_by_byte", [False, True])
@pytest.mark.parametrize("named", [False, True], ids=["any-url", "own-provider"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_constructed_case_is_read_and_echoed(stage, talk, case, named, byte_by_byte):
    payload = ("\n".join(case["sse"]) + "\n" if "sse" in case else json.dumps(case["body"])).encode()
    pieces = [bytes([byte]) for byte in payload] if byte_by_byte else [payload]
    stage.answers.append(Answer(pieces, case["status"], case.get("headers", {})))
    provider = case["name"].partition("_")[0]
    if case["api"] == "responses":
        model = talk("azure:m" if named else "openai-responses:m")
    else:
        model = talk(f"{provider}-chat:m" if named and provider != "stream" else f"m@{stage.url}")
    expect = case["expect"]

    if expect["error_class"]:
        error = model.fail()
        assert error.kind == expect["error_class"]
        assert error.retry_after == (1 if "headers" in case else None)
        assert model.streamed("text") == expect["text"]
        assert not any(isinstance(event, Call) for event in model.events)
        assert len(stage.requests) == 1
        return

    reply = model.ask()
    assert reply.text == expect["text"]
    assert [{"name": c.name, "arguments": json.loads(c.arguments)} for c in reply.calls] == expect[
        "tool_calls"
    ]
    assert tuple(event for event in model.events if isinstance(event, Call)) == reply.calls
    assert not reply.reasoning or reply.reasoning not in json.dumps(reply.opaque)

    model.ask(*answered(reply))
    echo = {"input": stage.sent["input"][2:-1]} if case["api"] == "responses" else stage.sent["messages"][2]
    assert contains(echo, expect["must_echo"] or {"role": "assistant"}), echo
