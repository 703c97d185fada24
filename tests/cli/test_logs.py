import json

import nbformat
import pytest
from nbclient import NotebookClient

from notebook_agent import Agent, ScriptedModel, call, tool
from notebook_agent.cli import main


@pytest.fixture
def log(tmp_path):
    @tool
    def python(code: str) -> str:
        return "\x1b]0;title\x07"

    path = tmp_path / "a.agent.jsonl"
    model = ScriptedModel(
        [call("python", code="x = 6"), "Six.", call("python", code="x * 7"), "Done\x1b[2J."]
    )
    with Agent(model, [python], session=path, approval="allow") as agent:
        agent.run("first", name="one")
        agent.run("second", name="two")
    return path


def test_show_tree_and_check_read_without_writing(log, capsys):
    before = log.read_bytes()
    for arguments, expected in (
        (["show", str(log)], "> first\n\nSix."),
        (["show", str(log.with_name("a.ipynb")), "two"], "Done⟨U+001B⟩"),
        (["tree", str(log)], "● two  second"),
        (["check", str(log)], "2 Turns"),
    ):
        assert main(arguments) == 0
        assert expected in capsys.readouterr().out
    assert log.read_bytes() == before


def test_check_names_the_damaged_line(log, capsys):
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join([*lines[:3], "<<<<<<< HEAD\n", *lines[3:]]))
    assert main(["check", str(log)]) == 1
    assert "line 4" in capsys.readouterr().err


def test_an_exported_notebook_runs(log, tmp_path):
    assert main(["export", str(log), str(tmp_path / "out.ipynb")]) == 0
    nbformat.validate(json.loads((tmp_path / "out.ipynb").read_text()))
    notebook = NotebookClient(nbformat.read(tmp_path / "out.ipynb", 4)).execute()
    assert notebook.cells[-2].outputs[0].data["text/plain"] == "42"
    assert main(["export", str(log), str(tmp_path / "out.ipynb")]) == 1


def test_doctor_reports_a_refused_key(server, capsys):
    server.say((401, {"error": {"message": "bad key"}}))
    assert main(["doctor", "-m", server.model]) == 1
    report = capsys.readouterr().out
    assert "ok   ipykernel" in report and "FAIL key" in report
