"""All three wire formats against the real llama.cpp server, with a model of 135M parameters."""

import asyncio
import json
import threading

import pytest

from notebook_agent.models import local
from notebook_agent.models.wire import FORMATS
from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Call, Reply, Result

QUESTION = UserMessage("Look up record 3.")


@pytest.fixture(params=FORMATS)
def spec(request, small, monkeypatch):
    server = local.serve(small)
    monkeypatch.setenv("LLAMA_BASE_URL", server.base_url)
    monkeypatch.setenv("LLAMA_API_KEY", server.key)
    return f"llamacpp-{request.param}:small"


def test_text_streams_and_is_counted(spec, small, talk):
    model = talk(spec, max_tokens=8, temperature=0)
    reply = model.ask(UserMessage("Tell me a long story."), tools=())
    assert len(model.events) > 1 and model.streamed("text") == reply.text
    assert reply.cut_off and reply.usage.output == 8 and reply.usage.input > 10
    assert model.model.context_window == local.serve(small).context_window


def test_a_call_and_its_result_make_a_round_trip(spec, talk):
    model = talk(spec, max_tokens=24, temperature=0, tool_choice="required")
    first = model.ask(QUESTION)
    assert first.calls[0] in model.events
    assert first.calls[0].name == "lookup" and "i" in json.loads(first.calls[0].arguments)

    results = [Result(call=call.id, text="blue " * 40) for call in first.calls]
    second = model.ask(QUESTION, first, *results, UserMessage("Go on."), UserMessage("Be quick."))
    assert second.usage.input > first.usage.input + 40
    assert second.usage.cached >= first.usage.input - 5


def test_another_models_cut_off_call_is_accepted(spec, talk):
    broken = Reply(model="other", text="Wait.", calls=(Call("a:1", "lookup", '{"i": '),), cut_off=True)
    assert talk(spec, max_tokens=1).ask(QUESTION, broken, Result(call="a:1", text="Cut off.")).usage.input


def test_an_overflow_is_recognised(spec, talk):
    assert talk(spec).fail(UserMessage("word " * 20_000)).kind == "overflow"


def test_a_wrong_key_is_fatal(spec, talk, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", "wrong")
    error = talk(spec).fail()
    assert error.kind == "fatal" and "LLAMA_API_KEY" in str(error)


def test_the_local_model_says_that_it_starts_is_free_and_comes_back(small, talk):
    model = talk(f"local:{small}", 2048, max_tokens=2)
    assert model.ask().usage.cost == 0.0
    assert model.streamed("status") == "Starting local:SmolLM2-135M-Instruct"
    assert model.model.context_window == 2048

    server = local.serve(small)
    model.run(model.model.close())
    assert local.serve(small) is server
    server.close()
    assert model.ask().usage.output == 2


def test_a_missing_local_model_is_fatal(talk, tmp_path):
    error = talk(f"local:{tmp_path}/gone.gguf").fail()
    assert error.kind == "fatal" and "gone.gguf" in str(error)


def test_a_start_can_be_cancelled(talk, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(local, "serve", lambda name, window: loaded.wait(20))
    model = talk("local")

    async def cancel_at_the_status():
        task = asyncio.create_task(model.model.prepare(lambda status: task.cancel()))
        await asyncio.wait([task], timeout=10)
        return task.cancelled()

    assert model.run(cancel_at_the_status())
    loaded.set()
