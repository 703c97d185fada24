import json
from dataclasses import replace

import pytest

from notebook_agent.session.entries import Blob, Call, Reply, Result
from tests.models.stage import HELLO, answered, completed

SPEC = "openai-responses:m"
THOUGHT = {
    "type": "reasoning",
    "id": "rs_1",
    "encrypted_content": "ENC",
    "summary": [{"type": "summary_text", "text": "First idea"}, {"type": "summary_text", "text": "Second"}],
}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "lookup", "arguments": '{"i":1}'}


def message(id, text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": id, "role": "assistant", "status": "completed"}
    return item | {"phase": phase, "content": content}


def events(*items):
    for item in items:
        for part in item.get("summary", ()):
            yield {"type": "response.reasoning_summary_part.added"}
            yield {"type": "response.reasoning_summary_text.delta", "delta": part["text"]}
        for part in item.get("content", ()):
            yield {"type": "response.output_text.delta", "delta": part["text"]}
        yield {"type": "response.output_item.done", "item": item}


def test_a_request_is_stateless_and_its_tools_are_not_strict(stage, talk):
    talk(SPEC).ask()
    assert stage.requests[0].path == "/v1/responses"
    assert stage.sent["store"] is False and stage.sent["include"] == ["reasoning.encrypted_content"]
    assert stage.sent["input"][0] == {"role": "system", "content": "Be brief."}
    assert stage.sent["tools"][0]["strict"] is False and "instructions" not in stage.sent


def test_items_go_back_as_they_came_without_being_stored_twice(stage, talk):
    items = [THOUGHT, message("m1", "Looking.", "commentary"), CALL, message("m2", "Wait.", "final_answer")]
    counts = {"input_tokens": 30, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 20}}
    stage.play(*events(*items), completed(usage=counts))
    reply = talk(SPEC).ask()
    assert (reply.text, reply.reasoning) == ("Looking.Wait.", "First idea\n\nSecond")
    assert (reply.usage.input, reply.usage.output, reply.usage.cached) == (30, 5, 20)
    assert not any(words in json.dumps(reply.opaque) for words in ("Looking", "First idea", "lookup"))

    talk(SPEC).ask(*answered(reply))
    assert stage.sent["input"][2:] == [
        *items,
        {"type": "function_call_output", "call_id": "a", "output": "blue"},
    ]


def test_redaction_reaches_the_replayed_items(stage, talk):
    stage.play(*events(THOUGHT, message("m1", "It is hunter2.", "commentary"), CALL), completed())
    reply = replace(talk(SPEC).ask(), text="It is [redacted].", calls=(Call("b", "lookup", '{"i":0}'),))
    talk(SPEC).ask(*answered(reply))
    assert stage.sent["input"][3:5] == [
        message("m1", "It is [redacted].", "commentary"),
        CALL | {"call_id": "b", "arguments": '{"i":0}'},
    ]


def test_encrypted_reasoning_does_not_cross_to_azure(stage, talk):
    stage.play(*events(THOUGHT, CALL), completed())
    talk("azure:m").ask(*answered(talk(SPEC).ask()))
    assert stage.sent["input"][2] == {name: value for name, value in CALL.items() if name != "id"}


@pytest.mark.parametrize(
    "stream",
    [
        [*events(THOUGHT, CALL), completed("incomplete", incomplete_details={"reason": "max_output_tokens"})],
        [*events(CALL, THOUGHT), completed()],
        [*events(THOUGHT | {"encrypted_content": None}, CALL), completed()],
    ],
    ids=["cut-off", "leads-nowhere", "not-encrypted"],
)
def test_reasoning_that_would_be_refused_is_not_sent_back(stage, talk, stream):
    stage.play(*stream)
    model = talk(SPEC)
    reply = model.ask()
    assert reply.cut_off == (stream[-1]["type"] == "response.incomplete")
    model.ask(*answered(reply))
    assert [item["type"] for item in stage.sent["input"][2:]] == ["function_call", "function_call_output"]


def test_rejected_reasoning_is_dropped_and_later_reasoning_is_kept(stage, talk):
    model = talk(SPEC)
    stage.play(*events(THOUGHT, CALL), completed())
    history = answered(model.ask())
    stage.refuse(400, {"error": {"code": "invalid_encrypted_content", "message": "Could not be verified."}})
    assert model.fail(*history).kind == "retry"

    stage.play(*events(THOUGHT | {"encrypted_content": "NEW"}, CALL), completed())
    model.ask(*history, *answered(model.ask(*history))[1:])
    assert [item["encrypted_content"] for item in stage.sent["input"] if "summary" in item] == ["NEW"]


def test_a_picture_is_part_of_its_calls_output(stage, talk):
    reply = Reply(model="m", calls=(Call("a", "lookup", "{}"),))
    talk(SPEC).ask(HELLO, reply, Result(call="a", text="A plot", blobs=(Blob("image/png", "png"),)))
    assert stage.sent["input"][-1]["output"] == [
        {"type": "input_text", "text": "A plot"},
        {"type": "input_image", "image_url": "data:image/png;base64,cG5n"},
    ]


def test_a_stream_without_its_last_event_is_a_failure(stage, talk):
    stage.play(*events(CALL))
    assert talk(SPEC).fail().kind == "retry"
