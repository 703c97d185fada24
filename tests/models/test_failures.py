import json
import time
import traceback
from email.utils import formatdate

import pytest

from tests.models.stage import KEY, Answer, chunk


def gemini(message, *details):
    return [{"error": {"code": 429, "message": message, "details": details}}]


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, "Your input exceeds the context window of this model.", "overflow"),
        (400, "This model's maximum context length is 8 tokens.", "overflow"),
        (400, "input length and `max_tokens` exceed context limit", "overflow"),
        (400, [{"error": {"message": "The input token count (9) exceeds the maximum (8)."}}], "overflow"),
        (400, "Please reduce the length of the messages or completion.", "overflow"),
        (400, {"object": "error", "type": "invalid_request_prompt_too_long", "message": "No."}, "overflow"),
        (500, {"error": {"type": "exceed_context_size_error"}}, "overflow"),
        (200, {"error": "The number of tokens to keep is greater than the context length"}, "overflow"),
        (400, "the prompt is longer than the context length", "overflow"),
        (
            400,
            {"error": {"message": "Provider error", "metadata": {"raw": "prompt is too long"}}},
            "overflow",
        ),
        (400, {"error": {"code": "tool_use_failed", "failed_generation": "prompt is too long"}}, "retry"),
        (408, "Timed out", "retry"),
        (500, "Oops", "retry"),
        (503, None, "retry"),
        (429, gemini("You exceeded your current quota", {"quotaId": "RequestsPerMinute"}), "retry"),
        (429, gemini("You exceeded your current quota", {"quotaId": "RequestsPerDayPerProject"}), "fatal"),
        (429, {"error": {"code": "credit_balance_exhausted"}}, "fatal"),
        (429, {"error": {"code": "project_spend_limit_exceeded"}}, "fatal"),
        (429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, "fatal"),
        (400, "Your credit balance is too low", "fatal"),
        (402, "Insufficient Balance", "fatal"),
        (403, "Not in your region", "fatal"),
    ],
)
def test_a_complaint_has_the_right_kind(stage, talk, status, body, kind):
    stage.refuse(status, body)
    assert talk().fail().kind == kind
    assert len(stage.requests) == 1


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"code": 502, "message": "Upstream went away"}, "retry"),
        ({"code": 402, "message": "No funds"}, "fatal"),
        ({"type": "invalid_request_error", "message": "Bad field"}, "fatal"),
        ({"message": "Failed", "metadata": {"error_type": "context_length_exceeded"}}, "overflow"),
    ],
)
def test_an_error_inside_a_stream_has_the_right_kind(stage, talk, error, kind):
    stage.play(chunk(content="Half"), chunk("error") | {"error": error})
    raised = talk().fail()
    assert raised.kind == kind and error["message"] in str(raised)


@pytest.mark.parametrize(("remaining", "kind"), [("500", "overflow"), ("20", "retry")])
def test_a_rate_limit_with_the_minute_unspent_means_shrink(stage, talk, remaining, kind):
    headers = {"x-ratelimit-limit-tokens-minute": "500", "x-ratelimit-remaining-tokens-minute": remaining}
    stage.refuse(429, {"message": "Rate limit exceeded", "code": "1300"}, headers)
    assert talk("mistral:m").fail().kind == kind


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, "Slow down", 0.25),
        ({"retry-after": "600"}, "Slow down", 600),
        ({"retry-after": "soon"}, "Slow down", None),
        ({}, gemini("Slow down", {"retryDelay": "17s"}), 17),
    ],
)
def test_the_servers_wait_is_passed_on(stage, talk, headers, body, seconds):
    stage.refuse(429, body, headers)
    assert talk().fail().retry_after == seconds


def test_a_wait_can_be_a_date(stage, talk):
    stage.refuse(503, "Down", {"retry-after": formatdate(time.time() + 100, usegmt=True)})
    assert 80 < talk().fail().retry_after <= 100


@pytest.mark.parametrize("status", [401, 400, 500, 200])
def test_an_echoed_key_is_in_no_message_or_traceback(stage, talk, status):
    stage.refuse(status, f"{'x' * 380} Incorrect key {KEY}-deepseek")
    error = talk("deepseek:m").fail()
    assert "Incorrect key" in str(error)
    assert KEY[:5] not in "".join(traceback.format_exception(error)) + json.dumps(vars(error))


@pytest.mark.parametrize(
    ("status", "body", "next_step"),
    [
        (401, "No.", "Set GEMINI_API_KEY"),
        (
            400,
            [{"error": {"message": "API key not valid. Please pass a valid API key."}}],
            "Set GEMINI_API_KEY",
        ),
        (404, "No.", "does not serve m"),
        (400, "Model Not Exist", "Check the model's name"),
    ],
)
def test_a_wrong_key_or_model_names_the_next_step(stage, talk, status, body, next_step):
    stage.refuse(status, body)
    error = talk("gemini:m").fail()
    assert error.kind == "fatal" and next_step in str(error)


def test_a_web_page_is_not_taken_for_a_reply(stage, talk):
    stage.answers.append(Answer(["<html>\nSign in\n</html>"]))
    error = talk().fail()
    assert error.kind == "fatal" and "Check the URL" in str(error)


@pytest.mark.parametrize("window", [None, 1000])
def test_a_server_that_was_never_there_is_fatal(talk, window):
    error = talk("vllm:m", window).fail()
    assert error.kind == "fatal" and "Start the server, or correct VLLM_BASE_URL" in str(error)


def test_a_server_that_has_gone_away_is_waited_for(stage, talk):
    stage.answers.append(Answer([chunk("stop")], headers={"Connection": "close"}))
    model = talk()
    model.ask()
    stage.shutdown()
    stage.socket.close()
    error = model.fail()
    assert error.kind == "retry" and "Cannot connect" in str(error)
