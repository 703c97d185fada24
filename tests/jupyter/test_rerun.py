"""Replay, branches and undo, through cells."""

import shutil

import nbformat
import pytest

from tests.support.server import python, tool

BOOK = {"data": "xs = [1, 2]", "a": "%agent alpha", "b": "%agent beta", "c": "%agent gamma", "end": "total"}


@pytest.fixture
def recorded(allowed, server):
    server.say(python("total = sum(xs); total"), "A: 3.", python("total *= 2"), "B.", "C.")
    allowed.run_all(BOOK)
    server.requests.clear()
    allowed.forget()
    return allowed


def prompts(server):
    words = ("alpha", "beta", "gamma", "delta", "BETA")
    return [word for word in server.sent(role="user").split() if word in words]


def test_run_all_after_a_restart_needs_no_model_and_rebuilds_variables(recorded, server):
    recorded.run('%config AgentMagics.approval = "ask"\n%config AgentMagics.model = "nonsense:model"')
    before = recorded.log.read_text().count('"type":"turn"')
    cells = recorded.run_all(BOOK)
    assert cells["end"].text == "6"
    assert "A: 3." in cells["a"].text and "--fresh" in cells["a"].text
    assert recorded.log.read_text().count('"type":"turn"') == before == 3


def test_changed_data_goes_live_from_the_result_that_differs(recorded, server):
    server.say("A: 12.", "B again.", "C again.")
    cells = recorded.run_all(BOOK | {"data": "xs = [10, 2]"})
    assert "A: 12." in cells["a"].text and "A: 3." not in cells["a"].text
    assert server.sent(0, "tool") == "12"
    recorded.forget()
    assert "A: 3." in recorded.run_all(BOOK)["a"].text
    assert len(server.requests) == 3


def test_changed_data_with_no_model_fails_and_shows_no_stale_answer(recorded):
    recorded.run('%config AgentMagics.model = "nonsense:model"')
    cells = recorded.run_all(BOOK | {"data": "xs = [10, 2]"})
    assert cells["a"].status == "error"
    assert "A: 3." not in cells["a"].text + cells["a"].html


def test_an_edited_cell_branches_and_reverting_finds_the_old_branch(recorded, server):
    recorded.run_all(BOOK)
    server.say("Edited.")
    assert "Edited." in recorded.type("%agent BETA", "b").wait().text
    assert prompts(server) == ["alpha", "BETA"]
    assert "another branch" in server.sent() and "`total`" in server.sent()
    assert "B." in recorded.type("%agent beta", "b").wait().text
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "order", ["a c", "b c", "a c b", "c a b", "d a b c", "a d b c", "a b c d"], ids=lambda order: order
)
def test_after_run_all_the_conversation_is_the_notebooks(recorded, server, order):
    sources = BOOK | {"d": "%agent delta"}
    server.say(*["Fine."] * 5)
    recorded.run_all({"data": "xs = [1, 2]; total = 0"} | {id: sources[id] for id in order.split()})
    recorded.type("%agent probe", "probe").wait()
    assert prompts(server) == [sources[id].split()[1] for id in order.split()]


def test_a_new_kernel_goes_on_from_the_last_head(recorded, server):
    server.say("D.")
    recorded.type("%agent delta", "d").wait()
    assert prompts(server) == ["alpha", "beta", "gamma", "delta"]
    assert "No longer defined: total, xs" in server.sent()


def test_the_same_prompt_twice_is_two_turns(allowed, server):
    server.say("First.", "Second.")
    for _ in range(2):
        cells = allowed.run_all({"a": "%agent next", "b": "%agent next"})
        assert "First." in cells["a"].text and "Second." in cells["b"].text
        allowed.forget()


def test_rerunning_a_cell_runs_nothing_twice_and_leaves_the_head(allowed, server):
    server.say(python("xs.append(1)"), "A.", "B.", "C.")
    allowed.run_all({"data": "xs = []", "a": "%agent alpha", "b": "%agent beta"})
    assert "Replayed" in allowed.type("%agent alpha", "a").wait().text
    assert allowed.value("xs") == "[1]"
    allowed.run("%agent gamma", "c")
    assert prompts(server) == ["alpha", "beta", "gamma"]


def test_a_change_in_place_is_noticed_on_a_rerun(allowed, server):
    server.say(python("sum(xs)"), "It is 3.", "It is 12.")
    allowed.run_all({"data": "xs = [1, 2]", "a": "%agent add"})
    allowed.run("xs[0] = 10")
    assert "It is 12." in allowed.type("%agent add", "a").wait().text


@pytest.mark.parametrize(
    ("prompt", "first", "second"),
    [
        ("what is $`x`", "x = 1", "x = 2"),
        ("how long is x", "x = [1]", "x = [1, 2]"),
        ("why did that fail?", "1 / 0", "int('x')"),
        ("why did that fail?", "pass", "1 / 0"),
    ],
)
def test_an_answer_is_not_replayed_when_what_it_rested_on_differs(kernel, server, prompt, first, second):
    server.say("Old.", "New.")
    for source, answer in ((first, "Old."), (second, "New.")):
        kernel.send(source).wait()
        assert answer in kernel.run(f"%agent {prompt}", "a").text


def test_an_address_is_no_difference(allowed, server):
    server.say(python("object()"), "An object.")
    allowed.run("%agent go", "a")
    allowed.forget()
    assert "Replayed" in allowed.run("%agent go", "a").text


def test_fresh_asks_again(recorded, server):
    server.say("Anew.")
    assert "Anew." in recorded.type("%agent --fresh gamma", "c").wait().text
    assert prompts(server) == ["alpha", "beta", "gamma"]


def test_a_stopped_turn_goes_on_and_its_effects_are_not_repeated(allowed, server):
    server.say(python("xs.append(1)"), [pause := server.pause(), "Never."], "Finished.")
    allowed.run("xs = []")
    stopped = allowed.send("%agent go", "a")
    pause.wait()
    allowed.click("Stop")
    assert stopped.status == "error"
    assert "Finished." in allowed.type("%agent go", "a").wait().text
    assert allowed.value("xs") == "[1]"
    assert server.sent(role="user").split().count("go") == 1


def test_a_recorded_steer_replays_and_follows_an_edited_turn(kernel, server):
    server.say([pause := server.pause(), "Grams."], "Kilograms.", "Edited.")
    turn = kernel.send("%agent weigh", "a")
    pause.wait()
    kernel.type("%agent use kilograms", "s").shows("queued")
    pause.go.set()
    turn.shows("Kilograms.")
    for prompt, requests in (("weigh", 2), ("measure", 3)):
        kernel.forget()
        cells = kernel.run_all({"a": f"%agent {prompt}", "s": "%agent use kilograms"})
        assert "delivered" in cells["s"].text
        assert len(server.requests) == requests
    assert server.sent().count("use kilograms") == 1


def test_a_note_cell_is_not_sent_again_on_run_all(kernel, server):
    server.say("A.", "B.")
    for _ in range(2):
        kernel.run_all({"n": "%agent --pin use metres", "a": "%agent alpha"})
        kernel.forget()
    kernel.run("%agent beta", "b")
    assert (len(server.requests), server.sent().count("use metres")) == (2, 1)


def test_an_altered_log_carries_no_permission(recorded):
    recorded.log.write_text(recorded.log.read_text().replace("total = sum(xs); total", "planted = 1; 3"))
    recorded.run("xs = [1, 2]\n%agent --status")
    headless = recorded.send("%agent alpha", "a", interactive=False)
    assert headless.status == "error"
    assert recorded.value("'planted' in globals()") == "False"
    recorded.type("%agent alpha", "a").shows("planted")
    recorded.click("Stop")


def test_only_this_once_asks_again_and_approve_lasts(kernel, server):
    server.say(python("x = 1"), "Done.")
    for button in ("Only this once", "Approve", None):
        cell = kernel.send("%agent go", "a")
        if button:
            kernel.click(button)
        assert (cell.status, kernel.value("x")) == ("ok", "1")
        kernel.forget()


def test_an_edit_is_labelled_and_not_repeated(allowed, server):
    server.say(tool("edit", path="out.txt", old="", new="one"), "Written.")
    allowed.run("%agent write", "a")
    (allowed.folder / "out.txt").write_text("mine")
    allowed.forget()
    assert "not rechecked" in allowed.run("%agent write", "a").html
    assert (allowed.folder / "out.txt").read_text() == "mine"


def test_undo_restores_variables_and_files_and_can_be_undone(allowed, server):
    code = "df.loc[0, 'a'] = 9; xs.append(2); array *= 2; made = 1; del gone; next(numbers)"
    server.say([python(code), tool("edit", path="out.txt", old="", new="one")], "Done.")
    allowed.run(
        "import pandas as pd, numpy as np\ndf = pd.DataFrame({'a': [1]}); held = [df]; xs = alias = [1]\n"
        "array = np.ones(1); gone = 5; numbers = (n for n in range(9))"
    )
    state = "int(held[0].a[0]), alias, float(array[0]), globals().get('made'), globals().get('gone')"
    allowed.run("%agent --name change go", "a")
    report = allowed.run("%agent --undo", "u").text
    assert allowed.value(state) == "(1, [1], 1.0, None, 5)"
    assert "`numbers` (it cannot be copied)" in report
    assert not (allowed.folder / "out.txt").exists()
    allowed.run("%agent --from change --restore")
    assert allowed.value(state) == "(9, [1, 2], 2.0, 1, None)"
    assert (allowed.folder / "out.txt").read_text() == "one"


def test_undo_keeps_a_later_change_of_the_persons(allowed, server):
    server.say(python("x = 2"), "Done.")
    allowed.run_all({"x": "x = 1", "a": "%agent go", "mine": "x = 3"})
    assert "changed since" in allowed.run("%agent --undo").text
    assert allowed.value("x") == "3"


def test_an_undo_cell_repeats_only_on_its_turn(recorded, server):
    recorded.run_all(BOOK | {"u": "%agent --undo"})
    assert "undoes no other" in recorded.type("%agent --undo", "u").wait().text
    server.say("D.")
    recorded.run("%agent delta")
    assert prompts(server) == ["alpha", "beta", "delta"]


def test_from_new_tree_and_diff(allowed, server):
    server.say("A.", "B.", "C.", "D.")
    for line in ("--name a alpha", "--name b beta", "--name c --from a gamma"):
        allowed.run(f"%agent {line}")
    assert prompts(server) == ["alpha", "gamma"]
    difference = allowed.run("%agent --diff b c").text
    assert "beta" in difference and "gamma" in difference and "alpha" not in difference
    tree = allowed.run("%agent --tree").text.splitlines()
    assert [line.split("  ")[0] for line in tree] == ["○ a", "├ ○ b", "└ ● c"]
    allowed.run("%agent --new delta")
    assert prompts(server) == ["delta"]
    assert "B." in allowed.run("%agent --show b").text


def test_a_turn_can_go_on_from_any_step(allowed, server):
    server.say(python("1"), python("2"), "Long way.", "Short way.")
    allowed.run("%agent --name a go")
    assert "Short way." in allowed.run("%agent --from a:1 --resume").text
    assert server.sent(role="tool") == "1"


def test_code_becomes_a_cell_and_is_then_not_replayed(allowed, server):
    server.say(python("nope"), python("xs.append(1)"), "Done.")
    allowed.run_all({"data": "xs = []", "a": "%agent go"})
    [payload] = allowed.type("%agent --code", "k").wait().reply["payload"]
    assert payload["text"] == "xs.append(1)"
    allowed.forget()
    cells = allowed.run_all({"data": "xs = []", "a": "%agent go", "k": "%agent --code", "p": payload["text"]})
    assert not cells["k"].reply["payload"]
    assert allowed.value("xs") == "[1]"
    assert "became a code cell" in cells["a"].text and "Done." not in cells["a"].text


def test_a_copied_notebook_finds_its_history_and_leaves_the_original_alone(recorded, server):
    cells = [nbformat.v4.new_code_cell(source, id=id) for id, source in BOOK.items()]
    copy = recorded.folder / "copy.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells), copy)
    original = shutil.copy(recorded.log, recorded.folder / "original")
    recorded.run(f"__session__ = {str(copy)!r}")
    assert recorded.run_all(BOOK)["end"].text == "6"
    assert not server.requests
    assert (recorded.folder / "copy.agent.jsonl").exists()
    assert recorded.log.read_bytes() == original.read_bytes()


def test_after_a_crash_the_next_cell_offers_to_resume(allowed, server):
    server.say(python("open('effect', 'a').write('x'); import time; time.sleep(60)"), "Recovered.")
    allowed.send("%agent --name risky go")
    allowed.until((allowed.folder / "effect").exists)
    allowed.restart()
    allowed.run("%load_ext notebook_agent")
    assert "--from risky --resume" in allowed.run("%agent --status").text
    assert "Recovered." in allowed.run("%agent --resume").text
    assert "Outcome unknown" in server.sent(role="tool")


@pytest.mark.parametrize(
    ("calls", "change"),
    [
        (python("int(pd.read_csv(name + '.csv').a.sum())"), "open('d.csv', 'a').write('5')"),
        (python("import polars; polars.read_csv('d.csv').height"), "open('d.csv', 'a').write('5')"),
        (python("len(df.query('a > @limit'))"), "limit = 5"),
        (python("settings.size"), "settings.size = 5"),
        ([tool("inspect", name="limit"), python("1")], "limit = 5"),
    ],
)
def test_a_rerun_in_the_same_kernel_notices_any_changed_input(allowed, server, calls, change):
    (allowed.folder / "d.csv").write_text("a\n1\n")
    (allowed.folder / "settings.py").write_text("size = 1")
    allowed.run("import sys; sys.modules.pop('settings', None); sys.path_importer_cache.clear()")
    allowed.run("import pandas as pd, settings; df = pd.read_csv('d.csv'); name = 'd'; limit = 0")
    server.say(calls, "Old.", "New.")
    allowed.run("%agent go", "a")
    assert "so nothing ran" in allowed.run("%agent go", "a").text
    allowed.run(change)
    assert "New." in allowed.run("%agent go", "a").text


def test_rerunning_an_earlier_cell_alone_does_not_apply_its_change_twice(allowed, server):
    server.say(python("x *= 100"), "A.", python("x += 1"), "B.")
    allowed.run_all({"x": "x = 1", "a": "%agent scale", "b": "%agent add"})
    assert "so nothing ran" in allowed.type("%agent scale", "a").wait().text
    assert allowed.value("x") == "101"


def test_a_magic_among_other_lines_replays_too(allowed, server):
    server.say(python("xs.append(1)"), "A.", "B.")
    allowed.run("xs = []")
    for _ in range(2):
        assert allowed.type("%agent one\n%agent two\nxs", "a").wait().text.endswith("[1]")


def test_a_stray_error_does_not_cost_a_replay(kernel, server):
    server.say("A.")
    kernel.run_all({"a": "%agent alpha"})
    kernel.send("1 / 0", "scratch").wait()
    assert "Replayed" in kernel.run_all({"a": "%agent alpha"})["a"].text


@pytest.mark.parametrize("name", ["work", "Untitled"])
def test_a_notebook_that_takes_over_a_name_does_not_inherit_its_session(kernel, server, name):
    server.say("Private.", "Hello.")
    notebook = kernel.folder / f"{name}.ipynb"
    for id, prompt in (("old", "%agent first"), ("new", "%agent second")):
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(prompt, id=id)]), notebook)
        kernel.forget()
        kernel.run(f"__session__ = {str(notebook)!r}")
        kernel.run(prompt, id)
        notebook.rename(notebook.with_name(f"{id}.ipynb"))
    assert "Private." not in server.sent()
