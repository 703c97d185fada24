import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbconvert import HTMLExporter

from notebook_agent.cli import main
from tests.support.kernel import write_notebook
from tests.support.server import python

LOAD = "%load_ext notebook_agent"


def texts(path):
    return [str(cell.outputs) for cell in nbformat.read(path, 4).cells]


def test_run_saves_the_notebook_and_a_second_run_is_free(server, tmp_path):
    server.say(python("x = 42"), "It is set.")
    notebook = write_notebook(tmp_path / "a.ipynb", [LOAD, "%agent set x", "x"])
    for approval in ("allow", "ask"):
        assert main(["run", str(notebook), "-m", server.model, "--approval", approval]) == 0
        _, answer, value = texts(notebook)
        assert "It is set." in answer and "42" in value
    assert len(server.requests) == 2


@pytest.mark.parametrize("cell", ["%agent go", "%agent --bg go"])
def test_run_fails_when_a_turn_does(server, tmp_path, capsys, cell):
    server.say(python("x = 42"))
    notebook = write_notebook(tmp_path / "a.ipynb", [LOAD, cell])
    assert main(["run", str(notebook), "-m", server.model]) == 1
    assert "needs approval" in capsys.readouterr().err
    assert "Blocked" in texts(notebook)[1]


@pytest.mark.parametrize(("content", "message"), [(None, "Cannot read"), ("a,b", "is not a notebook")])
def test_run_refuses_what_is_not_a_notebook(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "a.ipynb").write_text(content)
    assert main(["run", str(tmp_path / "a.ipynb")]) == 1
    assert message in capsys.readouterr().err


TOOLS = {
    "nbconvert": ["nbconvert", "--execute", "--to", "html", "a.ipynb"],
    "papermill": ["papermill", "a.ipynb", "out.ipynb"],
    "nbval": ["pytest", "--nbval-lax", "-p", "no:cacheprovider", "a.ipynb"],
}


def run_with(tool, server, folder):
    environment = {**os.environ, "NOTEBOOK_AGENT_MODEL": server.model, "NOTEBOOK_AGENT_APPROVAL": "allow"}
    command = [sys.executable, "-m", *TOOLS[tool]]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("tool", TOOLS)
def test_other_runners_find_the_notebook_keep_the_order_and_fail_with_the_turn(server, tmp_path, tool):
    server.say(python("x = 42"), "It is set.", (400, {"error": {"message": "refused for good"}}))
    (tmp_path / "sub").mkdir()
    write_notebook(tmp_path / "other.ipynb", [LOAD, "%agent something else"])
    write_notebook(tmp_path / "a.ipynb", [LOAD, "%agent set x", "assert x == 42\n%cd sub", "%agent fail"])
    done = run_with(tool, server, tmp_path)
    assert done.returncode and "refused for good" in done.stdout + done.stderr
    assert [log.name for log in tmp_path.rglob("*.jsonl")] == ["a.agent.jsonl"]
    assert (tmp_path / "a.agent.jsonl").read_text().count('"type":"turn"') == 2


def test_twin_notebooks_get_a_fresh_log_and_the_saved_output_is_readable(server, tmp_path):
    server.say(python("import matplotlib.pyplot as plt; plt.plot([1]);"), "A flat line.")
    shutil.copy(write_notebook(tmp_path / "a.ipynb", [LOAD, "%agent plot"]), tmp_path / "b.ipynb")
    assert run_with("papermill", server, tmp_path).returncode == 0
    [log] = tmp_path.glob("*.jsonl")
    page, _ = HTMLExporter().from_filename(str(tmp_path / "out.ipynb"))
    assert log.name not in ("a.agent.jsonl", "b.agent.jsonl") and log.name in page
    assert "A flat line." in page and "A figure that the agent made" in page
