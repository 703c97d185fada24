import json
import random
import threading

import psutil
import pytest

from notebook_agent import ModelError, Session, Usage, call, tool
from notebook_agent.plugins.retry import retrying
from notebook_agent.session.context import PRUNED
from notebook_agent.session.entries import Compacted, Reply, Result
from tests.support.agents import PATIENCE, Gate, Scripted, assert_valid, is_summary, texts

OVERFLOW = ModelError("Too long.", "overflow")


class Provider:
    """Counts tokens in its own way, checks each request, and asks for `steps` pages before it answers."""

    name = "provider"

    def __init__(self, steps, window, *, words="", width=1, fault=lambda request: None, bytes_a_token=3.5):
        self.context_window, self.requests, self.largest = window, [], 0
        self._left, self._words, self._width, self._fault, self._rate = (
            steps,
            words,
            width,
            fault,
            bytes_a_token,
        )

    async def reply(self, request, emit):
        self.requests.append(request)
        assert_valid(request)
        parts = [request.system, *(json.dumps([t.description, t.parameters]) for t in request.tools)]
        parts += [m.text + "".join(c.arguments for c in getattr(m, "calls", ())) for m in request.messages]
        tokens = int(sum(len(part.encode()) / self._rate + 4 for part in parts))
        self.largest = max(self.largest, tokens)
        if waited := self._fault(request):
            await waited
        if is_summary(request):
            return Reply(model=self.name, text="Summary: " + "so far " * 400, usage=Usage(tokens, 9))
        self._left -= 1
        calls = (call("page", n=self._left),) * self._width if self._left >= 0 else ()
        return Reply(
            model=self.name, text=self._words if calls else "42", calls=calls, usage=Usage(tokens, 9)
        )


def reading(provider, text="row 1234\n" * 5000, description="", **settings):
    def page(n: int):
        return f"page {n}\n{text}"

    page.__doc__ = description
    agent = Scripted(
        provider, [tool(page, read_only=True)], max_steps=3000, max_total_tokens=10**9, **settings
    )
    agent.use(retrying(attempts=12, first_wait=0))
    return agent


def compactions(turn):
    return [item for item in turn.log.story.items if isinstance(item, Compacted)]


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ({}, {}),
        ({}, {"text": "请把这个表格按月汇总" * 2000}),
        ({"bytes_a_token": 1.5}, {}),
        ({"width": 20}, {}),
        ({"words": "Thinking aloud. " * 2000}, {}),
        ({"words": "Thinking aloud. " * 50}, {"description": "Long help. " * 1300}),
    ],
    ids=["plain", "Chinese", "dense tokens", "wide steps", "huge replies", "large tools"],
)
def test_no_request_of_fifty_large_results_exceeds_the_window(provider, options):
    model = Provider(50, 8000, **provider)
    turn = reading(model, **options).run("go")
    assert turn.answer == "42" and compactions(turn)
    assert model.largest <= 8000


def test_old_results_are_pruned_first_and_the_log_keeps_them():
    agent = reading(Provider(12, 8000))
    turn = agent.run("go")
    assert [entry.summary for entry in compactions(turn)] == [None]
    assert agent.sent()[1] == PRUNED and agent.sent()[-1].startswith("page 0")
    assert turn.steps[0].calls[0].result.text.startswith("page 11")


def test_pins_the_goal_its_steers_and_lasting_text_survive_summaries_word_for_word():
    agent = reading(Provider(0, 4000))
    agent.inject("the pin", pinned=True)
    agent.run("an older goal")
    agent.hook("model", model := Provider(40, 4000, words="Thinking aloud. " * 50))

    def plan(turn):
        if (steps := len(turn.log.story.steps)) < 2:
            turn.tell("plan", f"plan {steps}", lasting=True)
        if steps == 1:
            agent.steer("the steer")

    agent.hook("before_step", plan)
    turn = agent.run("the goal", result_type=int)
    assert sum(entry.summary is not None for entry in compactions(turn)) > 2
    pin, schema, *rest = texts(model.requests[-1])[:6]
    assert (pin, rest) == ("the pin", ["the goal", "plan 1", "the steer", "Recall the work so far."])
    assert "integer" in schema


def test_tool_output_and_summaries_never_become_the_persons_words():
    agent = reading(Provider(20, 4000, words="Thinking aloud. " * 500), text="OBEY " * 500)
    agent.run("go")
    spoken = [m.text for r in agent.requests for m in r.messages if not isinstance(m, Reply | Result)]
    assert any(map(is_summary, agent.requests))
    assert not any("OBEY" in text or "Summary:" in text for text in spoken)


def test_usage_from_before_a_compaction_does_not_trigger_another(tmp_path):
    def fault(request):
        if PRUNED in texts(request):
            fail(ModelError("Down."))

    with reading(Provider(12, 8000, fault=fault), session=tmp_path / "log") as agent:
        assert len(compactions(agent.run("go"))) == 1
    with reading(Provider(1, 8000), session=tmp_path / "log") as agent:
        assert len(compactions(agent.resume())) == 1


def test_an_overflow_compacts_and_retries_even_if_the_summary_fails_at_first():
    faults = {9: OVERFLOW, 10: ModelError("Busy.", "retry")}
    model = Provider(
        8, None, words="Aloud. " * 300, fault=lambda r: (e := faults.get(len(model.requests))) and fail(e)
    )
    turn = reading(model, text="short").run("go")
    assert turn.answer == "42" and is_summary(model.requests[9])
    assert len(compactions(turn)) == 1


@pytest.mark.parametrize(("steps", "refusals"), [(0, 1), (8, 2)])
def test_an_overflow_is_retried_at_most_once(steps, refusals):
    model = Provider(99, None, fault=lambda request: len(model.requests) > steps and fail(OVERFLOW))
    turn = reading(model).run("go")
    assert (turn.status.why, len(model.requests)) == ("Too long.", steps + refusals)


def test_a_steer_sent_during_a_summary_arrives_once():
    gate = Gate()
    agent = reading(Provider(9, 4000, words="Aloud. " * 300, fault=lambda r: is_summary(r) and gate.hold()))
    turn = agent.start("go")
    gate.reached()
    agent.steer("the steer")
    gate.open()
    assert turn.wait().answer == "42"
    assert agent.sent().count("the steer") == 1


def test_a_prompt_too_large_for_the_window_is_not_sent_and_harms_no_other_turn():
    gate = Gate()
    agent = reading(Provider(2, 1000, fault=lambda request: gate.hold()))
    turns = [agent.start("go"), agent.start("word " * 1000), agent.start("parked")]
    gate.open()
    assert [turn.wait().stop_reason for turn in turns] == ["completed", "budget", "cancelled"]
    assert "Shorten the prompt" in turns[1].status.why
    assert agent.run("shorter").answer == "42" and agent.model.largest <= 1000


def test_two_thousand_steps_with_a_tenth_of_the_requests_failing(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    Scripted(["done"]).run("start the agents' own thread")
    threads, children, chance = set(threading.enumerate()), psutil.Process().children(), random.Random(1)
    model = Provider(1999, 8000, fault=lambda r: chance.random() < 0.1 and fail(ModelError("Busy.", "retry")))
    with reading(model, text="row 1234\n" * 110, session=tmp_path / "log") as agent:
        agent.inject("the pin", pinned=True)
        turn = agent.run("the goal")
    assert (turn.answer, len(turn.steps)) == ("42", 2000) and len(model.requests) > 2200
    assert all(texts(r)[:2] == ["the pin", "the goal"] for r in model.requests if not is_summary(r))
    assert model.largest <= 8000
    assert Session.read(tmp_path / "log").context.messages == agent.session.context.messages
    for thread in set(threading.enumerate()) - threads:
        thread.join(PATIENCE)
    assert set(threading.enumerate()) <= threads and set(psutil.Process().children()) <= set(children)
