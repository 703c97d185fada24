import itertools

import pytest

from notebook_agent import Decision, Preview, SettingError, Stop, call, tool
from notebook_agent.plugins.stepping import stepping
from notebook_agent.runtime.approval import visible
from tests.support.agents import Scripted, results, statuses

SAVE = call("save", text="x")


@pytest.mark.parametrize("verdicts", list(itertools.permutations(["allow", "ask", "deny"])))
def test_deny_wins_whatever_the_load_order(verdicts):
    agent = Scripted([SAVE, "done"], approval=lambda approval: True)
    for verdict in verdicts:
        agent.hook("before_tool", lambda call, verdict=verdict: verdict)
    assert (statuses(agent.run("go")), agent.effects) == (["denied"], [])


@pytest.mark.parametrize(
    ("verdicts", "asks"), [(["allow", "ask"], 1), (["ask", "allow"], 1), (["allow"], 0), ([None], 1)]
)
def test_ask_beats_allow(verdicts, asks):
    asked = []
    agent = Scripted([SAVE, "done"], approval=lambda approval: asked.append(approval) or True)
    for verdict in verdicts:
        agent.hook("before_tool", lambda call, verdict=verdict: verdict)
    agent.run("go")
    assert (len(asked), agent.effects) == (asks, ["x"])


@pytest.mark.parametrize(
    "hook", [lambda call: 1 / 0, lambda call: "Allow", lambda call: call.arguments.update(text="other")]
)
def test_a_hook_that_fails_or_tampers_denies(hook):
    agent = Scripted([SAVE, "done"])
    agent.hook("before_tool", hook)
    assert (statuses(agent.run("go")), agent.effects) == (["denied"], [])


def test_a_policy_hook_can_end_the_turn():
    def refuse(call):
        raise Stop("blocked", "Not today.")

    agent = Scripted([call("lookup", i=1)])
    agent.hook("before_tool", refuse)
    turn = agent.run("go")
    assert (turn.stop_reason, turn.status.why, statuses(turn)) == ("blocked", "Not today.", ["cancelled"])


def test_read_only_denies_effects_even_where_a_hook_allows():
    agent = Scripted([[call("lookup", i=1), SAVE], "done"], approval="read-only")
    agent.hook("before_tool", lambda call: "allow")
    assert statuses(agent.run("go")) == ["ok", "denied"]


def test_an_approval_shows_the_arguments_and_answers_only_its_own_call():
    agent = Scripted([[SAVE, call("save", text="y")], "done"], approval="ask")
    turn = agent.start("go")
    first = agent.asked()
    assert (first.arguments, first.preview.text, turn.state) == ({"text": "x"}, '{"text": "x"}', "waiting")
    assert agent.approve()
    agent.asked()
    assert not agent.decide(first, Decision(True))
    assert agent.deny("one is enough")
    assert "one is enough" in results(turn.wait())[1].text
    assert agent.effects == ["x"]
    assert not agent.approve()


@pytest.mark.parametrize(("extent", "asks"), [("call", 4), ("once", 4), ("turn", 2), ("kernel", 1)])
def test_an_approval_lasts_as_long_as_it_says(extent, asks):
    asked = []
    agent = Scripted(
        [[SAVE, SAVE], "done"] * 2, approval=lambda a: asked.append(a) or Decision(True, extent=extent)
    )
    agent.run("one")
    agent.run("two")
    assert (len(asked), len(agent.effects)) == (asks, 4)


def test_an_unknown_extent_is_refused():
    with pytest.raises(SettingError, match="call, once, turn, kernel"):
        Scripted().approve("forever")


def test_edited_arguments_run_and_the_model_is_told():
    def edit(approval):
        approval.arguments["text"] = "edited"
        return Decision(True, arguments=approval.arguments)

    agent = Scripted([SAVE, "done"], approval=edit)
    agent.run("go")
    assert agent.effects == ["edited"]
    assert 'changed the arguments to {"text": "edited"}' in agent.sent()[-1]


def test_edited_arguments_go_through_policy_again():
    agent = Scripted([SAVE, "done"], approval=lambda approval: Decision(True, arguments={"text": "bad"}))
    agent.hook("before_tool", lambda call: "deny" if call.arguments["text"] == "bad" else None)
    assert (statuses(agent.run("go")), agent.effects) == (["denied"], [])


async def agreeing(approval):
    return True


@pytest.mark.parametrize(
    ("callback", "status"),
    [(agreeing, "ok"), (lambda a: False, "denied"), (lambda a: "no", "denied"), (lambda a: 1 / 0, "denied")],
)
def test_only_a_callback_that_says_true_approves(callback, status):
    assert statuses(Scripted([SAVE, "done"], approval=callback).run("go")) == [status]


def test_with_nobody_to_ask_the_turn_is_blocked_and_names_the_setting():
    agent = Scripted([SAVE], approval="ask")
    turn = agent.run("go")
    assert (turn.stop_reason, agent.effects) == ("blocked", [])
    assert 'approval="allow"' in turn.status.why


def test_waiting_for_a_queued_turn_attends_to_the_one_ahead_of_it():
    agent = Scripted([SAVE], approval="ask")
    first, second = agent.start("one"), agent.start("two")
    second.wait()
    assert first.stop_reason == "blocked"


def test_a_call_with_a_warning_asks_whatever_the_setting():
    @tool(preview=lambda arguments: Preview("ls", warning="Not sandboxed."))
    def shell(): ...

    turn = Scripted([call("shell")], [shell]).run("go")
    assert turn.stop_reason == "blocked" and "Not sandboxed." in turn.status.why


def test_cancel_closes_an_open_approval():
    agent = Scripted([SAVE], approval="ask")
    turn = agent.start("go")
    approval = agent.asked()
    agent.cancel()
    assert not agent.decide(approval, Decision(True))
    assert (turn.wait().stop_reason, turn.approval, agent.effects) == ("cancelled", None, [])


def test_hidden_characters_are_spelled_out():
    assert visible("a\u202eb\x1b\n") == "a⟨U+202E⟩b⟨U+001B⟩\n"
    assert visible("a\u200db 👨\u200d🔬") == "a⟨U+200D⟩b 👨\u200d🔬"


def test_stepping_pauses_before_each_request_and_shows_what_is_new():
    agent = Scripted([call("lookup", i=1), "done"])
    agent.use(stepping)
    turn = agent.start("go")
    assert (agent.asked().preview.text, agent.requests) == ("[user] go", [])
    agent.approve()
    assert agent.asked().preview.text == "[tool] record 1"
    agent.deny()
    assert (turn.wait().stop_reason, len(agent.requests)) == ("cancelled", 1)
