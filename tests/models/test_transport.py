import asyncio
import itertools
import json
import time

import pytest

from tests.models.stage import DONE, KEY, Answer, chunk


def paced(pieces):
    for piece in pieces:
        time.sleep(0.02)
        yield piece


@pytest.mark.parametrize("spec", ["openai:m", "openai-responses:m", "anthropic:m"])
def test_requests_share_a_connection(stage, talk, spec):
    model = talk(spec)
    for _ in range(3):
        model.ask()
    assert len({seen.port for seen in stage.requests}) == 1


def test_llama_cpps_connections_are_not_used_twice(stage, talk):
    stage.answers.append(Answer([chunk("stop"), DONE], headers={"Server": "llama.cpp"}))
    model = talk()
    model.ask()
    model.ask()
    assert len({seen.port for seen in stage.requests}) == 2


@pytest.mark.parametrize("spec", ["deepseek:m", "anthropic:m", "m@{url}"])
def test_openais_key_and_headers_go_to_no_one_else(stage, talk, monkeypatch, spec):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", "X-Team: private\nauthorization: private\nuser-agent: private"
    )
    talk(spec.format(url=stage.url)).ask()
    assert stage.visits and "private" not in json.dumps([s.headers for s in stage.requests + stage.visits])
    assert (KEY in json.dumps(stage.requests[0].headers)) == (":" in spec)


def test_openai_gets_its_own_headers(stage, talk, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: data")
    talk().ask()
    headers = stage.requests[0].headers
    assert (headers["openai-organization"], headers["x-team"]) == ("org", "data")
    assert headers["authorization"] == f"Bearer {KEY}-openai"


def test_openai_elsewhere_is_chat_and_needs_no_key(stage, talk, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert talk().ask().text == "Fine."
    assert (
        stage.requests[0].path == "/v1/chat/completions" and "authorization" not in stage.requests[0].headers
    )


def test_a_corrected_url_and_key_are_used_at_once(stage, talk, monkeypatch, nowhere):
    model = talk("deepseek:m")
    monkeypatch.setenv("DEEPSEEK_BASE_URL", nowhere)
    model.fail()
    monkeypatch.setenv("DEEPSEEK_BASE_URL", f"{stage.url}/?tenant=7")
    model.ask()
    monkeypatch.setenv("DEEPSEEK_API_KEY", " corrected\n")
    model.ask()
    assert stage.requests[-1].headers["authorization"] == "Bearer corrected"
    assert stage.requests[-1].path == "/v1/chat/completions?tenant=7"


def test_loopback_does_not_go_through_a_proxy(stage, talk, monkeypatch, nowhere):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, nowhere.removesuffix("/v1"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert talk().ask().text == "Fine."


def test_a_redirect_is_not_followed_with_the_key(stage, talk):
    stage.refuse(307, "Moved", {"Location": f"{stage.root}/other/messages"})
    assert "redirects" in str(talk("anthropic:m").fail())
    assert len(stage.requests) == 1


@pytest.mark.parametrize("filler", [": keep-alive\n\n", {"type": "ping"}])
def test_keep_alives_do_not_hide_a_stall(stage, talk, filler):
    stage.answers.append(Answer(paced(itertools.repeat(filler, 500))))
    error = talk(stall_timeout=0.2).fail()
    assert error.kind == "retry" and "sent nothing for 0.2 s" in str(error)


def test_a_slow_stream_is_not_a_stall(stage, talk):
    stage.answers.append(Answer(paced([*[chunk(content="a")] * 60, DONE])))
    assert talk(stall_timeout=1).ask().text == "a" * 60


def test_a_stream_that_stays_open_after_its_end_is_a_reply(stage, talk):
    stage.play(chunk("stop", content="Hi"), DONE, stage.over)
    started = time.monotonic()
    assert talk().ask().text == "Hi"
    assert time.monotonic() - started < 15


@pytest.mark.parametrize("end", [None, "data: {broken\n\n", 'data: {"choices": [7]}\n\n'])
def test_a_broken_stream_is_retried(stage, talk, end):
    stage.play(chunk(content="Half"), end, chunk("stop"), DONE)
    assert talk().fail().kind == "retry"


def test_a_cancel_ends_the_request_and_the_model_goes_on(stage, talk):
    stage.play(chunk(content="Half"), stage.over)
    model = talk()

    async def cancel_midway():
        task = asyncio.create_task(model.model.reply(model.request(), lambda event: task.cancel()))
        await asyncio.wait([task], timeout=15)
        return task.cancelled()

    assert model.run(cancel_midway())
    assert model.ask().text == "Fine."


def test_requests_can_overlap(stage, talk):
    model = talk()

    async def together():
        return await asyncio.gather(*(model.model.reply(model.request(), lambda e: None) for _ in range(4)))

    assert [reply.text for reply in model.run(together())] == ["Fine."] * 4


@pytest.mark.parametrize(
    "pieces",
    [
        [f"data:{json.dumps(chunk('stop', content='東🙂'), ensure_ascii=False)}\r\n\r\n"],
        [
            bytes([b])
            for b in f"data: {json.dumps(chunk('stop', content='東🙂'), ensure_ascii=False)}".encode()
        ],
        ['data: {"choices":\n', 'data: [{"delta": {"content": "東🙂"}}]}\n\n', DONE],
        [chunk(content="東\ud83d"), chunk("stop", content="\ude42")],
        [json.dumps({"choices": [{"message": {"content": "東🙂"}, "finish_reason": "stop"}]}, indent=1)],
    ],
    ids=["crlf", "no-line-end", "two-lines", "split-character", "not-streamed"],
)
def test_text_survives_odd_framing(stage, talk, pieces):
    stage.play(*pieces)
    assert talk().ask().text == "東🙂"
