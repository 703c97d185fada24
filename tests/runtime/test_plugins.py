import asyncio
import sys

import pytest

from notebook_agent import Output, ScriptedModel, SettingError, call, tool
from tests.support.agents import Gate, Scripted, results, statuses

LOOKUP = call("lookup", i=1)


def answering(text):
    def override(scope):
        scope.tool(tool(lambda i: text, name="lookup", read_only=True))

    return override


def test_unloading_undoes_everything_that_a_plugin_registered():
    seen = []

    def everything(scope):
        scope.model(ScriptedModel([LOOKUP, "other model"]))
        scope.tool(tool(lambda: 1, name="extra"))
        scope.prompt("Be brief.")
        for name in ("before_step", "before_tool", "after_tool", "turn_stopping", "observe", "on_unload"):
            getattr(scope, name)(lambda *args, name=name: seen.append(name))

    agent = Scripted([LOOKUP, "first model"])
    agent.use(everything)
    assert agent.run("one").answer == "other model"
    agent.unload("everything")
    assert len(set(seen)) == 6 and seen[-1] == "on_unload"
    seen.clear()
    assert agent.run("two").answer == "first model"
    assert "Be brief." not in agent.requests[0].system
    assert ([spec.name for spec in agent.requests[0].tools], seen) == (["save", "lookup"], [])


def test_a_plugin_replaces_its_namesake_and_unloading_reveals_what_was_under_it():
    agent = Scripted([LOOKUP, "done"] * 2)
    agent.use(answering("old"))
    agent.use(answering("new"))
    assert results(agent.run("one"))[0].text == "new"
    agent.unload("override")
    assert results(agent.run("two"))[0].text == "record 1"


def test_a_failed_load_cleans_up_and_leaves_the_old_plugin():
    cleaned = []

    def override(scope):
        scope.on_unload(lambda: cleaned.append(True))
        raise RuntimeError("broken")

    agent = Scripted([LOOKUP, "done"])
    agent.use(answering("old"))
    with pytest.raises(RuntimeError, match="broken"):
        agent.use(override)
    assert (results(agent.run("go"))[0].text, cleaned) == ("old", [True])


def test_a_tool_may_load_a_plugin_which_takes_effect_at_the_next_step():
    def upgrade():
        agent.use(answering("new"))

    agent = Scripted([[call("upgrade"), LOOKUP], LOOKUP, "done"], [upgrade])
    agent.use(answering("old"))
    assert [result.text for result in results(agent.run("go"))] == ["Done.", "old", "new"]


def test_a_hook_can_change_its_plugins_tools_in_time_for_the_request():
    def late(scope):
        @scope.before_step
        def offer(turn):
            scope.remove_tool("lookup") if turn.log.story.steps else answering("late")(scope)

    agent = Scripted([LOOKUP, "done"], [])
    agent.use(late)
    assert results(agent.run("go"))[0].text == "late"
    assert [len(request.tools) for request in agent.requests] == [1, 0]


def test_close_waits_for_async_cleanups_and_reports_one_that_fails(caplog):
    async def cleanup():
        await asyncio.to_thread(lambda: 1 / 0)

    with Scripted() as agent:
        agent.hook("on_unload", cleanup)
    assert "cleanup failed" in caplog.text and "ZeroDivisionError" in caplog.text


def test_a_call_in_flight_finishes_before_its_plugin_is_cleaned_up():
    gate, cleaned = Gate(), []
    agent = Scripted([call("slow"), "done"], [])
    agent.use(lambda scope: (scope.tool(gate.tool()), scope.on_unload(lambda: cleaned.append(1))), "slow")
    turn = agent.start("go")
    gate.reached()
    agent.unload("slow")
    assert cleaned == []
    gate.open()
    assert (statuses(turn.wait()), cleaned, agent.requests[-1].tools) == (["ok"], [1], ())


def test_the_loop_changes_between_turns():
    async def one_step(turn):
        await turn.step()

    def swap():
        agent.hook("loop", one_step)

    agent = Scripted([call("swap"), "done", call("swap")], [swap])
    assert agent.run("one").answer == "done"
    assert statuses(agent.run("two")) == ["cancelled"]


def test_a_replacement_loop_cannot_skip_approval_budgets_or_the_log():
    async def forever(turn):
        while True:
            await turn.call_tools(await turn.step())

    agent = Scripted(lambda request: call("save", text="x"), approval=lambda approval: False, max_steps=2)
    agent.hook("loop", forever)
    turn = agent.run("go")
    assert (turn.stop_reason, statuses(turn), agent.effects) == ("budget", ["denied"] * 2, [])


def test_a_replacement_loop_cannot_leave_a_steer_waiting():
    async def one_step(turn):
        await turn.step()

    agent = Scripted([lambda request: agent.steer("more") and "early", "late"])
    agent.hook("loop", one_step)
    assert agent.run("go").answer == "late"


@pytest.mark.parametrize("observer", [lambda event: 1 / 0, lambda event: sys.exit()])
def test_a_failing_observer_is_reported_and_ignored(observer, caplog):
    agent = Scripted(["done"])
    agent.hook("observe", observer)
    assert agent.run("go").answer == "done"
    assert "An observer failed" in caplog.text


@pytest.mark.parametrize("name", ["before_step", "before_tool", "turn_stopping"])
def test_a_hook_that_exits_fails_only_its_turn(name):
    agent = Scripted([LOOKUP, "done"])
    agent.hook(name, lambda *args: sys.exit(3))
    assert "SystemExit(3)" in agent.run("go").status.why
    assert Scripted(["alive"]).run("go").answer == "alive"


@pytest.mark.parametrize(
    ("hook", "text"),
    [
        (lambda call, output: Output(output.text.upper()), "RECORD 1"),
        (lambda call, output: 1 / 0, "withheld"),
    ],
)
def test_the_model_sees_output_only_as_the_hooks_left_it(hook, text):
    agent = Scripted([LOOKUP, "done"])
    agent.hook("after_tool", hook)
    agent.run("go")
    assert text in agent.sent()[-1] and "record 1" not in agent.sent()[-1]


def test_a_hook_can_send_an_answer_back():
    agent = Scripted(["41", "42"])
    agent.hook("turn_stopping", lambda turn, step: None if step.text == "42" else "Check again.")
    assert agent.run("go").answer == "42"
    assert agent.sent() == ["go", "41", "Check again."]


def test_what_a_hook_tells_at_the_start_comes_before_the_prompt():
    agent = Scripted([LOOKUP, "done"])
    agent.hook("before_step", lambda turn: turn.tell("state", f"state {len(turn.log.story.steps)}"))
    agent.run("go")
    assert agent.sent() == ["state 0", "go", "record 1", "state 1"]


def test_mistakes_with_plugins_name_the_way_out():
    agent = Scripted()
    with pytest.raises(SettingError, match=r"Loaded: .*guard"):
        agent.unload("gaurd")
    with pytest.raises(SettingError, match="needs a name"):
        agent.use(lambda scope: None)


def test_a_hook_that_hangs_does_not_hold_up_a_stop(monkeypatch):
    monkeypatch.setattr("notebook_agent.runtime.pipeline.GRACE_SECONDS", 0.05)
    agent, gate = Scripted([LOOKUP, "done"]), Gate()
    agent.hook("after_tool", lambda call, output: gate.hold())
    turn = agent.start("go")
    gate.reached()
    agent.cancel()
    assert turn.wait(20).stop_reason == "cancelled"
    assert results(turn)[0].text == "The call ran. Its output is withheld, as a hook did not finish."
