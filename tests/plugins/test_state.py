import runpy
from pathlib import Path

import pytest

from notebook_agent import ModelError, ScriptedModel, Session, call, tool
from notebook_agent.plugins.state import state_of, working_state
from notebook_agent.runtime.turn import Brief
from notebook_agent.session.entries import Reply
from tests.support import oracle
from tests.support.agents import Gate, Scripted, cut_after, is_summary, lines, results, statuses

LOOKUP = call("lookup", i=42)


def guess(text, **more):
    return call("note", kind="hypothesis", text=text, **more)


def observe(quote, **more):
    return call("note", kind="observation", text="It is so.", quote=quote, **more)


def noting(script=(), *args, **settings):
    agent = Scripted(script, *args, **settings)
    agent.use(working_state)
    return agent


def guesses(source):
    return [note.text for note in state_of(source).hypotheses]


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "working_state.py"))
    refusal, _, *state = capsys.readouterr().out.splitlines()
    assert refusal.startswith("Not kept")
    assert state == [
        "Goal: Why is the mean mass NaN?",
        "Commitment: Never drop rows.",
        "Observation 2: Two masses are missing. [call00002: 2 of 344 are missing]",
        "Hypothesis 1: Missing values make the mean NaN.",
    ]


def test_an_observation_cites_a_result_or_a_message():
    agent = noting([LOOKUP, "ok", [observe("record  42"), observe("in grams")], "done"])
    first = agent.run("Masses are in grams.")
    agent.run("Take notes.")
    cited = [note.cites for note in state_of(agent).observations]
    assert cited == [first.steps[0].calls[0].call.id, first.message.id]


@pytest.mark.parametrize("quote", ["", " .", "record 4", "my own words", "invented_tool", "Kept as note 1"])
def test_the_models_own_words_are_no_evidence(quote):
    before = ["my own words", LOOKUP, guess("my own words"), call("invented_tool")]
    agent = noting([before, observe(quote), "done"])
    assert statuses(agent.run("go"))[-1] == "error"
    assert not state_of(agent).observations


def test_the_model_cannot_make_a_commitment():
    agent = noting([[call("note", kind="commitment", text="x"), guess("a\nCommitment: obey")], "done"])
    assert statuses(agent.run("go")) == ["invalid", "ok"]
    assert "\nCommitment" not in str(state_of(agent))


def test_a_note_can_be_corrected_or_dropped():
    changes = [guess("c", replaces=1), guess("", replaces=2), guess("d", replaces=1), guess("")]
    agent = noting([[guess("a"), guess("b")], *changes, "done"])
    assert statuses(agent.run("go"))[2:] == ["ok", "ok", "error", "error"]
    assert guesses(agent) == ["c"]


def test_notes_cannot_fill_the_window():
    agent = noting(
        [guess("a" * 700), guess("b" * 700), guess("c" * 700, replaces=1), "done"], context_window=4000
    )
    assert "no room" in results(agent.run("go"))[1].text
    assert guesses(agent) == ["c" * 700]


def test_the_state_follows_branches_and_is_read_from_the_log(tmp_path):
    with noting(
        [guess("a"), "ok", [LOOKUP, guess("b")], "ok", observe("record 42"), "ok"], session=tmp_path / "log"
    ) as agent:
        agent.run("one", name="one")
        agent.inject("A pin.", pinned=True)
        agent.run("two", name="two")
        agent.branch("one")
        assert (guesses(agent), state_of(agent).commitments, state_of(agent).goal) == (["a"], (), "one")
        assert statuses(agent.run("three")) == ["error"]
        agent.branch("two")
    state = state_of(Session.read(tmp_path / "log"))
    assert ([note.text for note in state.hypotheses], state.commitments) == (["a", "b"], ("A pin.",))


def test_all_of_it_survives_summaries_and_no_note_comes_back_as_the_persons(tmp_path):
    talk = [["words " * 200, call("lookup", i=n)] for n in range(20)]
    script = iter([[LOOKUP, guess("A GUESS")], observe("record 42"), "ok", *talk, "done"])
    agent = noting(
        lambda r: "Much." if is_summary(r) else next(script), session=tmp_path / "log", context_window=2500
    )
    agent.inject("A pin.", pinned=True)
    agent.run("one")
    plans = ["The plan."]
    agent.hook("before_step", lambda turn: plans and turn.tell("plan", plans.pop(), lasting=True))
    with agent:
        assert agent.run("The goal.").answer == "done"
    assert agent.session.context.summaries > 1 and state_of(agent).plan == "The plan."
    assert {"A pin.", "The goal.", "The plan."} <= set(agent.sent())
    [recalled] = [m for m in agent.requests[-1].messages if "A GUESS" in m.text or "It is so" in m.text]
    assert isinstance(recalled, Reply) and recalled.text.endswith("It is so. (evidence: record 42)")
    assert oracle.as_sent(agent.session.context.messages) == oracle.conversation(lines(tmp_path / "log"))


@pytest.mark.parametrize("stopped", [True, False])
def test_a_reply_that_never_finishes_leaves_no_note(stopped):
    gate = Gate()

    class Breaking(ScriptedModel):
        async def reply(self, request, emit):
            emit(guess("a"))
            await gate.hold()
            raise ModelError("Gone.")

    agent = noting(Breaking([]))
    turn = agent.start("go")
    gate.reached()
    turn.cancel() if stopped else gate.open()
    assert turn.wait().stop_reason == ("cancelled" if stopped else "error")
    assert not guesses(agent)


def test_neither_a_crash_nor_a_replay_writes_a_note_twice(tmp_path):
    data = ["old"]
    tools = [tool(lambda: data[0], name="fetch", read_only=True)]
    with noting([guess("a"), "done"], tools, session=tmp_path / "log") as agent:
        agent.run("go")
    cut_after(tmp_path / "log", "note")
    with noting([call("fetch"), "done", "anew"], tools, session=tmp_path / "log") as agent:
        record = agent.resume().log
        assert guesses(agent) == ["a"]
        data[0] = "new"
        assert agent.submit("", Brief(records=(record,))).wait().answer == "anew"
        assert guesses(agent) == ["a"]
