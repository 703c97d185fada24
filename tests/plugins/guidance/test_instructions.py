import os
import subprocess
import sys

import pytest

from notebook_agent.plugins.instructions import project_instructions


@pytest.fixture
def prompt(trial, folder):
    def prompt(folder=folder, **options):
        trial.agent.use(project_instructions(folder, **options))
        trial.run()
        return trial.request.system

    return prompt


def test_files_up_to_the_repository_root_are_given_with_the_nearest_last(prompt, put, trial):
    put("../../AGENTS.md", "Beyond the root.")
    put("../AGENTS.md", "Use miles.")
    put("AGENTS.md", b"\xef\xbb\xbfUse metres.\r\nAlways.\r\n")
    system = prompt()
    assert system.endswith("# ../AGENTS.md\nUse miles.\n\n# AGENTS.md\nUse metres.\nAlways.")
    assert "Beyond" not in system
    assert trial.notices == ["Following AGENTS.md (20 bytes).", "Following ../AGENTS.md (10 bytes)."]


def test_outside_a_repository_no_parent_is_read(prompt, put, folder):
    (folder.parent / ".git").rmdir()
    put("../AGENTS.md", "From a stranger.")
    put("AGENTS.md", "Mine.")
    assert "stranger" not in (system := prompt()) and "Mine." in system


def test_a_reload_changes_nothing_until_the_file_changes(prompt, put, trial):
    put("AGENTS.md", "One.")
    first, before = prompt(), trial.request.messages
    assert prompt() == first and trial.notices == []
    assert trial.request.messages[: len(before)] == before
    put("AGENTS.md", "Number two.")
    assert prompt().endswith("Number two.") and trial.notices == ["Following AGENTS.md (11 bytes)."]


def test_the_nearest_file_has_first_claim_on_the_size_limit(prompt, put, trial):
    put("../AGENTS.md", "Far away.")
    put("AGENTS.md", "wörd " * 10_000)
    system = prompt(max_bytes=100)
    assert system.endswith("wörd\n[The rest is cut.]")
    assert 10 < system.count("wörd") < 17 and "Far away" not in system
    assert "AGENTS.md is cut" in trial.notices[0] and "../AGENTS.md is left out" in trial.notices[1]


@pytest.mark.parametrize("max_bytes", [1000, 20])
def test_a_credential_is_hidden_even_where_the_cut_would_halve_it(prompt, put, max_bytes):
    put("AGENTS.md", "Log in with sk-" + "q7" * 20 + " please.")
    assert "Log in" in (system := prompt(max_bytes=max_bytes)) and "q7" not in system


@pytest.mark.parametrize("target", [".env", ".secrets/notes.md", "../../diary.md", "../.git/config"])
def test_a_link_to_something_private_is_left_out(prompt, put, folder, trial, target):
    (folder / "AGENTS.md").symlink_to(put(target, "hunter2"))
    assert "hunter2" not in prompt()
    assert trial.notices[0].startswith("AGENTS.md is left out. It is a link")


def test_a_link_to_markdown_in_the_project_is_followed(prompt, put, folder):
    (folder / "AGENTS.md").symlink_to(put("../CONTRIBUTING.md", "Be brief."))
    assert prompt().endswith("Be brief.")


@pytest.mark.parametrize(
    "make",
    [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path), lambda path: path.write_text("a", "utf-16")],
)
def test_an_unreadable_file_is_reported_and_the_others_are_kept(prompt, put, folder, trial, make):
    put("../AGENTS.md", "Kept.")
    make(folder / "AGENTS.md")
    assert prompt().endswith("Kept.")
    assert trial.notices[0].startswith("AGENTS.md is left out.")


def test_unused_the_plugins_add_nothing_to_a_request_and_import_nothing_heavy(folder):
    code = """
import sys
from notebook_agent import Agent, ScriptedModel
from notebook_agent.plugins.instructions import project_instructions
from notebook_agent.plugins.mcp import folder_mcp
from notebook_agent.plugins.skills import skills
model = ScriptedModel(["One.", "Two."])
agent = Agent(model)
agent.run("Go.")
for make in (project_instructions, skills, folder_mcp):
    agent.use(make("."))
assert agent.run("Go.").answer == "Two."
assert len({repr((request.system, request.tools)) for request in model.requests}) == 1
assert not {"yaml", "mcp", "jsonschema", "notebook_agent.plugins.mcp.config"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
