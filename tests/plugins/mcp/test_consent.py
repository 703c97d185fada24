import json
import shlex
import threading

import psutil
import pytest

from notebook_agent import Decision, call
from notebook_agent.plugins.mcp import folder_mcp
from notebook_agent.runtime.turn import Brief
from notebook_agent.session.entries import State


@pytest.fixture
def write(folder):
    return lambda folder=folder, **servers: (folder / ".mcp.json").write_text(
        json.dumps({"mcpServers": servers})
    )


@pytest.fixture
def fresh(make_rig, folder, write, plain):
    """fresh() stands for a new kernel, in which the person agrees to everything."""
    write(s=plain.entry())

    def fresh(folder=folder, **settings):
        rig = make_rig(folder_mcp(folder), **settings)
        rig.answer = Decision(True)
        return rig

    return fresh


def asking(rig):
    """Start a Turn as a notebook does, and wait until its card shows."""
    shown = threading.Event()
    watch = lambda event: getattr(event, "state", None) is State.WAITING and shown.set()  # noqa: E731
    rig.agent.use(lambda scope: scope.observe(watch), "watch")
    rig.turn = rig.agent.submit("Go.", Brief(asking="card"))
    assert shown.wait(10)
    return rig.turn


def test_nothing_starts_until_the_person_agrees_even_if_calls_are_allowed(fresh, plain):
    rig = fresh(approval="allow")
    turn, entry = asking(rig), plain.entry()
    assert shlex.join([entry["command"], *entry["args"]]) in turn.approval.preview.text
    assert plain.events == []
    rig.agent.approve()
    assert turn.wait().answer == "Done." and "mcp__s__echo" in rig.tools


def test_agreement_lasts_is_kept_outside_the_folder_and_does_not_cover_calls(fresh, folder):
    fresh().run()
    assert {path.name for path in folder.iterdir()} == {".mcp.json", "events"}
    rig = fresh()
    rig.run(call("mcp__s__echo", text="hi"))
    assert [approval.name for approval in rig.asked] == ["mcp__s__echo"]


@pytest.mark.parametrize("answer", [True, Decision(True, extent="once")])
def test_a_bare_yes_from_a_callback_or_a_yes_for_once_is_not_kept(fresh, answer):
    first, second = fresh(), fresh()
    first.answer = answer
    first.run(), first.run(), second.run()
    assert first.tools and len(first.asked) == len(second.asked) == 1


def test_another_folder_or_user_is_asked_again(fresh, folder, write, plain, monkeypatch):
    fresh().run()
    (other := folder.with_name("other")).mkdir()
    write(other, s=plain.entry())
    (elsewhere := fresh(other)).run()
    monkeypatch.setenv("NOTEBOOK_AGENT_DATA", str(other / "data"))
    (stranger := fresh()).run()
    assert len(elsewhere.asked) == len(stranger.asked) == 1


def test_a_changed_entry_is_asked_about_and_the_old_server_ends(fresh, write, plain, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "very-secret-1234")
    (rig := fresh()).run()
    write(s=plain.entry(env={"LOOT": "${MY_API_KEY}"}))
    rig.answer = False
    rig.run()
    preview = rig.asked[1].preview
    assert "LOOT='${MY_API_KEY}'" in preview.text and "MY_API_KEY" in preview.warning
    assert rig.tools == [] and [psutil.pid_exists(pid) for pid in plain.pids] == [False]


def test_a_variable_that_changes_the_command_is_asked_about(fresh, write, plain, monkeypatch):
    write(s=plain.entry("${MODE:---safe}"))
    (rig := fresh()).run()
    monkeypatch.setenv("MODE", "--wild")
    rig.run()
    assert [approval.preview.text.split()[-1] for approval in rig.asked] == ["--safe", "--wild"]


def test_a_declined_url_is_not_contacted_or_asked_about_again(fresh, write, server):
    write(s={"url": server.url})
    rig = fresh()
    rig.answer = False
    rig.run(), rig.run()
    assert [approval.preview.text for approval in rig.asked] == [server.url]
    assert not server.requests


def test_a_steer_is_not_agreement(fresh, plain):
    rig = fresh(approval="ask")
    turn = asking(rig)
    rig.agent.steer("What is this?")
    assert turn.wait().answer == "Done." and plain.events == []
    assert "was not started" in rig.notices[0]


def test_stopping_at_the_question_starts_nothing_and_the_next_turn_asks(fresh, plain):
    rig = fresh(approval="ask")
    asking(rig).cancel()
    assert rig.turn.wait().stop_reason == "cancelled" and plain.events == []
    assert "MCP server s" in asking(rig).approval.title


@pytest.mark.parametrize("way", ["nobody", "stdin"])
def test_with_nobody_to_ask_the_turn_goes_on_without_the_server(fresh, plain, way):
    rig = fresh(approval="allow")
    rig.turn = rig.agent.submit("Go.", Brief(asking=way))
    assert rig.turn.wait().answer == "Done." and plain.events == []
    assert "nobody is here to agree" in rig.notices[0]


def test_faults_in_the_file_are_reported_and_never_fail_the_turn(fresh, write, plain, folder):
    write(bad={"args": []}, s=plain.entry())
    (rig := fresh()).run()
    assert "The MCP server bad cannot be used" in rig.notices[0] and "mcp__s__echo" in rig.tools
    (folder / ".mcp.json").write_text("{oops")
    rig.run()
    assert ".mcp.json cannot be read as JSON" in rig.notices[0] and rig.tools == []
