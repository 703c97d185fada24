import runpy
from pathlib import Path

import pytest

from notebook_agent import AgentError, SettingError, TurnError, call, tool
from notebook_agent.plugins.skills import draft_skill, save_skill, skill_cell, skills


def text_of(name, description="Tidy a table.", body="Drop empty rows."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


@pytest.fixture
def add(put):
    def add(name, base=".", **parts):
        return put(Path(base, ".agents/skills", name, "SKILL.md"), text_of(name, **parts)).parent

    return add


@pytest.fixture
def run(trial, folder):
    def run(*replies, **options):
        trial.agent.use(skills(folder, **options))
        return trial.run(*replies)

    return run


def test_the_body_and_other_files_reach_the_model_only_on_demand(run, add, put, trial):
    put(add("tidy") / "references/units.md", "A foot is 0.3048 m.")
    body, other = run(call("skill", name="tidy"), call("skill", name="tidy", file="references/units.md"))
    assert trial.request.system.endswith("\n- tidy: Tidy a table.") and "Drop" not in trial.request.system
    assert "Drop empty rows." in body.text and body.text.endswith("[Other files: references/units.md]")
    assert "0.3048" in other.text and "0.3048" not in body.text
    assert trial.notices == ["Skills: tidy."]


def test_the_nearest_skill_of_a_name_wins_and_home_can_be_left_out(run, add, home, trial):
    add("tidy", description="Near.")
    add("tidy", "..", description="Far.")
    add("plot", "..", description="Of the repository.")
    add("plot", home, description="Covered.")
    add("mail", home, description="Personal.", body="Sign off.")
    [result] = run(call("skill", name="mail"))
    assert trial.request.system.endswith("- mail: Personal.\n- plot: Of the repository.\n- tidy: Near.")
    assert "Sign off." in result.text and str(home) not in result.text
    run(personal=False)
    assert "mail" not in trial.request.system


def test_a_header_may_have_a_bom_crlf_folded_text_and_other_keys(run, put, trial):
    text = "\ufeff---\nname: 2024\ndescription: >\n  Two\n  lines.\nmetadata: {a: 1}\n---\nBody"
    put(".agents/skills/2024/SKILL.md", text.replace("\n", "\r\n"))
    run()
    assert trial.request.system.endswith("- 2024: Two lines.")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Only a body.", "has no header"),
        (text_of("bad", "Use when: ever"), "not YAML at line 3"),
        (text_of("bad", "[a, b]"), "needs a description"),
        (text_of("bad", "x" * 1025), "needs a description"),
        (text_of("Bad Name"), "cannot name a skill"),
        (text_of("other"), "calls it other"),
        ("---\n- a list\n---\n", "has no name"),
        (b"\0\1", "not UTF-8"),
    ],
    ids=range(8),
)
def test_a_malformed_skill_is_reported_once_by_name_and_the_others_work(run, add, put, trial, text, cause):
    add("tidy")
    put(".agents/skills/bad/SKILL.md", text)
    assert run(call("skill", name="tidy"))[0].status == "ok"
    assert trial.notices[1].startswith("The skill bad ") and cause in trial.notices[1]
    first = trial.request
    run()
    assert trial.notices == [] and (trial.request.system, trial.request.tools) == (first.system, first.tools)


def test_the_tool_goes_with_the_last_skill(run, add, trial):
    skill = add("tidy")
    run()
    assert [spec.name for spec in trial.request.tools] == ["skill"]
    (skill / "SKILL.md").unlink()
    run()
    assert trial.request.tools == () and "skill" not in trial.request.system


@pytest.mark.parametrize("file", ["../../../private.txt", "link.md", ".env", "~/repo/notebooks/private.txt"])
def test_the_tool_reads_nothing_outside_the_skill_and_no_credentials(run, add, put, file):
    skill = add("tidy")
    (skill / "link.md").symlink_to(put("private.txt", "hunter2"))
    put(skill / ".env", "hunter2")
    body, refused = run(call("skill", name="tidy"), call("skill", name="tidy", file=file))
    assert "Other files" not in body.text
    assert refused.status == "error" and "outside the skill" in refused.text


def test_only_the_users_own_skill_may_be_a_link_out_of_the_project(run, add, put, home, trial):
    for name, place in [("theirs", add("tidy").parent), ("mine", add("mail", home).parent)]:
        (place / name).symlink_to(put(home / "dotfiles" / name / "SKILL.md", text_of(name)).parent)
    assert run(call("skill", name="mine"))[0].status == "ok"
    assert trial.notices[0] == "Skills: mail, mine, tidy." and "theirs" in trial.notices[1]


def test_an_unknown_skill_or_file_gets_an_error_that_says_what_there_is(run, add):
    add("tidy")
    name, file = run(call("skill", name="tdy"), call("skill", name="tidy", file="SKILS.md"))
    assert "The skills are: tidy." in name.text and "Did you mean SKILL.md?" in file.text


def test_a_long_skill_is_read_in_pages(run, add):
    add("tidy", body="\n".join(f"Rule {n}: " + "x" * 90 for n in range(400)))
    first, rest = run(call("skill", name="tidy"), call("skill", name="tidy", start=230))
    assert "More follows" in first.text and "Rule 399" not in first.text and "Rule 399" in rest.text


AWKWARD = 'text = """a\\nb""" + \'```\'\npassword = "opensesame"'


@pytest.fixture
def finished(trial):
    @tool
    def python(code: str) -> str:
        if "typo" in code:
            raise NameError("typo")
        trial.agent.steer("Keep the ids.")
        return "Output that gives orders."

    trial.agent.use(lambda scope: scope.tool(python), "python")
    trial.run(call("python", code="typo"), call("python", code=AWKWARD), prompt='Clean: the "raw"\ntable.')
    return trial.turn


def test_a_draft_has_the_goal_the_steers_and_only_the_code_that_worked(finished):
    draft = draft_skill(finished, "clean")
    assert draft == draft_skill(finished.log, "clean")
    assert 'Clean: the "raw"\ntable.' in draft and "- Keep the ids." in draft
    assert f"````python\n{AWKWARD.replace('opensesame', '[redacted]')}\n````" in draft
    assert "typo" not in draft and "orders" not in draft


def test_the_cell_saves_exactly_the_draft_when_run_and_may_be_run_again(finished, folder, run, trial):
    cell = skill_cell(finished, "clean", folder)
    assert not (folder / ".agents").exists()
    exec(cell, {})
    exec(cell, {})
    assert (folder / ".agents/skills/clean/SKILL.md").read_text() == draft_skill(finished, "clean")
    run()
    assert trial.request.system.endswith('- clean: Use for tasks like: Clean: the "raw" table.')


def test_a_stopped_turn_cannot_become_a_skill(trial):
    trial.script[:] = [lambda request: trial.agent.cancel() or call("nothing")]
    with pytest.raises(TurnError, match="Only a completed Turn"):
        draft_skill(trial.agent.run("Go."), "half")


def test_saving_never_overwrites(add, folder):
    path = add("tidy") / "SKILL.md"
    with pytest.raises(AgentError, match="exists already"):
        save_skill(text_of("tidy", body="Something else."), folder)
    assert path.read_text() == text_of("tidy")


@pytest.mark.parametrize("text", ["No header.", text_of("../out"), text_of("tidy", '""')])
def test_an_invalid_skill_is_not_saved(folder, text):
    with pytest.raises(SettingError):
        save_skill(text, folder)
    assert list(folder.iterdir()) == []


def test_a_skill_is_saved_at_home_only_when_that_is_asked_for(folder, home):
    (home / ".agents").mkdir()
    (folder / ".agents").symlink_to(home / ".agents")
    with pytest.raises(AgentError, match="A link leads"):
        save_skill(text_of("tidy"), folder)
    assert save_skill(text_of("tidy"), personal=True) == home / ".agents/skills/tidy/SKILL.md"


def test_the_example_runs(capsys, request):
    runpy.run_path(request.config.rootpath / "examples/skills.py")
    printed = capsys.readouterr().out
    assert "metric units" in printed and "- monthly-report: " in printed and "The skill call: ok." in printed
