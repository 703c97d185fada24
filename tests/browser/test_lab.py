"""Real JupyterLab in Chromium, over HTTP to a scripted server."""

import nbformat
from playwright.sync_api import expect

from tests.support.lab import Notebook
from tests.support.server import Reasoning, python, tool


def test_the_main_job(open_notebook, server):
    book = open_notebook("%%agent\nset x", "%agent and make it big", "x", "%agent wait", "%agent loop")
    server.say([pause := server.pause(), "Small?"], python("x = 1000"), python("x = -1"), "x is set.")
    book.run(0)
    book.run(1)
    pause.wait()
    book.run(2)
    expect(book.output(2)).to_contain_text("queued")
    book.run(3)
    expect(book.output(3)).to_contain_text("waits for the running Turn")
    pause.go.set()
    book.click("Approve")
    expect(book.output(1).locator(".na-card")).to_contain_text("x = -1")
    book.click("Deny")
    expect(book.output(3)).to_have_text("[4]:1000")
    expect(book.output(2)).to_contain_text("delivered at Step 2")
    assert [server.sent(n).count("make it big") for n in range(4)] == [0, 1, 1, 1]

    server.say([server.pause(), "Never."])
    book.run(4)
    expect(book.output(4)).to_contain_text("Step 1")
    book.click("Stop")
    expect(book.output(4)).to_contain_text("did not complete (cancelled)")

    server.say(python("import time\nprint('loop' + 'ing')\nwhile True: time.sleep(0.1)"))
    book.run(5)
    book.click("Approve")
    expect(book.output(5)).to_contain_text("looping")
    book.command("notebook:interrupt-kernel")
    expect(book.output(5)).to_contain_text("did not complete (cancelled)")


def test_run_all_with_an_approval_then_a_free_restart(open_notebook, server):
    book = open_notebook("runs = []", "%agent add one", "print(runs)", "%agent add two", "print(runs)")
    server.say(python("runs.append(1)"), "One.", python("runs.append(2)"), "Two.")
    book.run_all()
    for cell in (2, 4):
        book.output(cell).get_by_role("button", name="Approve").click()
    expect(book.output(3)).to_have_text("[1]")
    expect(book.output(5)).to_have_text("[1, 2]")
    book.restart()
    book.run_all()
    expect(book.output(4)).to_contain_text("Replayed")
    expect(book.output(5)).to_have_text("[1, 2]")
    assert len(server.requests) == 4


def test_the_timeline_streams_steers_and_keeps_what_is_open(open_notebook, server, lab):
    book = open_notebook("import pandas as pd; df = pd.DataFrame({'a': [1, 2]})", "%agent look")
    page, timeline = book.page, book.output(2)
    answer = "Tea is $4, cake $6; fit $y=x^2$ <img src=x onerror='window.hit=1'> [x](javascript:alert(1))"
    server.say(
        [tool("inspect", name="df"), tool("read", path=".")],
        [Reasoning("Pondering."), "Streaming now", pause := server.pause(), python("df = df[:9]  # \u202e")],
        python("df.plot(); df"),
        python("y = 1"),
        answer,
    )
    book.run_all()
    expect(timeline).to_contain_text("Streaming now")
    expect(timeline.get_by_text("Pondering.")).to_be_hidden()
    timeline.get_by_text("Step 1 · inspect").click()
    box = timeline.get_by_placeholder("Steer this Turn")
    box.press_sequentially("then plot it")
    box.press("Enter")
    expect(timeline).to_contain_text("Steer, queued: then plot it")
    expect(box).to_have_value("")
    pause.go.set()
    expect(timeline.locator(".na-card")).to_contain_text("⟨U+202E⟩")
    book.click("Edit…")
    timeline.locator("textarea").fill("df = df[:1]")
    book.click("Approve my version")
    expect(timeline).to_contain_text("df: 2 → 1 rows")
    expect(timeline).to_contain_text("delivered at Step 3: then plot it")
    expect(timeline.locator(".na-track").first).to_be_visible()
    timeline.get_by_role("button", name="Allow python for this Turn").press("Enter")
    book.finish(2)

    book.save()
    assert "widget-view" not in str(nbformat.read(book.path, 4).cells)
    book.shut_down()
    Notebook(page, lab[1], book.path)
    expect(timeline).to_contain_text("Tea is $4, cake $6; fit")
    expect(timeline.locator("mjx-container")).to_have_count(1)
    expect(timeline.get_by_alt_text("A figure")).to_be_visible()
    expect(timeline.locator("button, a, img[src=x]")).to_have_count(0)
    assert not page.evaluate("window.hit")
    timeline.get_by_text("Completed").click()
    timeline.get_by_text("Step 3 · python").click()
    expect(timeline.locator("table")).to_be_visible()


def test_editing_branching_and_undoing(open_notebook, server):
    book = open_notebook(
        "xs = []", "%agent --name a alpha", "%agent --name b beta", "%agent gamma", approval="allow"
    )

    def conversation():
        return [
            word for word in server.sent(role="user").split() if word in ("alpha", "beta", "gamma", "new")
        ]

    server.say("A.", python("xs.append('b')"), "B.", "C.", "Edited.")
    book.run_all()
    book.finish(4)
    for source, shown in (("%agent --name e edited", "Edited."), ("%agent --name b beta", "Replayed")):
        book.edit(3, source)
        book.run(3)
        expect(book.output(3)).to_contain_text(shown)
    assert len(server.requests) == 5

    book.insert(5, "%agent --diff b e")
    book.insert(6, "%agent --undo")
    book.insert(7, "xs")
    book.insert(8, "%agent --tree")
    for cell, shown in ((5, "Edited."), (6, "Restored xs"), (7, "[]")):
        book.run(cell)
        expect(book.output(cell)).to_contain_text(shown)
    book.run(8)
    book.output(8).locator("option", has_text="edited").click()
    expect(book.output(8)).to_contain_text("The head is at e.")

    for _ in range(4):
        book.delete(5)
    book.delete(2)
    book.move(3, 2)
    book.insert(4, "%agent new")
    book.insert(5, "%agent new")
    server.say("1.", "2.", "3.", [pause := server.pause(), "Never."], "Went on.")
    book.run_all()
    pause.wait()
    book.output(5).get_by_role("button", name="Stop").click()
    expect(book.output(5)).to_contain_text("Stopped")
    book.run(5)
    expect(book.output(5)).to_contain_text("Went on.")
    assert conversation() == ["gamma", "beta", "new", "new"]


def test_debugging_a_cell_and_keeping_the_code(open_notebook, server):
    book = open_notebook("n = 0\n1 / n", "%agent why did that fail with $`n`?", "%agent --code", "")
    server.say(python("n = 1"), python("n = 4\n1 / n"), "Because n was zero.")
    page = book.page
    book.command("apputils:change-theme", theme="JupyterLab Dark")
    for cell in (0, 1):
        book.run(cell)
        book.finish(cell)
    book.run(2)
    expect(book.output(2).locator(".na-card")).to_have_css("color", "rgb(255, 255, 255)")
    book.command("apputils:change-theme", theme="JupyterLab Light")
    expect(book.output(2).locator(".na-card")).to_have_css("color", "rgba(0, 0, 0, 0.87)")
    assert "ZeroDivisionError" in server.sent() and "n: int\n0" in server.sent()

    # Running the cell again clears its output, and the card must come back.
    book.run(2)
    expect(book.output(2)).to_contain_text("waits for the running Turn")
    book.output(2).get_by_placeholder("Reason to deny").fill("use four")
    book.click("Deny")
    expect(book.output(2).locator(".na-card")).to_contain_text("n = 4")
    book.click("Allow python until restart")
    expect(book.output(2)).to_contain_text("Replayed")
    assert "use four" in server.sent(role="tool")

    book.run(3)
    expect(book.cell(4).locator(".cm-content")).to_contain_text("n = 4")
    book.cell(5).locator(".cm-content").click()
    page.keyboard.type("%agent --st")
    page.keyboard.press("Tab")
    page.locator(".jp-Completer-item", has_text="--status").click()
    book.run(5)
    expect(book.output(5)).to_contain_text("python is allowed")


def test_a_page_that_is_reloaded_during_a_turn_still_gets_the_answer(open_notebook, server):
    book = open_notebook("%agent go")
    server.say(python("x = 1"), "Still here.")
    book.run(0)
    book.run(1)
    book.page.wait_for_timeout(600)
    book.insert(2, "%agent --status")
    expect(book.output(1).locator(".na-card")).to_be_visible()
    book.run(2)
    book.finish(2)
    book.save()
    book.page.reload()
    book.click("Approve")
    expect(book.output(1)).to_contain_text("Still here.")
