import pytest

from notebook_agent import Decision, SettingError, TurnError, Usage, call, file_tools, rules, tool
from notebook_agent.plugins.delegate.plugin import delegate, delegation
from notebook_agent.runtime.turn import Brief
from notebook_agent.session.entries import Reply
from notebook_agent.session.tree import Session
from tests.support.agents import Gate, Scripted, cut_after, lookup, results, statuses, texts
from tests.support.family import asked, by_prompt, python_in, replay

SAVE = [call("save", text="x"), "saved it"]


def parent(job, tools=None, terms=None, **settings):
    agent = Scripted(
        by_prompt(go=[call("delegate", task="job", **terms or {}), "done"], job=job), tools, **settings
    )
    agent.use(delegation())
    return agent


def test_a_child_has_its_own_context_and_log_and_only_its_answer_comes_back(tmp_path):
    agent = parent(
        [call("lookup", i=1), "it is 1"], terms={"tools": ["lookup"]}, session=tmp_path / "a.jsonl"
    )
    turn = agent.run("go")
    assert results(turn)[0].text == "it is 1"
    first = asked(agent.model, "job")[0]
    assert (texts(first), [t.name for t in first.tools]) == (["job"], ["lookup"])
    assert "record 1" not in agent.sent()
    [log] = (tmp_path / "a.d").glob("child-*.jsonl")
    assert Session.read(log).last_turn.answer == "it is 1"


def test_a_child_gets_no_tool_that_the_parents_turn_lacks():
    agent = parent(SAVE, terms={"tools": ["save"]})
    turn = agent.run("go", tools=["delegate", "lookup"])
    assert "no tool 'save'" in results(turn)[0].text
    assert not agent.effects


def test_the_parents_rules_bind_the_child():
    agent = parent(SAVE)
    agent.use(rules(deny="save"))
    agent.run("go")
    assert "Denied by policy" in texts(asked(agent.model, "job")[-1])[-1]
    assert not agent.effects


def test_a_child_cannot_edit_its_parents_log(tmp_path):
    log = tmp_path / "notes.txt"
    agent = parent([call("edit", path="notes.txt.d/new.txt", old="", new="x"), "tried"], session=log)
    agent.use(file_tools(tmp_path))
    agent.run("go")
    assert "part of a session log" in texts(asked(agent.model, "job")[-1])[-1]


@pytest.mark.parametrize(("approved", "effects"), [(True, ["x"]), (False, [])])
def test_a_childs_approval_is_answered_in_the_parents_turn(approved, effects):
    agent = parent(SAVE, approval="ask")
    turn = agent.start("go")
    question = agent.asked()
    assert (question.title, question.arguments) == ("Child agent: Run save?", {"text": "x"})
    agent.decide(question, Decision(approved))
    assert (turn.wait(20).answer, agent.effects) == ("done", effects)


def test_with_nobody_to_ask_a_childs_approval_blocks_the_parent():
    turn = parent(SAVE, approval="ask").submit("go", Brief(asking="nobody")).wait(20)
    assert turn.stop_reason == "blocked" and "save needs approval" in turn.status.why


def test_cancel_reaches_the_child_and_its_late_answer_goes_nowhere(tmp_path):
    gate = Gate()
    agent = parent([call("slow"), "late"], [gate.tool()], session=tmp_path / "a.jsonl")
    turn = agent.start("go")
    gate.reached()
    agent.cancel()
    assert (turn.wait(20).stop_reason, statuses(turn)) == ("cancelled", ["cancelled"])
    [log] = (tmp_path / "a.d").glob("child-*.jsonl")
    assert Session.read(log).last_turn.stop_reason == "cancelled"
    assert len(asked(agent.model, "job")) == 1


def test_a_steer_reaches_a_running_child():
    gate = Gate()
    agent = parent([call("slow"), "ok"], [gate.tool()])
    agent.inject("use metres", pinned=True)
    turn = agent.start("go")
    gate.reached()
    agent.steer("leave the tests alone")
    gate.open()
    turn.wait(20)
    assert texts(asked(agent.model, "job")[-1]) == [
        "job",
        "use metres",
        "slow is done",
        "leave the tests alone",
    ]


def test_nesting_ends_where_the_tool_is_no_longer_offered():
    agent = parent([call("delegate", task="job"), "gave up"])
    assert agent.run("go").answer == "done"
    offered = ["delegate" in [t.name for t in r.tools] for r in asked(agent.model, "job")]
    assert offered == [True, False, False, True]


def paid(tokens, **reply):
    return Reply(model="m", usage=Usage(tokens, 0, cost=1.0), **reply)


def test_a_childs_spending_shows_in_the_parents_usage_and_stops_at_its_share():
    job = [paid(3000, calls=(call("lookup", i=i),)) for i in range(9)]
    turn = parent(job, max_total_tokens=20_000).run("go")
    assert "max_total_tokens" in results(turn)[0].text
    assert turn.usage.cost == 3 and 9000 < turn.usage.total < 10_000


def test_a_childs_spending_counts_against_the_parents_budget():
    turn = parent([paid(10, text="dear")], max_cost=0.9).run("go")
    assert turn.stop_reason == "budget" and "max_cost" in turn.status.why


def test_an_invalid_result_is_sent_back_and_then_reported():
    assert results(parent(["many", "7"], terms={"returns": "number"}).run("go"))[0].text == "7"
    [result] = results(parent(["many"] * 3, terms={"returns": "number"}).run("go"))
    assert result.status == "error" and "unverified" in result.text


@pytest.mark.parametrize("child_ended", [True, False])
def test_after_a_crash_the_child_goes_on_and_repeats_nothing(tmp_path, child_ended):
    log = tmp_path / "a.jsonl"
    with parent(SAVE, session=log) as agent:
        agent.run("go")
    cut_after(log, "intent")
    if not child_ended:
        cut_after(next((tmp_path / "a.d").glob("child-*.jsonl")), "result")
    agent = parent(SAVE, session=log)
    assert results(agent.resume())[0].text == "saved it"
    assert (agent.effects, len(asked(agent.model, "job"))) == ([], 0 if child_ended else 1)


@pytest.mark.parametrize(("base", "replayed"), [(1, True), (2, False)])
def test_a_replay_makes_a_childs_variables_again_or_says_that_they_are_out_of_date(tmp_path, base, replayed):
    job, log = [call("python", code="shown = y = base + 1"), "y is 2"], tmp_path / "a.jsonl"
    with parent(job, [python_in({"base": 1})], session=log) as agent:
        agent.run("go")
    agent = parent(job, [python_in(space := {"base": base})], session=log)
    turn = replay(agent)
    assert (bool(turn.replayed), space["y"], asked(agent.model, "job")) == (replayed, base + 1, [])
    assert results(turn)[0].text.startswith("y is 2" if replayed else "This work is out of date")


def test_undo_takes_back_what_a_child_changed(tmp_path):
    agent = parent([call("edit", path="new.txt", old="", new="x"), "wrote it"])
    agent.use(file_tools(tmp_path))
    agent.run("go")
    assert (tmp_path / "new.txt").exists()
    assert agent.undo().skipped == []
    assert not (tmp_path / "new.txt").exists()


def test_python_delegates_without_touching_the_conversation():
    agent = Scripted(by_prompt(job=["[1, 2]"], bad=["BLOCKED: no data"]))
    assert delegate(agent, "job", result_type=list[int]).result == [1, 2]
    with pytest.raises(TurnError, match="no data"):
        _ = delegate(agent, "bad").answer
    assert not agent.session.turns
    with pytest.raises(SettingError, match="no tool 'nope'"):
        delegate(agent, "job", tools=["nope"])


def test_python_inside_a_tool_delegates_at_that_turns_cost_and_to_a_bounded_depth():
    @tool
    def deeper() -> str:
        """Delegate."""
        return delegate(agent, "job").answer

    job = [call("deeper"), lambda request: paid(5, text=request.messages[-1].text)]
    agent = Scripted(by_prompt(go=[call("deeper"), "done"], job=job), [deeper, lookup])
    turn = agent.run("go")
    assert "nest at most 2 deep" in results(turn)[0].text
    assert turn.usage.cost == 2


def test_a_childs_spending_is_in_the_parents_log_and_a_replay_is_free(tmp_path):
    agent = parent([paid(10, text="dear")], session=tmp_path / "a.jsonl")
    agent.run("go")
    assert Session.read(tmp_path / "a.jsonl").last_turn.story.usage.cost == 1
    assert replay(agent).usage.cost == 0


def test_where_variables_stand_a_replay_runs_no_code_twice_and_still_repeats_a_childs_reads(tmp_path):
    (data := tmp_path / "data.txt").write_text("old")
    job = [call("python", code="n += 1"), call("read", path="data.txt"), "it is old"]
    agent = parent(job, [python_in(space := {"n": 0})])
    agent.use(file_tools(tmp_path))
    agent.run("go")
    assert replay(agent, rebuild=False).replayed
    data.write_text("new")
    assert "out of date" in results(replay(agent, rebuild=False))[0].text
    assert space["n"] == 1


def test_cancelling_the_agent_stops_a_child_that_python_started():
    agent = Scripted([lambda request: agent.cancel() or call("slow")], [Gate().tool()])
    assert delegate(agent, "job", max_seconds=5).stop_reason == "cancelled"
