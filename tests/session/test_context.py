import itertools

from notebook_agent import Agent, Usage, call
from notebook_agent.session.context import estimate
from notebook_agent.session.entries import Reply
from tests.support import server as replies
from tests.support.agents import Scripted, lookup


def test_requests_only_grow_at_the_end_through_a_restart(tmp_path):
    requests = []
    for prompt in ("Średnia dla 東京 🙂", "again\r\n\u2028"):
        with Scripted(
            [call("lookup", i=1), call("save", text="x"), "done"], session=tmp_path / "log"
        ) as agent:
            agent.inject("note")
            agent.run(prompt)
        requests += agent.requests
    for before, after in itertools.pairwise(requests):
        assert (before.system, before.tools) == (after.system, after.tools)
        assert after.messages[: len(before.messages)] == before.messages
    assert {"Średnia dla 東京 🙂", "again\r\n\u2028"} < set(agent.sent())


def test_reasoning_is_sent_back_after_a_restart(server, tmp_path):
    server.say([replies.Reasoning("Need row 5."), replies.tool("lookup", i=5)], "done", "again")
    for prompt in ("one", "two"):
        with Agent(server.model, [lookup], session=tmp_path / "log") as agent:
            assert agent.run(prompt).stop_reason == "completed"
    assert server.requests[-1]["messages"][2]["reasoning_content"] == "Need row 5."


def test_chinese_is_estimated_at_a_token_a_character():
    assert 900 <= estimate("请把这个表格按月汇总" * 100) <= 1100


def test_the_estimate_is_corrected_by_what_the_provider_counted():
    agent = Scripted([Reply(model="m", text="done", usage=Usage(2500, 1))])
    agent.run("1 " * 1500)
    context = agent.session.context
    assert 2500 < context.tokens < 2550 and context.scaled(100) > 190


def test_a_count_far_below_the_estimate_is_not_believed():
    agent = Scripted([Reply(model="m", text="done", usage=Usage(100, 1))])
    agent.run("word " * 3000)
    assert agent.session.context.tokens > 5000
