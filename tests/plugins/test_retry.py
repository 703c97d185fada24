import asyncio

import pytest

from notebook_agent import ModelError
from notebook_agent.plugins import retry
from notebook_agent.session.entries import Notice
from tests.support.agents import Scripted

BUSY = ModelError("Busy.", "retry")


@pytest.fixture
def waits(monkeypatch):
    seen, sleep = [], asyncio.sleep

    async def at_once(seconds):
        seen.extend(filter(None, [seconds]))
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", at_once)
    return seen


def test_waits_double_with_jitter_in_sight_of_the_person_and_then_the_turn_fails(waits):
    turn = Scripted(lambda request: BUSY).run("go")
    assert (turn.stop_reason, turn.status.why) == ("error", "Busy.")
    assert waits == pytest.approx([0.5, 1, 2, 4, 8], rel=0.25) and waits != [0.5, 1, 2, 4, 8]
    assert [item.text[:14] for item in turn.log.story.items] == [f"Attempt {n} of 6" for n in range(1, 6)]


def test_the_server_may_name_the_wait_and_a_retry_is_no_step(waits):
    turn = Scripted([ModelError("Later.", "retry", 7), "done"], max_steps=1).run("go")
    assert (turn.answer, waits) == ("done", [7])


@pytest.mark.parametrize("error", [ModelError("Bad key."), ModelError("", "retry", 3600), KeyError("bug")])
def test_what_waiting_cannot_mend_is_not_retried(error):
    agent = Scripted([error, "done"])
    assert (agent.run("go").stop_reason, len(agent.requests)) == ("error", 1)


def test_a_wait_can_be_cancelled():
    agent = Scripted([ModelError("Later.", "retry", retry.MAX_WAIT)])
    turn = agent.start("go")
    agent.until(Notice)
    agent.cancel()
    assert turn.wait(20).stop_reason == "cancelled"


def test_a_steer_sent_during_the_wait_arrives_once(waits):
    agent = Scripted([BUSY, BUSY, "done"])
    steers = ["two", "one"]
    agent.hook("observe", lambda event: isinstance(event, Notice) and agent.steer(steers.pop()))
    agent.run("go")
    assert agent.sent() == ["go", "one", "two"]
