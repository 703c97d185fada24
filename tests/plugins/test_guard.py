import itertools

import pytest

from notebook_agent import call
from notebook_agent.plugins.guard import WARNING
from tests.support.agents import Scripted

A, B = call("lookup", i=1), call("lookup", i=2)


@pytest.mark.parametrize(("cycle", "warned", "stopped"), [([A], 3, 5), ([A, B], 6, 10)])
def test_a_cycle_is_warned_of_once_and_then_stopped(cycle, warned, stopped):
    agent = Scripted(itertools.cycle(cycle))
    turn = agent.run("go")
    assert (turn.stop_reason, len(turn.steps)) == ("stuck", stopped)
    assert agent.sent(warned)[-1] == WARNING and agent.sent().count(WARNING) == 1


def test_a_model_that_heeds_the_warning_goes_on():
    assert Scripted([A, A, A, B, A, A, "done"]).run("go").answer == "done"


@pytest.mark.parametrize("padding", ["", "." * 50_000], ids=["short", "differing where it is cut"])
def test_the_same_call_with_changing_results_is_progress(padding):
    counter = itertools.count()

    def poll():
        return f"{padding}{next(counter)}{padding}"

    agent = Scripted([*[call("poll")] * 7, "done"], [poll])
    assert agent.run("go").answer == "done" and WARNING not in agent.sent()


def test_a_stuck_turn_can_be_resumed():
    agent = Scripted([*[A] * 6, "done"])
    assert agent.run("go").stop_reason == "stuck"
    assert agent.resume().answer == "done"
