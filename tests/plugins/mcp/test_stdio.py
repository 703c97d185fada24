import asyncio
import contextlib
import json
import logging
import runpy
import time

import psutil
import pytest

from notebook_agent import SettingError, call
from notebook_agent.plugins.mcp import mcp_servers
from notebook_agent.runtime import background
from notebook_agent.runtime.events import Running

ECHO = call("mcp__s__echo", text="hi")


@pytest.fixture
def connect(make_rig, plain):
    return lambda *args, **more: make_rig(mcp_servers({"mcpServers": {"s": plain.entry(*args, **more)}}))


def eventually(condition):
    """For what has no event to wait on: another process's death, or a call's progress."""
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_call_asks_even_if_the_server_calls_it_read_only(connect, plain):
    rig = connect()
    assert rig.run(ECHO)[0].text == "hi"
    assert rig.notices == ["Connected to the MCP server s: 5 tools."]
    assert [(one.name, one.arguments) for one in rig.asked] == [("mcp__s__echo", {"text": "hi"})]
    rig.answer = False
    assert rig.run(ECHO)[0].status == "denied"
    assert plain.events == ["start", "echo"] and rig.notices == []


def test_arguments_are_checked_against_the_schema_before_anyone_is_asked(connect, plain):
    rig = connect()
    wrong, missing = rig.run(call("mcp__s__echo", text=7), call("mcp__s__echo"))
    assert wrong.status == "invalid" and "text: 7 is not of type 'string'" in wrong.text
    assert "'text' is a required property" in missing.text
    assert rig.asked == [] and plain.events == ["start"]


def test_tools_follow_the_server_from_turn_to_turn_and_odd_ones_do_no_harm(connect, folder):
    rig = connect()
    rig.run()
    before = rig.tools
    names = ["a.b", "a_b", "a_b", "x" * 80]
    more = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
    more.append({"name": "broken", "inputSchema": {"type": "object", "properties": {"n": {"type": "float"}}}})
    (folder / "more.json").write_text(json.dumps(more))
    rig.run()
    added = sorted(set(rig.tools) - set(before))
    assert len(added) == 3 and max(map(len, added)) == 64
    assert "broken is left out" in rig.notices[0] and "A second tool called mcp__s__a_b" in rig.notices[1]
    assert rig.run(call(added[1], text="reached"))[0].text == "reached"
    (folder / "more.json").unlink()
    rig.run()
    assert rig.tools == before


def test_a_schema_cannot_make_the_agent_fetch_a_reference(connect, folder):
    (folder / "number.json").write_text('{"type": "number"}')
    schema = {"type": "object", "properties": {"text": {"$ref": (folder / "number.json").as_uri()}}}
    (folder / "more.json").write_text(json.dumps([{"name": "far", "inputSchema": schema}]))
    assert connect().run(call("mcp__s__far", text="no number"))[0].text == "no number"


def test_a_server_gets_only_the_variables_that_its_entry_names(connect, monkeypatch):
    monkeypatch.setenv("COLOUR", "teal")
    rig = connect(env={"PAINT": "${COLOUR}-${SHADE:-dark}", "MY_TOKEN": "written-in-the-config"})
    results = rig.run(*(call("mcp__s__env", name=name) for name in ("PAINT", "COLOUR", "MY_TOKEN")))
    assert [result.text for result in results] == ["teal-dark", "unset", "[redacted]"]


def test_a_call_that_kills_the_server_is_not_repeated_and_the_next_one_reconnects(connect, plain):
    rig = connect()
    lost, after = rig.run(call("mcp__s__crash"), ECHO)
    assert lost.status == "error" and "may have acted" in lost.text
    assert lost.text.splitlines()[1:3] == ["out of cheese", "[exit status 1]"]
    assert after.text == "hi" and plain.events == ["start", "crash", "start", "echo"]
    assert rig.notices[-1].startswith("Reconnected")
    assert len({repr(one.tools) for one in rig.model.requests}) == 1


def test_a_server_that_died_during_an_approval_is_started_again_before_the_call(connect, plain):
    rig = connect()
    rig.answer = lambda approval: psutil.Process(plain.pids[0]).kill() or True
    assert rig.run(ECHO)[0].text == "hi"
    assert plain.events == ["start", "start", "echo"]


def test_a_timeout_tells_the_server_and_leaves_it_usable(connect, plain):
    late, after = connect(timeout=0.5).run(call("mcp__s__hang"), ECHO)
    assert "Timed out after 0.5 s" in late.text and "may have acted" in late.text
    assert after.text == "hi" and plain.events == ["start", "hang", "cancelled", "echo"]


def test_stop_cancels_a_call_that_has_shown_progress(connect, plain):
    rig, outputs = connect(), []
    watch = lambda event: isinstance(event, Running) and outputs.append(event.output)  # noqa: E731
    rig.agent.use(lambda scope: scope.observe(watch), "watch")
    turn = rig.start(call("mcp__s__hang"))
    eventually(lambda: outputs and list(outputs[0]) == ["1 of 2\n"])
    turn.cancel()
    assert turn.wait().stop_reason == "cancelled" and "may have acted" in rig.results[0].text
    rig.run(ECHO)
    assert plain.events == ["start", "hang", "cancelled", "echo"]


def test_stop_does_not_wait_for_a_server_that_is_starting(connect, plain):
    rig = connect("--mute")
    turn = rig.start()
    eventually(lambda: plain.pids)
    turn.cancel()
    assert turn.wait(5).stop_reason == "cancelled"
    rig.agent.close()
    eventually(lambda: is_gone(plain.pids[0]))


def test_servers_that_fail_to_start_are_reported_and_the_others_work(make_rig, plain):
    config = {
        "missing": {"command": "no-such-program"},
        "mute": plain.entry("--mute", startup_timeout=0.4),
        "off": plain.entry(disabled=True),
        "s": plain.entry(),
    }
    rig = make_rig(mcp_servers(config))
    assert rig.run(ECHO)[0].text == "hi"
    _, missing, mute = sorted(rig.notices)
    assert "missing is not available" in missing and "no-such-program" in missing
    assert "no answer in 0.4 s" in mute and "startup_timeout" in mute
    rig.run()
    assert rig.notices == [missing] and plain.events.count("start") == 2


def test_unloading_leaves_no_tool_process_or_task(connect, plain):
    async def tasks():
        return asyncio.all_tasks() - {asyncio.current_task()}

    before, rig = background.submit(tasks()).result(), connect()
    child = int(rig.run(call("mcp__s__spawn"))[0].text)
    assert not is_gone(child)
    rig.agent.unload("mcp")
    eventually(lambda: is_gone(child) and is_gone(plain.pids[0]))
    eventually(lambda: background.submit(tasks()).result() <= before)
    rig.run()
    assert rig.tools == []


def test_a_servers_noise_stays_out_of_the_output(connect, capfd, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    assert connect().run(ECHO)[0].text == "hi"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"s": {}}, 'either "command" or "url"'),
        ({"s": {"command": "x", "args": "-v"}}, "args: Input should be a valid list"),
        ({"s": {"command": "${NO_SUCH_VARIABLE}"}}, "needs the environment variable NO_SUCH_VARIABLE"),
        ({"s": {"url": "localhost"}}, "not a web address"),
        ({"s": {"type": "sse", "url": "http://127.0.0.1"}}, "type: Input should be"),
        ({"mcpServers": []}, "names no servers"),
        ("absent.json", "does not exist"),
    ],
)
def test_a_faulty_config_is_refused_at_once(config, cause):
    with pytest.raises(SettingError, match=cause):
        mcp_servers(config)


def test_the_example_runs_a_server_built_on_the_sdk(capsys, request):
    runpy.run_path(str(request.config.rootpath / "examples/mcp_tools.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith("That is 100.0 degrees Celsius.\n")
