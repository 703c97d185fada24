import itertools
import threading

import pytest

from notebook_agent import ScriptedModel, Usage, call
from notebook_agent.session.entries import Reply
from tests.support.agents import Gate, Scripted, statuses


def endless(usage=Usage(1000, 0, cost=1.0)):  # noqa: B008
    return (Reply(model="m", calls=(call("lookup", i=i),), usage=usage) for i in itertools.count())


@pytest.mark.parametrize(
    ("setting", "value", "steps"), [("max_steps", 3, 3), ("max_total_tokens", 3800, 3), ("max_cost", 2.5, 3)]
)
def test_a_spent_budget_stops_the_turn_and_a_resume_starts_a_fresh_one(setting, value, steps):
    agent = Scripted(endless(), **{setting: value})
    turn = agent.run("go")
    assert (turn.stop_reason, len(turn.steps)) == ("budget", steps)
    assert setting in turn.status.why
    assert len(agent.resume().steps) == 2 * steps


def test_a_request_that_the_money_left_cannot_pay_for_is_not_made():
    model = ScriptedModel(endless())
    model.price = lambda usage: 1.0
    turn = Scripted(model, max_cost=2.5).run("go")
    assert (turn.stop_reason, turn.usage.cost) == ("budget", 2)


def test_tokens_are_estimated_where_a_server_reports_none_and_the_cost_stays_unknown():
    turn = Scripted(endless(Usage()), max_total_tokens=2000).run("go")
    assert "max_total_tokens" in turn.status.why
    assert 0 < turn.usage.total <= 2000 and turn.usage.cost is None


def test_time_runs_out_in_the_middle_of_a_call():
    turn = Scripted([call("slow")], [Gate().tool()], max_seconds=0.3).run("go")
    assert (turn.stop_reason, statuses(turn)) == ("budget", ["cancelled"])
    assert "max_seconds" in turn.status.why


def test_waiting_for_the_person_spends_no_time():
    def slow_person(approval):
        return not threading.Event().wait(0.6)

    turn = Scripted([call("save", text="x"), "done"], approval=slow_person, max_seconds=0.5).run("go")
    assert turn.answer == "done"
