import subprocess
import sys
from pathlib import Path

import pytest

from notebook_agent.errors import SettingError
from notebook_agent.models import choose, local, resolve
from notebook_agent.models.providers import PROVIDERS, locate
from notebook_agent.runtime.model import ModelError
from tests.models.stage import KEY


def test_resolving_imports_no_sdk():
    code = (
        "import sys; from notebook_agent.models import resolve\n"
        "for spec in 'openai:m', 'anthropic:m', 'local': resolve(spec)\n"
        "print({'openai', 'httpx2', 'genai_prices', 'xllamacpp', 'numpy'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).strip()
        == b"set()"
    )


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("deepseek", "deepseek:deepseek-flash"),
        (" ollama:qwen3:8b ", "ollama:qwen3:8b"),
        ("local", "local:SmolLM3-3B"),
        ("local:models/tiny.gguf", "local:tiny"),
    ],
)
def test_a_model_is_shown_by_its_full_name(spec, name):
    assert resolve(spec).name == name


def test_a_name_before_a_url_is_never_a_provider(stage, talk, monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_API_KEY", "mine")
    talk(f"mistral:7b@{stage.url}").ask()
    assert stage.sent["model"] == "mistral:7b" and stage.requests[0].headers["authorization"] == "Bearer mine"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("antropic:x", "Did you mean anthropic:x?"),
        ("google:x", "Did you mean gemini:x?"),
        ("gpt-5.5", "Did you mean openai:gpt-5.5?"),
        ("locl", "Did you mean local"),
        ("zzz:x", "the providers are openai, anthropic"),
        ("ollama", "ollama:NAME"),
        ("http://host/v1", "NAME@http"),
        ("m@http://host:port", "cannot be read"),
        ("m@https://me:hunter2@host/v1", "NOTEBOOK_AGENT_API_KEY"),
        ("m@https://host/v1?key=hunter2", "NOTEBOOK_AGENT_API_KEY"),
    ],
)
def test_a_bad_name_says_what_would_work(spec, words):
    with pytest.raises(SettingError) as caught:
        resolve(spec)
    assert words in str(caught.value) and "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"options": {"stream": False}}, "`stream`"),
        ({"options": {"seed": object()}}, "not JSON"),
        ({"options": {"stall_timeout": "long"}}, "number of seconds"),
        ({"context_window": 0}, "number of tokens"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, words):
    with pytest.raises(SettingError, match=words):
        resolve("openai:m", **settings)


def test_with_no_name_a_key_comes_first_then_the_local_model_then_the_choices(monkeypatch):
    monkeypatch.setattr(local, "is_fetched", lambda: False)
    monkeypatch.setenv("OPENAI_API_KEY", " ")
    with pytest.raises(SettingError, match=r"(?s)DEEPSEEK_API_KEY.*notebook-agent fetch.*demo"):
        resolve(None)

    monkeypatch.setattr(local, "is_fetched", lambda: True)
    assert choose()[0] == "local"

    monkeypatch.setenv("GROQ_API_KEY", KEY)
    spec, why = choose()
    assert resolve(None).name == spec == "groq:openai/gpt-oss-120b"
    assert spec in why and "GROQ_API_KEY" in why


@pytest.mark.parametrize(
    ("provider", "given", "url", "wire"),
    [
        ("openai", "", "https://api.openai.com/v1", "responses"),
        ("openai", "https://eu.api.openai.com/v1/", "https://eu.api.openai.com/v1", "responses"),
        ("openai", "https://notapi.openai.com.invalid/v1", "https://notapi.openai.com.invalid/v1", "chat"),
        ("anthropic", "https://proxy.invalid", "https://proxy.invalid/v1", "messages"),
        ("azure", "https://me.openai.azure.com/", "https://me.openai.azure.com/openai/v1", "responses"),
        ("ollama", "http://gpu.invalid:11434/v1", "http://gpu.invalid:11434/v1", "chat"),
    ],
)
def test_the_url_decides_the_endpoint(monkeypatch, provider, given, url, wire):
    monkeypatch.setenv(PROVIDERS[provider].url_variable, given)
    monkeypatch.setenv(PROVIDERS[provider].key_variable, KEY)
    endpoint = locate(PROVIDERS[provider])
    assert (endpoint.url, endpoint.wire) == (url, wire)
    assert endpoint.ollama == (provider == "ollama") and KEY not in repr(endpoint)


@pytest.mark.parametrize(
    ("provider", "url", "key", "words"),
    [
        ("deepseek", "", "", "DEEPSEEK_API_KEY is not set"),
        ("deepseek", "", "“sk-1”", "Copy the key again"),
        ("azure", "", KEY, "AZURE_OPENAI_ENDPOINT"),
        ("vllm", "localhost:8000", "", "VLLM_BASE_URL does not hold a URL"),
    ],
)
def test_an_unusable_environment_names_its_variable(monkeypatch, provider, url, key, words):
    monkeypatch.setenv(PROVIDERS[provider].url_variable, url)
    monkeypatch.setenv(PROVIDERS[provider].key_variable, key)
    with pytest.raises(ModelError, match=words):
        locate(PROVIDERS[provider])
