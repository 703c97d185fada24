import sys
from pathlib import Path

import pytest

from notebook_agent.errors import SettingError
from notebook_agent.models.local import fetch, is_fetched, serve


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def test_importing_and_asking_load_nothing_heavy(python):
    heavy = {"numpy", "gguf", "xllamacpp", "huggingface_hub"}
    assert (
        python(f"import sys; is_fetched(); print({heavy} & set(sys.modules))").communicate()[0] == "set()\n"
    )


@pytest.mark.parametrize("name", ["llama3", "a/b/c", "../..", "a/b/model.bin", "two words/x", "/etc"])
def test_a_malformed_name_lists_the_forms(name):
    with pytest.raises(SettingError, match=r"local:OWNER/REPO/FILE\.gguf"):
        is_fetched(name)


@pytest.mark.parametrize(
    "name", ["x.gguf", "a/x.gguf", "./a/b/x.gguf", "a/b/../../x.gguf", "~nobody-/x.gguf"]
)
@pytest.mark.parametrize("use", [fetch, serve])
def test_a_missing_file_is_not_looked_for_on_the_hub(use, name):
    assert not is_fetched(name)
    with pytest.raises(SettingError, match=r"no model file at .*x\.gguf"):
        use(name)


def test_a_file_that_exists_wins_over_a_hub_name():
    path = Path("models/small/x.gguf")
    path.parent.mkdir(parents=True)
    path.touch()
    assert fetch("models/small/x.gguf") == path.resolve()


def test_serve_says_how_to_fetch_and_does_not_do_it(tmp_path):
    with pytest.raises(SettingError, match=r"6\.2 GB.*`notebook-agent fetch`.*`!notebook-agent fetch`"):
        serve()
    with pytest.raises(SettingError, match=r"`notebook-agent fetch local:a/b/c\.gguf`"):
        serve("a/b/c.gguf")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("use", [fetch, serve])
def test_a_missing_extra_says_how_to_install_it(use, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SettingError, match=r'xllamacpp.*pip install "\.\[local\]"'):
        use()
