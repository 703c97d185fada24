import threading
from dataclasses import dataclass

import pytest

from notebook_agent import SettingError, TurnError
from tests.support.agents import Scripted


@dataclass
class Mean:
    grams: float


@pytest.mark.parametrize("answer", ['{"grams": 4.2}', '```json\n{"grams": 4.2}\n```'])
def test_the_result_has_the_type_and_only_that_turn_is_held_to_it(answer):
    agent = Scripted([answer, "words"])
    assert agent.run("go", result_type=Mean).result == Mean(4.2)
    assert '"grams"' in agent.sent()[0]
    assert agent.run("and now").result == "words"


def test_an_answer_that_does_not_fit_is_sent_back_with_the_fault():
    agent = Scripted(['{"grams": "heavy"}', '{"grams": 1}'])
    assert agent.run("go", result_type=Mean).result == Mean(1)
    assert "grams: Input should be a valid number" in agent.sent()[-1]


def test_an_answer_that_never_fits_is_unverified_and_can_be_resumed():
    agent = Scripted(["no", "no", "no", "3"])
    turn = agent.run("go", result_type=int)
    with pytest.raises(TurnError, match=r"unverified.*does not fit"):
        _ = turn.result
    assert agent.resume(result_type=int).result == 3


@pytest.mark.parametrize("kind", ["int", 3, threading.Event])
def test_what_is_no_json_type_is_refused_before_any_request(kind):
    with pytest.raises(SettingError, match="not a type that JSON can hold"):
        Scripted().run("go", result_type=kind)
