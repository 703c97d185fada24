"""What a prompt cell sends, and what a faulty one says."""

import json
import socket

import nbformat
import pytest

from notebook_agent.session.context import estimate
from tests.support.kernel import Kernel
from tests.support.server import python, tool


@pytest.mark.parametrize(
    "prompt",
    [
        r'Compare {"a": [1]} with \sqrt{n}',
        "which month beat March?",
        "explain {q.pop()} and $5",
        "what's in C:\\data (the '90s \\",
        "-5 degrees is cold??",
    ],
)
def test_a_prompt_arrives_as_typed(kernel, server, prompt):
    server.say("Ok.", "Ok.")
    kernel.run("n = 3; q = [1, 2]")
    for cell, sent in (
        (f"%agent {prompt}", prompt),
        (f"%%agent\n>>> 1\n\n  {prompt}", f">>> 1\n\n  {prompt}"),
    ):
        kernel.run(cell)
        assert server.requests[-1]["messages"][-1]["content"].endswith(sent)
    assert kernel.value("q") == "[1, 2]"


def test_help_and_completion_work(kernel, server):
    server.say("Ok.")
    assert "--resume" in kernel.run("%agent?").reply["payload"][0]["data"]["text/plain"]
    kernel.run("frame = 1")
    kernel.run("%%agent --name first hi")
    for typed, match in (
        ("%agent --fre", "--fresh"),
        ("%agent --from fi", "first"),
        ("%agent see $`fra", "frame`"),
    ):
        found = kernel.client.complete(typed, reply=True, timeout=30)["content"]
        assert (
            typed[: found["cursor_start"]] + found["matches"][0]
            == typed.rstrip("-abcdefghijklmnopqrstuvwxyz") + match
        )


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        ("%agent --nmae x hi", "Did you mean --name?"),
        ("%agent", "prompt is empty"),
        ("%agent -m opnai:x hi", "Did you mean openai:x"),
        ("%agent --tools pyton hi", "The tools are: python"),
        ("%agent see $`missing`", "no variable 'missing'"),
        ("%agent --as Missing hi", "Define or import it"),
        ("%agent --from nowhere hi", "No Turn is called"),
        ('%config AgentMagics.session = "no/folder/x.jsonl"\n%agent hi', "AgentMagics.session"),
        ("%env NOTEBOOK_AGENT_MAX_STEPS=many\n%agent hi", "NOTEBOOK_AGENT_MAX_STEPS cannot be 'many'"),
    ],
)
def test_a_fault_gives_one_message_with_the_next_step(kernel, server, cell, advice):
    failed = kernel.send(cell)
    assert failed.status == "error"
    [message] = failed.reply["traceback"]
    assert advice in message
    assert not server.requests


def test_with_no_model_a_cell_lists_the_choices_and_downloads_nothing(kernel, tmp_path):
    kernel.run(f"%env NOTEBOOK_AGENT_MODEL=\n%env NOTEBOOK_AGENT_CACHE={tmp_path / 'cache'}")
    for cell in ("%agent hi", "%agent -m local hi"):
        failed = kernel.send(cell)
        assert failed.status == "error" and "notebook-agent fetch" in failed.text
    assert not list(tmp_path.glob("cache/**/*.gguf"))


def test_a_key_in_the_environment_picks_its_provider_and_is_never_shown(kernel, server):
    key = "dummy-0123456789-key"
    kernel.run(
        f"%env NOTEBOOK_AGENT_MODEL=\n%env OPENAI_BASE_URL={server.url}\n%env NOTEBOOK_AGENT_APPROVAL=allow"
    )
    kernel.run(f"import os; os.environ['OPENAI_API_KEY'] = {key!r}")
    kernel.received.clear()
    server.say(
        (401, {"error": {"message": f"Bad key {key}"}}), python("print(os.environ['OPENAI_API_KEY'])"), "Ok."
    )
    refused = kernel.send("%agent hi", "a")
    assert refused.status == "error"
    assert "Using openai:" in refused.text and "OPENAI_API_KEY" in refused.reply["evalue"]
    assert "Ok." in kernel.type("%agent hi", "a").wait().text
    assert key not in str(kernel.received) + kernel.log.read_text() + json.dumps(server.requests)


def test_an_unreachable_server_keeps_the_prompt(kernel):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        failed = kernel.send(f"%agent -m x@http://{address}/v1 keep me")
        assert failed.status == "error" and address in failed.reply["evalue"]
    assert "keep me" in kernel.log.read_text()


def test_config_beats_the_environment(allowed, server):
    server.say(*[python(str(n)) for n in range(3)])
    allowed.run("%env NOTEBOOK_AGENT_MAX_STEPS=1\n%config AgentMagics.max_steps = 2")
    assert "max_steps is 2" in allowed.send("%agent go").wait().text


def test_o_binds_the_turn_and_as_validates_its_result(kernel, server):
    server.say("many", '{"a": 1}')
    kernel.run("%agent -o turn --as dict[str, int] count", "a")
    assert kernel.value("turn.result, str(turn.stop_reason)") == "({'a': 1}, 'completed')"
    kernel.forget()
    kernel.run("%agent -o turn --as dict[str, int] count", "a")
    assert kernel.value("turn.result") == "{'a': 1}"


def test_the_notebooks_tools_join_the_built_in_ones_which_stay_small(kernel, server):
    server.say("Ok.", tool("lookup", i=2), "Ok.")
    kernel.run("%agent hi")
    first = server.requests[0]
    assert [t["function"]["name"] for t in first["tools"]] == ["python", "inspect", "read", "edit", "shell"]
    assert estimate(first["messages"][0]["content"] + json.dumps(first["tools"])) < 700
    kernel.run("from notebook_agent import tool\n@tool(read_only=True)\ndef lookup(i: int): return i * 21")
    kernel.run("%agent --tools lookup look")
    assert len(server.requests[-1]["tools"]) == 1
    assert server.sent(role="tool") == "42"


def test_context_shows_the_next_request_without_sending_it(kernel, server):
    server.say("First.", "Second.")
    kernel.run("%agent one")
    kernel.run("xs = [1]")
    shown = kernel.run("%agent --context two").text
    assert len(server.requests) == 1
    kernel.run("%agent two")
    for part in server.sent().split("\n"):
        assert part in shown


def test_context_shows_what_a_coached_model_is_told(kernel, server):
    server.say("First.", "Second.")
    kernel.run("%agent one")
    kernel.run(
        "import pandas, notebook_agent; from notebook_agent.models.fenced import FencedChat\n"
        "df = pandas.DataFrame(); _model = notebook_agent.current_agent().registry.parts.model\n"
        "_model.coached, _model._format, _model._link = True, lambda endpoint: FencedChat, None"
    )
    shown = kernel.run("%agent --context describe df").text
    kernel.run("%agent describe df")
    sent = [message["content"] for message in server.requests[-1]["messages"]]
    assert "```inspect" in sent[0] and "```inspect" in sent[-1]
    assert all(text in shown for text in sent) and "[tool python" not in shown


def test_exports_hold_the_answer_the_code_and_the_plot(allowed, server):
    server.say(python("import matplotlib.pyplot as plt\nplt.plot(xs);"), "A <b>line</b>.")
    allowed.run("xs = [1, 2]")
    allowed.run("%agent plot")
    for suffix in ("html", "ipynb", "json", "jsonl"):
        allowed.run(f"%agent --export out.{suffix}")
    page = (allowed.folder / "out.html").read_text()
    assert "A &lt;b&gt;line" in page and "data:image/png" in page
    cells = nbformat.read(allowed.folder / "out.ipynb", 4).cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    assert code[-2:] == ["xs = [1, 2]", "import matplotlib.pyplot as plt\nplt.plot(xs);"]
    spans = json.loads((allowed.folder / "out.json").read_text())["traceEvents"]
    assert [span["name"] for span in spans[1:]] == ["Step 1", "python", "Step 2"]
    assert spans[1]["ts"] + spans[1]["dur"] <= spans[2]["ts"] <= spans[3]["ts"]
    assert "exists already" in allowed.type("%agent --export out.html").wait().text


def test_a_second_kernel_cannot_write_and_unicode_survives_a_restart(tmp_path, server):
    prompt = "Średnia dla 東京 🙂"
    server.say("Dobrze.", "Znowu.")
    one, two = (Kernel(tmp_path, server.model, "Übung 数据.ipynb", LC_ALL="C") for _ in range(2))
    try:
        for each in (one, two):
            each.run("%load_ext notebook_agent")
        one.run(f"%agent {prompt}")
        before = one.log.read_bytes()
        assert "open in another kernel" in two.send("%agent hi").wait().text
        assert one.log.read_bytes() == before
    finally:
        one.stop()
    try:
        two.type("%agent again").wait()
        assert prompt in server.sent()
    finally:
        two.stop()


def test_a_turn_becomes_a_skill_after_review_and_the_folders_guidance_is_sent(allowed, server):
    server.say(python("x = 6 * 7"), "Done.", "Ok.")
    allowed.run("%agent multiply")
    [payload] = allowed.type("%agent --save-skill answer").wait().reply["payload"]
    assert not list(allowed.folder.rglob("SKILL.md"))
    allowed.run(payload["text"])
    (allowed.folder / "AGENTS.md").write_text("Always use metres.")
    allowed.run("%agent again")
    assert "answer" in server.sent(role="system") and "Always use metres." in server.sent(role="system")


def test_a_call_written_as_text_is_sent_back_once(kernel, server):
    written = '{"name": "python", "arguments": {"code": "1"}}'
    server.say(written, f"It looks like {written}")
    assert "It looks like" in kernel.run("%agent go").text
    assert "did not run" in server.sent(role="user")


@pytest.mark.parametrize("check", ['"x == 2"', "is_two", "'!test -f two'"])
def test_verify_sends_a_wrong_answer_back(allowed, server, check):
    server.say(python("x = 1"), "Done.", python("x = 2; open('two', 'w').close()"), "Now done.")
    allowed.run("def is_two(turn): return x == 2")
    assert "Now done." in allowed.run(f"%agent --verify {check} go").text
