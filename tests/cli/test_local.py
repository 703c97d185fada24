"""Whole Turns through the real embedded server, with a model of 135M parameters."""

import json
import sys

import nbformat
import psutil

from notebook_agent import Agent, Session, tool
from notebook_agent.cli import main
from tests.support.kernel import write_notebook
from tests.support.lab import jupyter_lab


def test_a_real_model_calls_a_tool_and_is_sent_the_result(small):
    seen = []

    @tool(read_only=True)
    def lookup(i: int) -> str:
        """Look up a record."""
        seen.append(i)
        return "blue"

    options = {"temperature": 0, "max_tokens": 200, "tool_choice": "required"}
    wanted = json.dumps({"name": "lookup", "arguments": {"i": 3}})
    with Agent(f"local:{small}", [lookup], max_steps=2, model_options=options) as agent:
        first, second = agent.run(f"Repeat this exactly:\n<tool_call>\n{wanted}\n</tool_call>").steps
    assert first.calls[0].result.text == "blue" and seen
    assert second.reply.usage.input > first.reply.usage.input


def test_a_real_model_answers_a_cell(small, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_MODEL_OPTIONS", '{"temperature": 0}')
    cells = ["%load_ext notebook_agent", '%agent --tools "" What is the capital of France?']
    notebook = write_notebook(tmp_path / "a.ipynb", cells)
    assert main(["run", str(notebook), "-m", f"local:{small}", "--approval", "read-only"]) == 0
    answer = Session.read(tmp_path / "a.agent.jsonl").last_turn.answer
    assert "Paris" in answer
    assert answer.strip() in nbformat.read(notebook, 4).cells[1].outputs[-1].data["text/plain"]


def test_lab_starts_one_server_for_its_kernels_and_takes_it_along(small, tmp_path):
    before = set(psutil.Process().children(recursive=True))
    command = [sys.executable, "-m", "notebook_agent", "lab", "-m", f"local:{small}", "--notebook", "."]
    with jupyter_lab(tmp_path, command):
        started = set(psutil.Process().children(recursive=True)) - before
        # Lab's own helpers may end at any moment.
        alive = [p for p in psutil.process_iter(["cmdline", "net_connections"]) if p in started]
        [jupyter] = [process for process in alive if "jupyterlab" in (process.info["cmdline"] or ())]
        port = int(jupyter.environ()["NOTEBOOK_AGENT_LOCAL_PORT"])
        assert ("127.0.0.1", port) in [c.laddr for p in alive for c in p.info["net_connections"] or ()]
    _, alive = psutil.wait_procs(started, timeout=5)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
