import os

import pytest

from notebook_agent.models.providers import PROVIDERS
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
