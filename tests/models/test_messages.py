import json
import threading

import pytest

from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Blob, Call, Reply, Result
from tests.models.stage import HELLO, KEY, answered, stopped

SPEC = "anthropic:claude-sonnet-5-6"


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def use(index, id, *parts):
    start = {"type": "tool_use", "id": id, "name": "lookup", "input": {}}
    return block(index, start, *({"type": "input_json_delta", "partial_json": part} for part in parts))


THINKING = [
    *block(
        0, {"type": "thinking", "thinking": ""}, {"thinking": "Row "}, {"thinking": "1."}, {"signature": "S"}
    ),
    *block(1, {"type": "redacted_thinking", "data": "D"}),
    *block(2, {"type": "text", "text": ""}, {"text": "Looking."}),
    *use(3, "a", "", '{"i"', ":1}"),
    *stopped("tool_use"),
]


def test_a_request_is_native_and_asks_for_caching(stage, talk):
    talk(SPEC).ask()
    seen, cache = stage.requests[0], {"type": "ephemeral"}
    assert seen.path == "/v1/messages"
    assert seen.headers["x-api-key"] == f"{KEY}-anthropic" and "authorization" not in seen.headers
    assert seen.headers["anthropic-version"] == "2023-06-01"
    assert seen.body["system"] == [{"type": "text", "text": "Be brief.", "cache_control": cache}]
    assert seen.body["cache_control"] == cache and seen.body["max_tokens"] > 0
    assert seen.body["tools"][0]["input_schema"]["required"] == ["i"]


def test_thinking_goes_back_unchanged(stage, talk):
    stage.play(*THINKING)
    reply = talk(SPEC).ask()
    assert (reply.reasoning, reply.text) == ("Row 1.", "Looking.")
    assert "Row" not in json.dumps(reply.opaque) and "Looking" not in json.dumps(reply.opaque)
    talk(SPEC).ask(*answered(reply))
    assert stage.sent["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Row 1.", "signature": "S"},
        {"type": "redacted_thinking", "data": "D"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "a", "name": "lookup", "input": {"i": 1}},
    ]


def test_thinking_that_is_bound_to_an_older_prefix_is_dropped(stage, talk):
    stage.play(*THINKING)
    model = talk(SPEC)
    history = answered(model.ask())
    stage.refuse(400, "messages.1.content.0: Invalid `signature` in `thinking` block.")
    assert model.fail(*history, system="Changed.").kind == "retry"
    model.ask(*history, system="Changed.")
    assert [part["type"] for part in stage.sent["messages"][1]["content"]] == ["text", "tool_use"]


def test_input_includes_the_cache_and_each_part_has_its_price(stage, talk):
    counts = {"input_tokens": 1000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 2000}
    stage.play({"type": "message_start", "message": {"usage": counts}}, *stopped(output_tokens=100))
    counted = talk(SPEC).ask().usage
    assert (counted.input, counted.cached, counted.output) == (13_000, 10_000, 100)
    assert counted.cost == pytest.approx((1000 * 2 + 10_000 * 0.1 + 2000 * 2.5 + 100 * 10) / 1e6)


def test_a_call_without_arguments_does_not_hold_up_the_next(stage, talk):
    seen = threading.Event()
    stage.play(*use(0, "a", ""), *use(1, "b", '{"i":2}'), seen, *stopped("tool_use"))
    model = talk(SPEC)
    model.watch = lambda event: isinstance(event, Call) and event.id == "b" and seen.set()
    assert model.ask().calls == (Call("a", "lookup", "{}"), Call("b", "lookup", '{"i":2}'))


def test_a_block_that_stops_at_the_cap_is_not_a_whole_call(stage, talk):
    stage.play(*use(0, "a", '{"i"'), *stopped("max_tokens"))
    model = talk(SPEC)
    assert model.ask().cut_off
    assert not any(isinstance(event, Call) for event in model.events)


def test_results_and_user_messages_share_one_turn_with_no_blank_block(stage, talk):
    reply = Reply(model="m", text="\n", calls=(Call("a", "lookup", "{}"), Call("b", "lookup", "{}")))
    plot = Result(call="a", text="", blobs=(Blob("image/png", "png"),))
    talk(SPEC).ask(
        HELLO, HELLO, reply, plot, Result(call="b", status="denied", text="No."), UserMessage("So?")
    )
    user, assistant, results = (message["content"] for message in stage.sent["messages"])
    assert len(user) == 2 and [part["type"] for part in assistant] == ["tool_use", "tool_use"]
    assert results[0]["content"] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}}
    ]
    assert [part.get("is_error") for part in results] == [False, True, None]
    assert results[2] == {"type": "text", "text": "So?"}


def test_an_overload_inside_the_stream_is_retried_and_a_refusal_is_not(stage, talk):
    stage.play("event: error\n", {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})
    stage.play(*stopped("refusal"))
    model = talk(SPEC)
    assert [model.fail().kind, model.fail().kind] == ["retry", "fatal"]
