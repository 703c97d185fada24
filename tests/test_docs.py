import re
import subprocess
import sys
from pathlib import Path

import pytest

import notebook_agent
from notebook_agent.jupyter.flags import FLAGS
from notebook_agent.runtime.settings import NAMES, Options

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page, text in PAGES.items()
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL), 1)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, tmp_path, monkeypatch, request):
    if "serve()" in code:
        code = code.replace("serve()", f"serve({request.getfixturevalue('small')!r}, 512)")
    else:
        monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    if "current_agent()" in code:
        subprocess.run([sys.executable, "-m", "IPython", "--ext", "notebook_agent", "-c", code], check=True)
    else:
        exec(code, {"__name__": "__main__"})


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            file = (page.parent / target).resolve() if target else page
            assert file.exists(), f"{page.name} links to {target}"
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(file, ""))
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]


def test_every_public_name_and_flag_exists_and_is_documented():
    assert all(getattr(notebook_agent, name) for name in notebook_agent.__all__)
    names = (*notebook_agent.__all__, *FLAGS)
    assert [name for name in names if not re.search(rf"(?<![\w-]){name}\b", MANUAL)] == []


def test_the_settings_page_gives_the_real_defaults():
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \| `?([^|`]+)`? \|.*\|$", PAGES[ROOT / "docs/settings.md"]))
    assert sorted(rows) == sorted(NAMES)
    for name in NAMES:
        if (default := getattr(Options(), name)) is not None:
            assert rows[name] == str(default).removesuffix(".0")
