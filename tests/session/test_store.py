import errno
import os
import subprocess
import sys

import pytest

from notebook_agent import Output, Session, SessionError, call
from tests.support.agents import Scripted, statuses

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def plot():
    return Output("drawn", (("image/png", b"picture"),))


def python(code, *arguments):
    command = [sys.executable, "-c", "import os, sys\nfrom notebook_agent import *\n" + code, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_second_process_cannot_write_but_can_read(tmp_path):
    log = tmp_path / "log"
    holder = "agent = Agent('demo', session=sys.argv[1]); agent.inject('mine'); print(flush=True); input()"
    with python(holder, log) as process:
        process.stdout.readline()
        before = log.read_bytes()
        with pytest.raises(SessionError, match="another kernel or program, and a session has one writer"):
            Scripted(session=log)
        assert len(Session.read(log).pending) == 1
        process.kill()
    Scripted(session=log).close()
    assert log.read_bytes() == before


def test_a_second_agent_in_one_process_is_told_to_close_the_first(tmp_path):
    with Scripted(session=tmp_path / "log"), pytest.raises(SessionError, match=r"Call close\(\)"):
        Scripted(session=tmp_path / "log")


@posix
def test_a_forked_worker_does_not_keep_the_lock_when_its_parent_has_gone(tmp_path):
    code = "agent = Agent('demo', session=sys.argv[1])\nif not os.fork(): print(flush=True); sys.stdin.read()"
    with python(code, tmp_path / "log") as process:
        process.stdout.readline()
        process.wait()
        Scripted(session=tmp_path / "log").close()


def replace(log):
    log.with_name("copy").write_bytes(log.read_bytes())
    log.with_name("copy").replace(log)


@posix
@pytest.mark.parametrize("harm", [replace, lambda log: log.unlink(), lambda log: log.write_text("")])
def test_a_log_that_is_replaced_or_deleted_stops_the_next_effect(tmp_path, harm):
    log = tmp_path / "log"
    with Scripted([call("save", text="x")], session=log) as agent:
        agent.hook("before_tool", lambda call: harm(log))
        assert "replaced, changed or deleted" in agent.run("go").status.why
        with pytest.raises(SessionError, match="Open the session again"):
            agent.run("again")
    assert agent.effects == []


@posix
def test_a_full_disk_stops_the_next_effect_and_the_turn_resumes_once_there_is_room(tmp_path):
    code = """
import resource
log, limits = sys.argv[1], resource.getrlimit(resource.RLIMIT_FSIZE)
def save(): print("effect")
def fill(scope):
    @scope.before_tool
    def limit(call): resource.setrlimit(resource.RLIMIT_FSIZE, (os.stat(log).st_size + 9, limits[1]))
agent = Agent(ScriptedModel([call("save"), "done"]), [save], session=log, approval="allow")
agent.use(fill)
print(agent.run("go").status.why[:28], Session.read(log).warnings)
agent.unload("fill")
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
print(agent.resume().answer)
"""
    with python(code, tmp_path / "log") as process:
        assert process.stdout.read() == "Cannot write the session log []\neffect\ndone\n"


def test_an_output_whose_write_failed_is_not_taken_for_whole(tmp_path, monkeypatch):
    def fail_once():
        def full(descriptor):
            monkeypatch.undo()
            os.ftruncate(descriptor, 3)
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr("os.fsync", full)
        return plot()

    script = [call("fail_once"), call("plot"), "done"]
    with Scripted(script, [fail_once, plot], session=tmp_path / "a.jsonl") as agent:
        assert "No space left" in agent.run("go").status.why
        assert statuses(agent.resume()) == ["unknown", "ok"]
    assert [file.read_bytes() for file in (tmp_path / "a.d").iterdir()] == [b"picture"]


@posix
@pytest.mark.parametrize("touched", [False, True])
def test_the_log_and_its_outputs_are_private(tmp_path, touched):
    if touched:
        (tmp_path / "a.jsonl").touch(0o644)
    with Scripted([call("plot"), "done"], [plot], session=tmp_path / "a.jsonl") as agent:
        agent.run("go")
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0, 0, 0]


@pytest.mark.parametrize("name", ["a.agent.jsonl", "#my [log].jsonl"])
def test_git_ignores_the_log_even_if_the_repository_came_later(tmp_path, name):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=tmp_path, capture_output=True, check=True).stdout

    (tmp_path / "sub").mkdir()
    for _ in range(3):
        with Scripted([call("plot"), "done"], [plot], session=tmp_path / "sub" / name) as agent:
            agent.run("go")
        git("init")
    assert git("status", "--porcelain") == b""
    assert (tmp_path / ".git/info/exclude").read_text().count(".jsonl") == 1


@pytest.mark.parametrize("name", ["no/such/folder.jsonl", "."])
def test_a_path_that_cannot_hold_a_log_names_the_setting(tmp_path, name):
    with pytest.raises(SessionError, match=r"Cannot open the session log .* set `session`"):
        Scripted(session=tmp_path / name)


def test_reading_writes_nothing(tmp_path):
    with pytest.raises(SessionError, match="Cannot open"):
        Session.read(tmp_path / "log")
    (tmp_path / "log").write_bytes(b'{"type":"sess')
    assert Session.read(tmp_path / "log").warnings
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b'{"type":"sess']


def test_the_log_stays_under_twice_the_size_of_the_conversation(tmp_path):
    def page(n: int):
        return "x" * 1000

    with Scripted(
        [*(call("page", n=n) for n in range(20)), "done"], [page], session=tmp_path / "log"
    ) as agent:
        agent.run("go")
    assert (tmp_path / "log").stat().st_size < 2 * len("".join(agent.sent()))
