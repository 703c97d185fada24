import os

import pytest

from notebook_agent import SettingError
from notebook_agent.models import local
from notebook_agent.models.providers import PROVIDERS
from tests.support.needs import lacking
from tests.support.server import Server


@pytest.fixture(scope="session", autouse=True)
def no_real_settings(tmp_path_factory):
    """No test may reach a hosted provider, or touch the user's own secret or IPython profile."""
    keys = {provider.key_variable for provider in PROVIDERS.values()}
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith("NOTEBOOK_AGENT_") and name != "NOTEBOOK_AGENT_CACHE"
            if ours or name in keys or name.startswith(("OPENAI_", "ANTHROPIC_", "JPY_")):
                patch.delenv(name)
        for name in ("NOTEBOOK_AGENT_DATA", "IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def small():
    """The name of a real model that is small enough for tests, fetched into the usual cache."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        local.fetch(name)
    except SettingError as error:
        lacking(str(error))
    return name
