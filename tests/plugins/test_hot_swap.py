import gc
import runpy
import subprocess
import sys
import weakref
from pathlib import Path

import psutil
import pytest

from notebook_agent import Output, Session, SessionError, SettingError, call, rules, tool
from notebook_agent.plugins.sandbox import SystemSandbox
from notebook_agent.plugins.state import working_state
from notebook_agent.plugins.storage import sqlite_storage
from notebook_agent.plugins.verify import verifying
from notebook_agent.runtime.approval import Approval
from notebook_agent.runtime.tools import Preview
from notebook_agent.session.entries import Notice
from notebook_agent.session.sqlite import SqliteStore
from tests.support.agents import Gate, Scripted, lines, results
from tests.support.needs import lacking


def draw() -> Output:
    return Output("row\n" * 20_000, (("image/png", b"picture"),))


def stored(path):
    session = Session(SqliteStore(path))
    session.store.close()
    return session


def is_open(path):
    return str(path) in [file.path for file in psutil.Process().open_files()]


@pytest.fixture
def database(tmp_path):
    return tmp_path / "session.db"


def test_every_slot_takes_a_second_implementation(capsys):
    if cause := SystemSandbox().unavailable():
        lacking(f"No sandbox: {cause}")
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hot_swap.py"))["script"]
    said = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert "Read-only file system" in said.pop("sandbox") or sys.platform == "darwin"
    assert list(said.values()) == [
        "I am scripted.",
        "3750 g",
        "8.3 lb",
        "Give the mean first, then the range.",
        "shell failed.",
        "6 Turns",
        "I am back.",
    ]
    first, last = script.requests
    assert (first.system, first.tools) == (last.system, last.tools)


def test_storage_moves_there_and_back_with_branches_messages_and_blobs(tmp_path, database):
    log = tmp_path / "log.jsonl"
    with Scripted(["a", "b", call("draw"), "c"], [draw], session=log) as agent:
        agent.run("one", name="one")
        agent.run("two")
        agent.branch("one")
        agent.use(sqlite_storage(database))
        before = lines(log)
        [result] = results(agent.run("three"))
        agent.inject("later")
        assert lines(log) == before and database.stat().st_mode & 0o077 == 0
        agent.unload("storage")
        assert not is_open(database)
    for copy in (Session.read(log), stored(database)):
        assert (copy.entries, copy.head, copy.warnings) == (agent.session.entries, agent.session.head, [])
        assert copy.store.get(result.blobs[0].name) == b"picture"
    assert len(list((tmp_path / "log.d").iterdir())) == 2


def test_a_new_agent_continues_from_the_database_and_its_cell_can_run_again(database):
    with Scripted(["a"]) as agent:
        agent.use(sqlite_storage(database))
        agent.run("one")
    assert not is_open(database)
    with Scripted(["b"]) as agent:
        agent.use(sqlite_storage(database))
        agent.use(sqlite_storage(database))
        agent.run("two")
    assert agent.sent() == ["one", "a", "two"]
    assert stored(database).entries == agent.session.entries


@pytest.mark.parametrize("stopped", [False, True])
def test_storage_changes_only_once_the_turn_has_ended(tmp_path, database, stopped):
    gate, other = Gate(), tmp_path / "other.db"
    with Scripted([gate.then(call("lookup", i=1)), "done"]) as agent:
        agent.use(sqlite_storage(database))
        turn = agent.start("go")
        gate.reached()
        agent.use(sqlite_storage(other))
        assert not stored(other).entries
        turn.cancel() if stopped else gate.open()
        assert turn.wait().stop_reason == ("cancelled" if stopped else "completed")
        assert stored(database).entries == stored(other).entries == agent.session.entries
        assert not is_open(database) and agent.session.store.path == other


@pytest.mark.parametrize("content", ["another session", "no database"])
def test_a_store_that_holds_something_else_is_refused_and_left_alone(tmp_path, database, content):
    other = tmp_path / "other.db"
    if content == "no database":
        other.write_text("Some notes. " * 20)
    else:
        with Scripted(["x"]) as stranger:
            stranger.use(sqlite_storage(other))
            stranger.run("mine")
    before = other.read_bytes()
    with Scripted(["a", "b"]) as agent:
        agent.use(sqlite_storage(database))
        agent.run("one")
        with pytest.raises(SessionError, match=r"other\.db"):
            agent.use(sqlite_storage(other))
        agent.run("two")
    assert other.read_bytes() == before and not is_open(other)
    assert stored(database).entries == agent.session.entries


def test_a_move_that_fails_after_the_turn_keeps_the_old_storage(tmp_path, database, caplog):
    other = tmp_path / "other.db"

    def swap():
        agent.use(sqlite_storage(other))
        other.unlink()

    with Scripted([call("swap"), "a", "b"], [swap]) as agent:
        agent.use(sqlite_storage(database))
        agent.run("one")
        assert agent.run("two").answer == "b"
    assert "storage did not change" in caplog.text
    assert stored(database).entries == agent.session.entries


def test_of_two_writers_on_one_database_the_later_is_stopped(database):
    with Scripted(["a"]) as first, Scripted(["b"]) as second:
        first.use(sqlite_storage(database))
        second.use(sqlite_storage(database))
        first.run("one")
        with pytest.raises(SessionError, match="changed"):
            second.run("two")
    assert stored(database).entries == first.session.entries


def test_nothing_of_an_unloaded_plugin_stays_alive(database):
    alive = []

    def everything(scope):
        alive.append(weakref.ref(scope))
        for plugin in (working_state, verifying(lambda turn: True), sqlite_storage(database)):
            plugin(scope)
        alive.extend(map(weakref.ref, (scope.parts.storage, *scope.parts.checks)))

    with Scripted(["a", "b"]) as agent:
        before = agent.registry.parts
        agent.use(everything)
        agent.run("one")
        agent.unload("everything")
        assert agent.registry.parts == before
        agent.run("two")
        gc.collect()
        assert [ref() for ref in alive] == [None] * 3


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, name, source):
        (tmp_path / f"{package}.py").write_text(source)
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[notebook_agent.plugins]\n{name} = {package}:plugin\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("brevity", None)


def test_an_installed_plugin_is_imported_only_when_it_is_named(install):
    install("brevity", "brief", "def plugin(scope): scope.prompt('Be brief.')")
    install("broken", "faulty", "raise RuntimeError('oh')")
    with Scripted(["a", "b", "c"]) as agent:
        agent.run("one")
        assert "brevity" not in sys.modules
        agent.use("brief")
        agent.run("two")
        agent.unload("brief")
        agent.run("three")
        assert ["Be brief." in request.system for request in agent.requests] == [False, True, False]
        with pytest.raises(SettingError, match="On offer: brief, faulty"):
            agent.use("breif")
        with pytest.raises(SettingError, match=r"broken:plugin.*oh"):
            agent.use("faulty")
        install("rival", "brief", "")
        with pytest.raises(SettingError, match="brevity:plugin or rival:plugin"):
            agent.use("brief")


def test_unused_features_are_not_imported():
    code = "import sys, notebook_agent as n; n.Agent(n.ScriptedModel(['a'])).run('go'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    ours = ["plugins.verify", "plugins.state", "plugins.notes", "plugins.storage", "session.sqlite"]
    assert [name for name in ours if f"notebook_agent.{name}" in modules.split()] == []


def late(scope):
    scope.promise("late_")
    scope.before_step(lambda turn: scope.parts.tools or scope.tool(tool(lambda: 1, name="late_one")))


def test_a_turn_and_a_rule_may_name_a_tool_that_is_still_to_come():
    with Scripted(["done"]) as agent:
        agent.use(late)
        agent.use(rules(allow=["late_*", "never_*"]))
        turn = agent.run("go", tools=["late_one"])
        assert [spec.name for spec in agent.requests[0].tools] == ["late_one"]
        [notice] = [item.text for item in turn.log.story.items if isinstance(item, Notice)]
        assert "never_*" in notice
        assert "There is no tool 'late_two'" in agent.run("go", tools=["late_two"]).status.why
        with pytest.raises(SettingError, match="There is no tool 'other'"):
            agent.run("go", tools=["other"])


def test_a_steer_is_no_consent_to_a_plugins_question():
    answers = []

    async def ask(turn):
        answers.append(await turn.ask(Approval("Go ahead with the plan?", Preview("1. Delete it all"))))

    with Scripted(["done"]) as agent:
        agent.hook("before_step", ask)
        turn = agent.start("go")
        agent.asked()
        agent.steer("Wait, no.")
        turn.wait()
    assert [(answer.approved, answer.reason) for answer in answers] == [(False, "Wait, no.")]
