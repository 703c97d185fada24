import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notebook_agent.models.providers import PROVIDERS, Endpoint, locate
from notebook_agent.models.wire import FORMATS
from notebook_agent.runtime.model import Request
from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Blob, Call, Reply, Result
from tests.models.stage import HELLO, KEY, LOOKUP

every_format = pytest.mark.parametrize("wire", FORMATS)
CALLING = Reply(model="m", calls=(Call("a", "lookup", "{}"),))
PLOT = Result(call="a", text="A plot", blobs=(Blob("image/png", "png"),))

texts = st.text('a"]} 東\n', max_size=3)
messages = st.one_of(
    st.builds(UserMessage, texts),
    st.builds(Reply, model=st.just("m"), text=texts),
    st.builds(Result, call=st.just("a"), text=texts),
    st.sampled_from([CALLING, PLOT]),
)
edits = st.tuples(st.integers(0, 12), st.integers(0, 3), st.lists(messages, max_size=3), texts)


def encoder(wire, provider="vllm", model="m", **options):
    return FORMATS[wire](Endpoint(PROVIDERS[provider], "http://unused.invalid", wire), model, options)


def request(*history, system="Be brief.", tools=(LOOKUP,), load=lambda blob: b"png"):
    return Request(system, tools, history, load)


@every_format
@given(st.lists(edits, max_size=8))
def test_the_cache_never_changes_what_is_sent(wire, changes):
    cached, history = encoder(wire), []
    for at, removed, added, system in changes:
        history[at : at + removed] = added
        body = cached.encode(request(*history, system=system))
        assert body == encoder(wire).encode(request(*history, system=system))
        assert json.loads(body)["model"] == "m"


@every_format
def test_a_growing_history_is_encoded_once_and_each_request_extends_the_last(wire):
    loads, history, last, cached = [], [HELLO], b"", encoder(wire)
    for _ in range(20):
        history += [CALLING, PLOT]
        body = cached.encode(request(*history, load=lambda blob: loads.append(blob) or b"png"))
        assert body.startswith(last[:-2])
        last = body
    assert len(loads) == 20


@every_format
@pytest.mark.parametrize("broken", ['{"code": "pri', "[1]", '{"i": NaN}', "", '{"s": "\ud83d'])
def test_broken_arguments_and_names_go_back_valid(wire, broken):
    body = encoder(wire).encode(request(HELLO, Reply(model="m", calls=(Call("a", "look up", broken),)), PLOT))
    sent = json.loads(body)
    if wire == "messages":
        call = sent["messages"][1]["content"][0]
        arguments = call["input"]
    else:
        call = sent["input"][2] if wire == "responses" else sent["messages"][2]["tool_calls"][0]["function"]
        arguments = json.loads(call["arguments"])
    assert arguments == ({"invalid_json": broken.replace("\ud83d", "?")} if broken else {})
    assert call["name"] == "look_up"


@every_format
def test_a_picture_whose_file_is_gone_is_left_out(wire, tmp_path):
    body = encoder(wire).encode(
        request(HELLO, CALLING, PLOT, load=lambda b: (tmp_path / b.name).read_bytes())
    )
    assert b"A plot" in body and b"base64" not in body


@every_format
def test_without_tools_nothing_mentions_them(wire):
    assert b"tool" not in encoder(wire, tool_choice="required").encode(request(HELLO, tools=()))


@pytest.mark.parametrize(
    ("wire", "provider", "expected"),
    [
        ("chat", "deepseek", {"reasoning_effort": "low", "max_tokens": 9}),
        ("chat", "azure", {"reasoning_effort": "low", "max_completion_tokens": 9}),
        ("chat", "openrouter", {"reasoning": {"effort": "low"}, "max_tokens": 9}),
        ("responses", "openai", {"reasoning": {"effort": "low"}, "max_output_tokens": 9}),
        (
            "messages",
            "anthropic",
            {"output_config": {"effort": "low"}, "thinking": {"type": "adaptive"}, "max_tokens": 9},
        ),
    ],
)
def test_effort_and_cap_have_one_name_for_every_format(wire, provider, expected):
    plain = json.loads(encoder(wire, provider).encode(request(HELLO)))
    tuned = encoder(wire, provider, reasoning_effort="low", max_tokens=9, top_k=3).encode(request(HELLO))
    assert json.loads(tuned) == plain | expected | {"top_k": 3}


def test_an_option_of_none_removes_a_default():
    assert b"stream_options" in encoder("chat").encode(request(HELLO))
    assert b"stream_options" not in encoder("chat", stream_options=None).encode(request(HELLO))


def test_claude_through_openrouter_is_asked_to_cache():
    assert b"cache_control" in encoder("chat", "openrouter", "anthropic/claude-x").encode(request(HELLO))
    assert b"cache_control" not in encoder("chat", "openrouter", "qwen/x").encode(request(HELLO))


def test_only_openais_own_host_gets_its_newer_fields(monkeypatch):
    def sent(wire):
        endpoint = locate(PROVIDERS["openai"], wire)
        return json.loads(FORMATS[wire](endpoint, "m", {"max_tokens": 9}).encode(request(HELLO)))

    assert "max_tokens" in sent("chat") and "prompt_cache_key" not in sent("responses")
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert "max_completion_tokens" in sent("chat") and "prompt_cache_key" in sent("responses")
