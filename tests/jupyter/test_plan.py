from tests.support.server import python, tool

TASK = {"name": "double", "prompt": "Set y.", "check": {"tool": "python", "arguments": {"code": "assert y"}}}


def test_a_plan_is_drawn_as_it_runs_and_a_replay_makes_its_variables_again(allowed, server):
    pause = server.pause()
    server.say(tool("plan", tasks=[TASK]), [pause, python("y = 2 * x; print(y)")], "Set.", "y is 42.")
    allowed.run("x = 21")
    cell = allowed.type("%agent --plan double it", "a")
    allowed.click("Approve")
    allowed.until(lambda: any("1 task: 1 running" in str(w.get("value")) for w in allowed.widgets.values()))
    pause.go.set()
    assert cell.status == "ok" and "1 task: 1 done" in cell.html

    allowed.forget()
    cell = allowed.run_all({"x": "x = 21", "a": "%agent --plan double it"})["a"]
    assert "Replayed" in cell.text and "1 task: 1 done" in cell.html
    assert (allowed.value("y"), len(server.requests)) == ("42", 4)

    server.say("BLOCKED: it is out of date")
    allowed.forget()
    cell = allowed.run_all({"x": "x = 5", "a": "%agent --plan double it"})["a"]
    assert cell.status == "error" and "y is 42" not in cell.text
