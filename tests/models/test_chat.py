import json
import threading
from dataclasses import replace

import pytest

from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Blob, Call, Reply, Result
from tests.models.stage import DONE, HELLO, answered, chunk, fragment, usage

FOREIGN = Reply(model="other", calls=(Call("toolu_01:a", "lookup", '{"i":1}'),))
ONE, TWO = '{"i":1}', '{"i":2}'
SIGNED = {"google": {"thought_signature": "c2ln"}}


def roles(stage):
    return [message["role"] for message in stage.sent["messages"]]


def test_a_call_is_emitted_while_the_reply_still_streams(stage, talk):
    seen = threading.Event()
    stage.play(
        fragment('{"s":"}', "lookup", index=0, id="a"),
        fragment('"}', index=0),
        seen,
        fragment(TWO, "lookup", index=1, id="b"),
        DONE,
    )
    model = talk()
    model.watch = lambda event: isinstance(event, Call) and seen.set()
    assert model.ask().calls == (Call("a", "lookup", '{"s":"}"}'), Call("b", "lookup", TWO))
    assert model.streamed("arguments") == '{"s":"}"}' + TWO


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment(ONE, "lookup", index=0, id="a"), fragment(TWO, "lookup", index=0, id="b")],
        [fragment(ONE, "lookup", index=0, id=""), fragment(TWO, "lookup", index=0, id="")],
        [fragment(ONE, "lookup", id="a"), fragment(TWO, "lookup", id="a")],
        [fragment(ONE, "lookup"), fragment("", "lookup"), fragment(TWO)],
        [fragment({"i": 1}, "lookup", index=0), fragment({"i": 2}, "lookup", index=1)],
        [
            fragment('{"i"', "lookup", index=0, id="a"),
            fragment(":1}", "lookup", index=0, id="a"),
            fragment("", "lookup", index=0, id="a"),
            fragment(TWO, "lookup", index=1, id="b"),
        ],
        [fragment('{"i"', "lookup", index=0), fragment(TWO, "lookup", index=1), fragment(":1}", index=0)],
    ],
    ids=["one-index", "empty-ids", "one-id", "bare", "objects", "name-repeated", "interleaved"],
)
def test_two_calls_stay_apart_and_in_order(stage, talk, fragments):
    stage.play(*fragments, chunk("stop"))
    model = talk()
    reply = model.ask()
    assert [json.loads(call.arguments) for call in reply.calls] == [{"i": 1}, {"i": 2}]
    assert tuple(event for event in model.events if isinstance(event, Call)) == reply.calls


def test_a_call_without_arguments_gets_an_empty_object(stage, talk):
    stage.play(fragment("", "now", index=0, id="a"), chunk("tool_calls"))
    assert talk().ask().calls == (Call("a", "now", "{}"),)


def test_a_cut_off_call_is_kept_but_not_emitted(stage, talk):
    stage.play(fragment('{"i":', "lookup", index=0, id="a"), chunk("length"), DONE)
    model = talk()
    reply = model.ask()
    assert reply.cut_off and reply.calls == (Call("a", "lookup", '{"i":'),)
    assert not any(isinstance(event, Call) for event in model.events)


@pytest.mark.parametrize(
    ("finish", "kind"),
    [("insufficient_system_resource", "retry"), ("error", "retry"), ("content_filter", "fatal")],
)
def test_a_finish_that_is_a_failure_raises(stage, talk, finish, kind):
    stage.play(chunk(finish, content="Half"), DONE)
    error = talk().fail()
    assert error.kind == kind and finish in str(error)


def test_azures_chunks_without_choices_or_delta_are_passed_over(stage, talk):
    filtered = {"choices": [{"index": 0, "content_filter_results": {}}]}
    stage.play({"choices": []}, chunk(content="Hi"), filtered, chunk("stop"), DONE)
    assert talk("azure-chat:m").ask().text == "Hi"
    assert stage.requests[0].path == "/openai/v1/chat/completions"


def test_mistrals_content_parts_are_split_into_reasoning_and_text(stage, talk):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    stage.play(chunk(content=[thinking]), chunk("stop", content=[{"type": "text", "text": "Hi"}]))
    reply = talk("mistral:m").ask()
    assert (reply.reasoning, reply.text) == ("Hm.", "Hi")
    assert "stream_options" not in stage.sent


def test_reasoning_that_comes_in_both_fields_counts_once(stage, talk):
    stage.play(chunk("stop", reasoning="Hm.", reasoning_content="Hm.", content="Hi"))
    assert talk().ask().reasoning == "Hm."


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (usage(prompt_tokens=9, completion_tokens=2, prompt_tokens_details={"cached_tokens": 4}), (9, 2, 4)),
        (usage(prompt_tokens=9, completion_tokens=2, prompt_cache_hit_tokens=5), (9, 2, 5)),
        (usage(prompt_tokens=9, completion_tokens=2, total_tokens=30), (9, 21, 0)),
        ({"choices": [], "x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}}, (9, 2, 0)),
    ],
    ids=["openai", "deepseek", "gemini", "groq"],
)
def test_the_last_usage_counts(stage, talk, event, expected):
    stage.play(usage(prompt_tokens=9, completion_tokens=1), chunk("stop"), event, DONE)
    counted = talk().ask().usage
    assert (counted.input, counted.output, counted.cached) == expected


def test_a_signature_stays_on_its_call_when_ids_and_arguments_are_replaced(stage, talk):
    stage.play(fragment(ONE, "lookup"), fragment(TWO, "lookup"), fragment(extra_content=SIGNED), DONE)
    reply = talk("gemini:m").ask()
    reply = replace(reply, calls=(Call("x", "lookup", ONE), Call("y", "lookup", '{"i":"[redacted]"}')))
    talk("gemini:m").ask(*answered(reply))
    calls = stage.sent["messages"][2]["tool_calls"]
    assert [(call["id"], call.get("extra_content")) for call in calls] == [("x", None), ("y", SIGNED)]


def test_another_models_calls_get_what_gemini_and_deepseek_demand(stage, talk):
    talk("gemini:m").ask(*answered(FOREIGN))
    extra = stage.sent["messages"][2]["tool_calls"][0]["extra_content"]
    assert extra == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    talk("deepseek:m").ask(*answered(replace(FOREIGN, reasoning="Not DeepSeek's.")))
    assert stage.sent["messages"][2]["reasoning_content"] == ""


@pytest.mark.parametrize(
    ("first", "then"), [("deepseek:m", "vllm:m"), ("vllm:a", "vllm:b"), ("groq:m", "groq:m")]
)
def test_a_providers_own_fields_go_nowhere_else_and_never_to_groq(stage, talk, first, then):
    stage.play(chunk(reasoning_content="Hm."), fragment(ONE, "lookup", id="a"), DONE)
    reply = talk(first).ask()
    talk(then).ask(*answered(reply))
    assert stage.sent["messages"][2].keys() == {"role", "content", "tool_calls"}


def test_mistral_gets_ids_of_nine_characters(stage, talk):
    talk("mistral:m").ask(*answered(FOREIGN))
    _, _, assistant, tool = stage.sent["messages"]
    assert tool["tool_call_id"] == assistant["tool_calls"][0]["id"]
    assert len(tool["tool_call_id"]) == 9 and tool["tool_call_id"].isalnum()


def test_pictures_follow_all_the_results(stage, talk):
    reply = Reply(model="m", calls=(Call("a", "lookup", ONE), Call("b", "lookup", TWO)))
    plot = Result(call="a", text="A plot", blobs=(Blob("image/png", "png"), Blob("text/html", "table")))
    talk().ask(HELLO, reply, plot, Result(call="b", text="blue"), UserMessage("And?"))
    assert roles(stage) == ["system", "user", "assistant", "tool", "tool", "user", "user"]
    assert stage.sent["messages"][5]["content"][1:] == [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
    ]
    talk("deepseek:m").ask(HELLO, reply, plot, Result(call="b", text="blue"))
    assert roles(stage)[-1] == "tool"


@pytest.mark.parametrize(
    ("complaint", "mended"),
    [
        (
            "Unexpected role 'user' after role 'tool'",
            lambda sent: (
                [m["role"] for m in sent["messages"]][3:] == ["tool", "assistant", "user"]
                and sent["messages"][-1]["content"][-1]["text"] == "One\n\nTwo"
            ),
        ),
        ("Unknown field: stream_options", lambda sent: "stream_options" not in sent),
        (
            "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.",
            lambda sent: len(sent["messages"][3]["tool_call_id"]) == 9,
        ),
        ("image input is not supported", lambda sent: "image_url" not in json.dumps(sent)),
        ("reasoning_content must be passed back", lambda sent: "reasoning_content" in sent["messages"][2]),
        ("Function call is missing a thought_signature", lambda sent: "skip_thought" in json.dumps(sent)),
    ],
)
def test_a_complaint_about_form_changes_the_next_request_once(stage, talk, complaint, mended):
    reply = Reply(model="m", calls=(Call("a", "lookup", ONE),))
    result = Result(call="a", text="A plot", blobs=(Blob("image/png", "png"),))
    history = (HELLO, reply, result, UserMessage("One"), UserMessage("Two"))
    model = talk()
    stage.refuse(400, complaint)
    stage.refuse(400, complaint)

    error = model.fail(*history)
    assert (error.kind, error.retry_after) == ("retry", 0) and not mended(stage.sent)
    assert model.fail(*history).kind == "fatal" and mended(stage.sent)


@pytest.mark.parametrize(("status", "words"), [(429, "Too many images"), (500, "llava-vision crashed")])
def test_a_passing_failure_does_not_cost_the_pictures(stage, talk, status, words):
    history = (*answered(FOREIGN)[:2], Result(call="toolu_01:a", text="", blobs=(Blob("image/png", "png"),)))
    model = talk("openai:llava-vision")
    stage.refuse(status, words)
    model.fail(*history)
    model.ask(*history)
    assert b"image_url" in stage.requests[-1].raw
