from dataclasses import dataclass

import pytest

from notebook_agent import AgentError, Output, SessionError, call, current_call
from notebook_agent.runtime.journal import Copy
from tests.support.agents import Gate, Scripted, lines


@dataclass
class Key:
    space: dict
    label: str

    def fingerprint(self):
        return (self.space.get(self.label),)

    def copy(self, limit):
        value = self.space.get(self.label)
        return Copy(2**20, lambda: self.space.update({self.label: value}))


def assigning(space, *values, **settings):
    """An agent that has run one Turn for each value, named after it, which set x to it."""

    def assign(value: str):
        checkpoint = current_call().checkpoint(Key(space, "x"))
        space["x"] = value
        current_call().changed([checkpoint])

    script = [line for value in values for line in (call("assign", value=value), "done")]
    agent = Scripted([*script, "more"], [assign], **settings)
    for value in values:
        agent.run(f"set {value}", name=value)
    return agent


def test_a_branch_rewinds_the_conversation_keeps_the_old_one_and_survives_a_restart(tmp_path):
    with Scripted(["a", "b"], session=tmp_path / "log") as agent:
        agent.run("one", name="first")
        agent.run("two", name="second")
        agent.branch("first")
    with Scripted(["c", "d", "e"], session=tmp_path / "log") as agent:
        agent.run("other")
        agent.branch("second")
        agent.run("three")
        agent.branch(None)
        agent.run("new")
    assert [agent.sent(n) for n in range(3)] == [
        ["one", "a", "other"],
        ["one", "a", "two", "b", "three"],
        ["new"],
    ]


def test_a_branch_can_start_from_any_step_without_repeating_its_effects():
    agent = Scripted([call("save", text="1"), call("save", text="2"), "done", "other"])
    old = agent.run("go", name="work")
    agent.branch("work:1")
    assert agent.resume().answer == "other"
    assert agent.sent() == ["go", "saved 1", "Still as another branch left it: what save did."]
    assert (agent.effects, old.log.answer) == (["1", "2"], "done")


@pytest.mark.parametrize(("label", "why"), [("clena", "Names in use: clean"), ("clean:2", "Steps 1 to 1")])
def test_an_unknown_label_says_what_there_is(label, why):
    agent = Scripted(["done"])
    agent.run("go", name="clean")
    with pytest.raises(SessionError, match=why):
        agent.branch(label)


@pytest.mark.parametrize("move", [lambda a: a.branch("first"), lambda a: a.undo(), lambda a: a.resume()])
def test_the_head_cannot_move_while_a_tool_runs(move):
    gate = Gate()
    agent = Scripted(["a", call("slow"), "b"], [gate.tool()])
    agent.run("one", name="first")
    turn = agent.start("two")
    gate.reached()
    with pytest.raises(AgentError, match="while a Turn is running"):
        move(agent)
    gate.open()
    turn.wait()
    assert agent.sent() == ["one", "a", "two", "slow is done"]


def test_a_late_word_from_an_ended_turn_cannot_damage_the_log(tmp_path):
    with Scripted(["done"], session=tmp_path / "log") as agent:
        turn = agent.run("go")
        agent.branch(None)
        with pytest.raises(SessionError, match="has left the Turn"):
            turn.live.notice("job", "finished")
    assert lines(tmp_path / "log")[-1]["type"] == "head"


def test_person_and_model_are_told_what_another_branch_left():
    agent = assigning({}, "a", "b")
    agent.branch("a")
    turn = agent.run("go")
    assert agent.sent()[-2:] == ["Still as another branch left it: x.", "go"]
    assert turn.log.story.items[0].text == agent.sent()[-2]


def test_undo_puts_things_back_and_can_be_undone():
    agent = assigning(space := {}, "a", "b")
    assert (agent.undo().restored, space["x"], agent.session.last_turn.label) == (["x"], "a", "a")
    agent.branch("b", restore=True)
    assert space["x"] == "b"


def test_restore_goes_back_over_several_turns_and_leaves_nothing_to_report():
    agent = assigning(space := {}, "a", "b", "c")
    agent.branch("a", restore=True)
    agent.run("go")
    assert (space["x"], agent.sent()) == ("a", ["set a", "Done.", "done", "go"])


def test_undo_overwrites_a_later_change_only_when_forced():
    agent = assigning(space := {}, "a", "b")
    space["x"] = "mine"
    assert ("changed since" in str(agent.undo()), space["x"]) == (True, "mine")
    agent.branch("a", restore=True, force=True)
    assert space["x"] == "a"


def test_the_oldest_copies_go_when_memory_is_spent():
    agent = assigning(space := {}, "a", "b", undo_megabytes=1)
    assert agent.undo().restored == ["x"]
    assert ("undo_megabytes" in str(agent.undo()), space["x"]) == (True, "a")
    with pytest.raises(AgentError, match="nothing to undo"):
        agent.undo()


def test_undo_lists_effects_of_which_there_is_no_copy():
    agent = Scripted([call("save", text="x"), "done"])
    agent.run("go", name="work")
    assert "Not restored: what save did in Turn work" in str(agent.undo())


def test_a_fork_holds_one_branch_with_its_names_and_outputs(tmp_path):
    def plot():
        return Output("row\n" * 20_000, (("image/png", b"picture"),))

    with Scripted([call("plot"), "a", "b"], [plot], session=tmp_path / "old.jsonl") as agent:
        agent.run("one", name="first")
        agent.run("private")
        agent.fork(tmp_path / "new.jsonl", "first")
        with pytest.raises(SessionError, match="exists already"):
            agent.fork(tmp_path / "old.jsonl")
    assert "private" not in str(lines(tmp_path / "new.jsonl"))
    assert len(list((tmp_path / "new.d").iterdir())) == 2
    with Scripted(["c"], session=tmp_path / "new.jsonl") as fork:
        fork.branch("first")
        fork.run("two")
    assert fork.sent() == [*agent.sent()[:-1], "two"]
