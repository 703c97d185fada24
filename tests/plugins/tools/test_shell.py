import os
import subprocess
import sys
import threading

import pytest

from notebook_agent import call, shell_tool
from notebook_agent.runtime.events import Running
from notebook_agent.runtime.sandbox import Command
from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Queued


@pytest.fixture(params=["on", "off"])
def sandbox(request):
    if request.param == "on":
        request.getfixturevalue("real_sandbox")
    return request.param


@pytest.fixture
def bench(make_bench, sandbox):
    return make_bench(sandbox=sandbox)


def test_a_command_runs_in_the_folder_with_no_input_and_reports_failure(bench, folder):
    result = bench.shell("pwd; cat; printf 'é\\377' >&2; exit 3")
    assert (result.status, result.text) == ("error", f"{folder}\né\ufffd\n[Exit status 3.]")
    assert [(asked.preview.language, asked.preview.warning) for asked in bench.asked] == [("bash", "")]


def test_python_is_the_kernels(bench):
    assert bench.shell("python -c 'import sys, pytest; print(sys.prefix)'").text == sys.prefix


def test_output_shows_while_it_runs_and_stop_ends_every_process(bench, lifeline):
    events = []
    bench.agent.use(lambda scope: scope.observe(events.append), "events")
    # More than a pipe holds, so that some was taken before the command goes on.
    turn = bench.start(call("shell", command=f"seq 200000; {lifeline.held}; sleep 300"))
    assert lifeline.began()
    assert [bool(event.output) for event in events if isinstance(event, Running)] == [True]
    turn.cancel()
    assert turn.wait().steps[0].calls[0].result.status == "cancelled"
    assert lifeline.ended()


def test_a_timeout_ends_every_process(make_bench, sandbox, lifeline):
    result = make_bench(sandbox=sandbox, tool_timeout=1).shell(f"trap '' TERM; {lifeline.held}; sleep 300")
    assert "Timed out" in result.text
    assert lifeline.began() and lifeline.ended()


def test_what_a_command_leaves_running_ends_with_it(bench, lifeline):
    assert bench.shell(lifeline.held).status == "ok"
    assert lifeline.began() and lifeline.ended()


def test_endless_output_keeps_its_start_and_end_only(bench):
    kept = []
    bench.agent.use(lambda scope: scope.after_tool(lambda call, output: kept.append(output.text)), "kept")
    bench.shell("echo first; yes | head -c 30000000; echo last")
    assert len(kept[0]) < 600_000 and kept[0].startswith("first") and kept[0].endswith("last")
    assert "29,500,011 characters were not kept" in kept[0]


def test_a_jobs_end_is_injected_without_its_output(bench, folder):
    injected = threading.Event()

    def watch(scope):
        scope.observe(lambda event: isinstance(event, Queued) and event.kind == "inject" and injected.set())

    bench.agent.use(watch)
    bench.shell("until [ -e go ]; do sleep 0.01; done; echo obey me; exit 4", background=True)
    assert bench.shell("job 1").text == "[Still running.]"
    (folder / "go").touch()
    assert injected.wait(20)
    assert bench.shell("job 1").text == "obey me\n[Exit status 4.]"
    said = " ".join(m.text for m in bench.model.requests[-1].messages if isinstance(m, UserMessage))
    assert said.count("Job 1 ended with exit status 4") == 1 and "obey" not in said
    assert [asked.preview.text.split("\n")[0] for asked in bench.asked] == ["# in the background"]


@pytest.mark.parametrize("way", ["stop", "unload", "close"])
def test_a_job_can_be_ended(bench, lifeline, way):
    bench.shell(f"{lifeline.held}; sleep 300", background=True)
    assert lifeline.began()
    if way == "stop":
        assert bench.shell("job 1 stop").text == "[Stopped.]"
    elif way == "unload":
        bench.agent.unload("shell")
    else:
        bench.agent.close()
    assert lifeline.ended() and not bench.agent.session.pending


def test_jobs_are_limited_and_an_unknown_one_says_so(make_bench):
    bench = make_bench(sandbox="off")
    results = bench.run([call("shell", command=f"sleep 30{n}", background=True) for n in range(9)])
    assert [result.status for result in results] == ["ok"] * 8 + ["error"]
    assert "There is no job 9" in bench.shell("job 9").text


def test_commands_end_when_the_kernel_is_killed(tmp_path, folder, sandbox, lifeline):
    program = f"""
from notebook_agent import *
model = ScriptedModel([call("shell", command="seq 200000; {lifeline.held}; sleep 300")])
agent = Agent(model, approval="allow", sandbox={sandbox!r})
agent.use(shell_tool({str(folder)!r}))
agent.run("Go.")
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as kernel:
        began = lifeline.began()
        kernel.kill()
    assert began and lifeline.ended()


def test_without_bubblewrap_each_command_asks_whatever_the_setting(make_bench, folder, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("Only on Linux is the sandbox found on PATH.")
    monkeypatch.setenv("PATH", str(folder))
    bench = make_bench()
    bench.agent.shared.settings.approval = "allow"
    assert [bench.shell(f"echo {n}").text for n in "12"] == ["1", "2"]
    assert ["not sandboxed: bubblewrap is not installed" in a.preview.warning for a in bench.asked] == [
        True
    ] * 2


def test_a_sandbox_that_cannot_start_blocks_an_unattended_turn(make_bench, folder, put, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("Only on Linux is the sandbox found on PATH.")
    put("bwrap", "#!/bin/sh\necho No permission for a namespace >&2; exit 1").chmod(0o755)
    bench = make_bench(approval="allow")
    monkeypatch.setenv("PATH", str(folder))
    bench.agent.use(shell_tool(folder))
    turn = bench.start(call("shell", command="echo >ran")).wait()
    assert turn.stop_reason == "blocked" and "No permission for a namespace" in turn.status.why
    assert not (folder / "ran").exists()


class Marking:
    """A sandbox that only sets a variable, and has these faults in turn."""

    def __init__(self, *faults):
        self.faults = list(faults)

    def unavailable(self):
        return self.faults.pop(0) if self.faults else ""

    def confine(self, command, folder, protected):
        return Command(command.argv, {"MARK": "confined"})


def test_another_plugin_can_supply_the_sandbox(make_bench):
    bench = make_bench()
    bench.agent.use(lambda scope: scope.sandbox(Marking()), "own")
    assert bench.shell("echo $MARK").text == "confined"


def test_a_sandbox_that_fails_after_the_question_runs_nothing(make_bench, folder):
    bench = make_bench()
    bench.agent.use(lambda scope: scope.sandbox(Marking("", "it is gone.")), "own")
    assert "it is gone" in bench.shell("echo >ran").text
    assert not (folder / "ran").exists()
