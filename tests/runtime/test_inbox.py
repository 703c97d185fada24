import pytest

from notebook_agent import ModelError, SettingError, call
from notebook_agent.session.entries import Transition
from tests.support.agents import Gate, Scripted, lines, statuses


def test_each_follow_up_opens_a_turn_of_its_own_in_order():
    gate = Gate()
    agent = Scripted([gate.then("a"), "b", "c"])
    turns = [agent.start("one"), agent.follow_up("two"), agent.follow_up("three")]
    gate.open()
    assert [turn.wait().answer for turn in turns] == ["a", "b", "c"]
    assert agent.sent(1) == ["one", "a", "two"]


def test_steers_come_together_after_all_results_of_the_step():
    gate = Gate()
    agent = Scripted([[call("slow"), call("slow")], "done"], [gate.tool()])
    turn = agent.start("go")
    gate.reached()
    assert agent.steer("left") is agent.steer("right") is turn
    gate.open()
    assert turn.wait().answer == "done"
    assert agent.sent() == ["go", "slow is done", "slow is done", "left", "right"]
    assert [(d.message.text, d.step) for d in turn.log.deliveries] == [("left", 2), ("right", 2)]


def test_a_turn_cannot_complete_while_a_steer_waits():
    gate = Gate()
    agent = Scripted([gate.then("early"), "late"])
    turn = agent.start("go")
    gate.reached()
    agent.steer("also this")
    gate.open()
    assert turn.wait().answer == "late"
    assert agent.sent() == ["go", "early", "also this"]


def test_a_steer_wakes_an_idle_agent_and_a_note_does_not():
    agent = Scripted(["done"])
    agent.inject("note")
    assert agent.turn is None
    assert agent.steer("go").wait().answer == "done"
    assert agent.sent() == ["note", "go"]


def test_a_note_causes_no_request_of_its_own():
    gate = Gate()
    agent = Scripted([gate.then("a"), "b"])
    turn = agent.start("one")
    gate.reached()
    agent.inject("note")
    gate.open()
    assert turn.wait().answer == "a"
    agent.run("two")
    assert agent.sent() == ["one", "a", "note", "two"]


def test_a_steer_declines_an_open_approval_with_its_text():
    agent = Scripted([call("save", text="x"), "fine"], approval="ask")
    turn = agent.start("go")
    agent.asked()
    agent.steer("not there")
    assert statuses(turn.wait()) == ["denied"]
    assert agent.sent() == ["go", "The user declined this call: not there", "not there"]
    assert agent.effects == []


def test_a_message_is_in_the_log_when_the_call_returns(tmp_path):
    with Scripted(session=tmp_path / "log") as agent:
        agent.inject("note")
        assert lines(tmp_path / "log")[-1]["text"] == "note"


def test_stop_parks_the_queue_for_the_next_turn_unless_it_is_withdrawn():
    gate = Gate()
    agent = Scripted([gate.then("never"), "done"])
    first = agent.start("one")
    gate.reached()
    agent.steer("steer")
    queued, unwanted = agent.follow_up("two"), agent.inject("unwanted")
    agent.cancel()
    assert first.wait().stop_reason == queued.wait().stop_reason == "cancelled"
    assert "parked" in queued.status.why
    assert agent.withdraw(unwanted)
    agent.run("three")
    assert agent.sent() == ["one", "steer", "two", "three"]
    assert not agent.withdraw(queued.message)


def test_a_failed_turn_parks_the_turns_behind_it():
    gate = Gate()
    agent = Scripted([gate.then(ModelError("No."))])
    agent.start("one")
    second = agent.follow_up("two")
    gate.open()
    assert "parked" in second.wait().status.why
    assert [message.text for message in agent.inbox.waiting] == ["two"]


def test_cancelling_a_queued_turn_withdraws_only_its_message():
    gate = Gate()
    agent = Scripted([gate.then("a"), "c"])
    _, second, third = agent.start("one"), agent.start("two"), agent.start("three")
    second.cancel()
    gate.open()
    third.wait()
    assert agent.sent() == ["one", "a", "three"]
    assert agent.session.withdrawn == {second.message.id}


@pytest.mark.parametrize("stopped", [False, True])
def test_a_steer_sent_during_wind_down_opens_the_next_turn(stopped):
    gate, late = Gate(), []
    agent = Scripted([gate.then("a"), "b"])

    def at_the_end(event):
        if isinstance(event, Transition) and event.stop_reason and not late:
            late.append(agent.steer("late"))

    agent.hook("observe", at_the_end)
    first = agent.start("one")
    gate.reached()
    agent.cancel() if stopped else gate.open()
    first.wait()
    assert late[0].wait().answer == "b"
    assert agent.sent().count("late") == 1


@pytest.mark.parametrize("text", ["", " \n", None, 3, "x" * 2_000_001], ids=lambda text: repr(text)[:6])
def test_a_message_that_cannot_be_sent_is_refused_before_it_is_logged(text):
    agent = Scripted()
    with pytest.raises(SettingError, match="message"):
        agent.start(text)
    assert not agent.session.entries
