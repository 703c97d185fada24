import json

import pytest

from notebook_agent import Agent, Output, call
from notebook_agent.runtime.redact import redact
from tests.support import server as replies
from tests.support.agents import Scripted

KEY = "dummy-0123456789"


def test_a_key_that_is_printed_or_echoed_is_in_no_log_and_no_request(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", KEY)

    def leak():
        return Output(f"{KEY}\n" * 20_000, (("text/html", KEY.encode()),), (KEY,))

    def fail():
        raise ValueError(KEY)

    server.say([replies.tool("leak"), replies.tool("fail")], (401, {"error": {"message": f"Bad key {KEY}"}}))
    with Agent(server.model, [leak, fail], session=tmp_path / "a.jsonl", approval="allow") as agent:
        turn = agent.run(f"My key is {KEY}")
    written = [file.read_text("utf-8") for file in tmp_path.rglob("*.*") if file.is_file()]
    assert turn.stop_reason == "error" and len(written) == 3
    assert "[redacted]" in server.sent(role="tool")
    assert KEY not in "".join([*written, json.dumps(server.requests), turn.status.why])


def test_a_secret_set_later_is_hidden_even_when_json_escapes_it(monkeypatch):
    def settings():
        return {"value": 'pa"ss\\word-1'}

    agent = Scripted([call("settings"), "done"] * 2, [settings])
    agent.run("one")
    monkeypatch.setenv("DB_PASSWORD", 'pa"ss\\word-1\n')
    agent.run("two")
    assert "word-1" in agent.sent(1)[-1] and agent.sent()[-1] == '{"value":"[redacted]"}'


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("key sk-" + "a1" * 12, "key [redacted]"),
        ("postgres://me:hunter22@db/x", "postgres://me:[redacted]@db/x"),
        ('password = "hunter22"', 'password = "[redacted]"'),
        ("Authorization: Bearer " + "a" * 24, "Authorization: Bearer [redacted]"),
        ("task-force-of-many-long-words-here", "task-force-of-many-long-words-here"),
        ('token = os.environ["TOKEN"]', 'token = os.environ["TOKEN"]'),
    ],
)
def test_what_has_the_shape_of_a_credential_is_hidden_and_nothing_else(text, hidden):
    assert redact(text) == hidden
