"""Cells keep their order."""

import ipykernel
import pytest

from tests.support.server import python, tool

SEVEN = ipykernel.version_info[0] >= 7
COUNTING = (
    "import time\nwhile True:\n    ticks.append(1)\n    open('started', 'w').close()\n    time.sleep(0.1)"
)


def test_an_agent_cell_stays_running_until_its_turn_ends(kernel, server):
    server.say([pause := server.pause(), "Hello."])
    cell = kernel.send("%agent hi")
    pause.wait()
    cell.shows("Running")
    assert cell.reply is None
    pause.go.set()
    assert cell.status == "ok"
    assert "Hello." in cell.text


def test_a_cell_typed_during_a_turn_steers_it_exactly_once(kernel, server):
    server.say([pause := server.pause(), "In grams."], "In kilograms.")
    first = kernel.send("%agent weigh it", "a")
    pause.wait()
    steer = kernel.type("%agent use kilograms", "b").shows("queued")
    assert first.status == "ok"
    pause.go.set()
    steer.shows("delivered at Step 2")
    first.shows("In kilograms.")
    assert [server.sent(n).count("use kilograms") for n in (0, 1)] == [0, 1]


def test_a_steer_passes_a_waiting_cell(allowed, server):
    server.say([pause := server.pause(), "No."], python("x = 2"), "Set.")
    allowed.send("%agent start")
    pause.wait()
    waiting = allowed.type("x").shows("waits for the running Turn")
    allowed.type("%agent set x").shows("queued")
    pause.go.set()
    assert waiting.wait().text == "2"


def test_queued_agent_cells_are_turns_of_their_own(allowed, server):
    server.say(python("x = 1"), "One.", python("x += 1"), "Two.")
    cells = allowed.run_all({"a": "%agent set", "b": "x", "c": "%agent add", "d": "x"})
    assert (cells["b"].text, cells["d"].text) == ("1", "2")
    assert "add" not in server.sent(1)


def test_run_all_takes_the_click_and_runs_the_call_once(kernel, server):
    server.say(python("runs.append(1)"), "Done.")
    cells = [kernel.send(code) for code in ("runs = []", "%agent go", "runs")]
    kernel.click("Approve")
    assert cells[2].wait().text == "[1]"


def test_run_now_lets_a_cell_look_before_approving(kernel, server):
    server.say(python("x = 2"), "Done.")
    kernel.run("x = 1")
    turn = kernel.send("%agent go").shows("Waiting for you")
    look = kernel.type("x")
    kernel.click("Run now")
    assert look.wait().text == "1"
    kernel.click("Approve")
    turn.shows("Done.")
    assert kernel.value("x") == "2"


def test_wait_keeps_the_cell_running_through_a_steer(kernel, server):
    server.say([pause := server.pause(), "One."], "Two.")
    cell = kernel.send("%agent --wait go")
    pause.wait()
    kernel.type("%agent more").shows("queued")
    assert cell.reply is None
    pause.go.set()
    assert "Two." in cell.wait().text


def test_background_output_stays_in_the_timeline_and_out_of_a_users_cell(allowed, server):
    server.say([pause := server.pause(), python("for _ in range(5): print('ti' + 'ck')\nbusy")], "Done.")
    turn = allowed.run("%agent --bg go")
    pause.wait()
    mine = allowed.send("busy = True\nprint('mine', flush=True)\nimport time; time.sleep(0.5)\nbusy = False")
    mine.shows("mine")
    pause.go.set()
    turn.shows("Done.")
    assert mine.text == "mine"
    assert server.sent(role="tool") == "tick\n" * 5 + "False"
    assert "tick\n" * 5 in turn.html


@pytest.mark.parametrize("how", ["interrupt", "button", "cell"])
def test_stopping_ends_running_code_and_the_queue(allowed, server, how):
    if how != "interrupt" and not SEVEN:
        pytest.skip("ipykernel 6 hears only an interrupt while code runs")
    server.say(python(COUNTING), python("n = len(ticks); time.sleep(0.3); len(ticks) - n"), "Still.")
    _, turn, after = (allowed.send(code) for code in ("ticks = []", "%agent count", "reached = True"))
    allowed.until((allowed.folder / "started").exists)
    if how == "interrupt":
        allowed.manager.interrupt_kernel()
    elif how == "button":
        allowed.click("Stop")
    else:
        allowed.type("%agent --stop").wait()
    assert "error" in (turn.status, after.status)
    assert "cancelled" in turn.text + after.text
    allowed.run("%agent is it still growing?")
    assert server.requests[-1]["messages"][-1]["content"] == "0"
    assert allowed.value("'reached' in globals()") == "False"


def test_an_interrupt_stops_a_turn_whose_cell_was_released(kernel, server):
    server.say([pause := server.pause(), "Never."], "Fine.")
    turn = kernel.send("%agent go")
    pause.wait()
    steer = kernel.type("%agent and this").wait()
    kernel.run("%agent --status")
    kernel.manager.interrupt_kernel()
    turn.shows("Stopped")
    steer.shows("parked")
    kernel.run("%agent again")
    assert server.sent().count("and this") == 1


def test_a_failed_turn_fails_its_cell_without_a_traceback(kernel, server):
    server.say((404, {"error": {"message": "no such model"}}))
    turn, after = kernel.send("%agent go"), kernel.send("1")
    assert (turn.status, after.status) == ("error", "aborted")
    assert "no such model" in turn.reply["evalue"]
    assert len(turn.reply["traceback"]) == 1


def test_headless_approval_blocks_and_names_the_setting(kernel, server):
    server.say(python("x = 1"))
    cell = kernel.send("%agent go", interactive=False)
    assert cell.status == "error"
    assert "blocked" in cell.text and "NOTEBOOK_AGENT_APPROVAL" in cell.text


def test_approve_left_in_a_notebook_approves_nothing(kernel, server):
    server.say(python("x = 1"), "Denied, then.")
    turn = kernel.send("%agent --bg go")
    left = kernel.send("%agent --approve")
    assert "only when you submit it by hand" in left.wait().text
    turn.shows("Waiting for you")
    kernel.type("%agent --deny too risky").shows("Denied")
    turn.shows("Denied, then.")
    assert "too risky" in server.sent(role="tool")


def test_a_cell_can_approve_an_edited_call(kernel, server):
    server.say(python("x = 1"), "Done.")
    turn = kernel.send("%agent go").shows("Waiting for you")
    kernel.type("%%agent --approve edit\nx = 5")
    turn.shows("Done.")
    assert kernel.value("x") == "5"
    assert "x = 5" in server.sent(role="tool")


def test_next_opens_a_turn_after_this_one_and_a_note_waits_for_a_request(kernel, server):
    server.say([pause := server.pause(), "First."], "Second.")
    kernel.send("%agent one")
    pause.wait()
    following = kernel.type("%agent --next two").shows("Queued")
    note = kernel.type("%agent --note by the way").shows("queued")
    pause.go.set()
    following.shows("Second.")
    note.shows("delivered")
    assert len(server.requests) == 2
    assert server.sent().count("by the way") == 1


def test_a_withdrawn_steer_is_never_sent(kernel, server):
    server.say([pause := server.pause(), "First."])
    turn = kernel.send("%agent one")
    pause.wait()
    steer = kernel.type("%agent oops")
    kernel.click("Withdraw")
    steer.shows("withdrawn")
    pause.go.set()
    turn.shows("withdrawn: oops")
    assert len(server.requests) == 1


def test_code_after_the_magic_sees_the_turns_results(allowed, server):
    server.say(python("x = 1"), "One.", python("x = 2"), "Two.")
    cell = allowed.run("seen = []\nfor _ in range(2):\n    %agent what's next?\n    seen.append(x)\nseen")
    assert cell.text.endswith("[1, 2]")


def test_a_plain_agent_runs_effects_on_the_main_thread_between_cells(kernel):
    kernel.run(
        "import threading, time\nfrom notebook_agent import Agent, ScriptedModel, call\n"
        "seen = []\ndef note(): seen.append((threading.current_thread().name, busy))\n"
        "agent = Agent(ScriptedModel([call('note'), 'ok'] * 3), [note], approval='allow')\n"
        "busy = True; turn = agent.start('go'); time.sleep(0.3); busy = False"
    )
    kernel.run("turn.wait(); agent.run('again')")
    kernel.run("await agent.arun('and again')")
    assert kernel.value("set(seen), len(seen)") == "({('MainThread', False)}, 3)"


def test_step_pauses_before_each_request(kernel, server):
    server.say(tool("inspect", name="x"), "Done.")
    turn = kernel.send("%agent --step go")
    for sent in (0, 1):
        turn.shows(f"Send request {sent + 1}")
        assert len(server.requests) == sent
        kernel.click("Continue")
    assert turn.status == "ok"


def test_unloading_puts_the_kernel_back(kernel, server):
    server.say("Hi.", "Again.")
    kernel.run("%agent hi")
    kernel.run("%unload_ext notebook_agent")
    kernel.run("ip = get_ipython(); k = ip.kernel")
    hooks = "[k.do_execute, k.shell_stream._recv_callback, k.saved_sigint_handler, *ip.Completer.custom_matchers, *ip.input_transformer_manager.cleanup_transforms, *sum(ip.events.callbacks.values(), [])]"  # noqa: E501
    assert (
        kernel.value(f"[h for h in {hooks} if 'notebook_agent' in str(getattr(h, '__module__', ''))]") == "[]"
    )
    assert kernel.send("%agent hi").status == "error"
    kernel.run("%load_ext notebook_agent")
    kernel.run("%reload_ext notebook_agent")
    assert "Again." in kernel.run("%agent more").text
    assert "Hi." in server.sent()


def test_running_the_running_cell_again_keeps_its_card_in_sight(kernel, server):
    server.say(python("xs.append(1)"), "Done.")
    kernel.run("xs = []")
    kernel.send("%agent go", "a").shows("Waiting for you")
    again = kernel.type("%agent go", "a").shows("Run python?")
    kernel.click("Approve")
    assert again.wait().text.count("Done.") == 1
    assert kernel.value("xs") == "[1]"


def test_a_queued_next_cell_that_is_run_twice_is_one_turn(kernel, server):
    server.say([pause := server.pause(), "First."], "Second.")
    kernel.send("%agent one", "a")
    pause.wait()
    kernel.type("%agent --next two", "b").shows("Queued")
    again = kernel.type("%agent --next two", "b").shows("waits")
    pause.go.set()
    assert "Replayed" in again.wait().text
