"""Quick checks of the course. nbval runs the lessons whole, and compares their outputs."""

import ast
import itertools
import re
import statistics
from pathlib import Path

import nbformat
import pytest

from tests.lessons.refresh import LESSONS

ROOT = Path(__file__).parents[2]
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def cells(path, kind=None, tag=None):
    found = [cell for cell in nbformat.read(path, 4).cells if kind in (None, cell.cell_type)]
    return [cell for cell in found if tag in (None, *cell.metadata.get("tags", ()))]


def imports(source):
    return [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]


def test_the_lessons_are_numbered_from_1_to_12_and_each_leads_to_the_next():
    assert [int(path.name[:2]) for path in LESSONS] == list(range(1, 13))
    for path, following in itertools.pairwise(LESSONS):
        assert f"({following.name})" in cells(path)[-1].source


@each_lesson
def test_a_lesson_goes_from_a_failure_to_an_exercise_in_short_cells(path):
    text = "\n".join(cell.source for cell in cells(path, "markdown"))
    wanted = ["Watch it fail", "The smallest fix", "The real thing", "Exercise", "When not to use it"]
    assert [heading for heading in re.findall(r"(?m)^## (.*)", text) if heading in wanted] == wanted
    assert all((path.parent / link).exists() for link in re.findall(r"\]\((.+?\.ipynb)\)", text))
    assert statistics.median(len(cell.source.splitlines()) for cell in cells(path, "code")) <= 8


@each_lesson
def test_saved_outputs_are_labelled_as_scripted_and_need_no_kernel(path):
    code = cells(path, "code")
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert code[0].outputs[0].text.startswith("The model is scripted.")
    shown = [output.get("data", {}) for cell in code for output in cell.outputs]
    assert any("scripted" in data.get("text/html", "") for data in shown)
    assert not any("widget" in mime for data in shown for mime in data)
    assert not re.search(r"/(tmp|home|root|Users|var)/", path.read_text(encoding="utf-8"))


@each_lesson
def test_an_exercise_fails_until_its_solution_is_given(path, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.chdir(tmp_path)
    [stub], [check], [folded] = (cells(path, tag=tag) for tag in ("exercise", "check", "solution"))
    solution = re.fullmatch(r"(?s)<details>.*```python\n(.*)```.*</details>", folded.source)[1]
    given = [*map(ast.unparse, imports(cells(path, "code")[0].source))]
    given += [cell.source for cell in cells(path, tag="given")]
    space = {}
    exec("\n".join(given), space)
    for answer, verdict in ((stub.source, "✗ Not yet."), (solution, "✓ Solved.")):
        exec(f"{answer}\n{check.source}", space)
        assert capsys.readouterr().out.splitlines()[-1].startswith(verdict)


def test_the_names_that_the_course_imports_are_documented():
    sources = [cells(path, "code")[0].source for path in LESSONS]
    sources += [path.read_text(encoding="utf-8") for path in (ROOT / "notebooks").glob("*.py")]
    nodes = [n for source in sources for n in imports(source) if "notebook_agent" in ast.unparse(n)]
    names = {(node.module, alias.name) for node in nodes for alias in node.names}
    # The first lesson prints the loop's source.
    names.remove(("notebook_agent.runtime.loop", "loop"))
    manual = "\n".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert [module for module, _ in names if f"from {module} import" not in manual] == []
    assert [name for _, name in names if not re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", manual)] == []


def test_binder_pins_every_package_to_a_version_and_names_no_host():
    lines = (ROOT / "binder" / "requirements.txt").read_text().splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    assert pins
    assert [pin for pin in pins if not re.fullmatch(r"[\w-]+==[\w.]+", pin)] == []
