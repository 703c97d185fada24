"""`lab` and `fetch`: get a model ready, and open JupyterLab on it."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from .. import models
from ..errors import SettingError
from ..models import local
from ..runtime import background
from ..runtime.settings import Settings
from .needs import require
from .notebooks import quickstart


def _local_name(spec: str) -> str | None:
    provider, _, name = spec.partition(":")
    if provider != "local":
        return None
    # Kernels start in their notebook's folder, where a relative path would mean another file.
    return str(Path(name).expanduser().resolve()) if name and Path(name).expanduser().is_file() else name


def fetch(model: str) -> None:
    name = _local_name(model)
    print(local.fetch(model if name is None else name))


def lab(model: str | None, notebook: Path | None, jupyter: list[str]) -> int:
    require("jupyterlab", "ipykernel")
    notebook = notebook or quickstart()
    if not notebook.exists():
        raise SettingError(f"There is no {notebook}. Name a notebook or a folder that exists.")
    settings = Settings(model=model)
    spec = settings.model or _default_model()
    # With this environment's programs first, `!notebook-agent` and `!pip` work in a cell.
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
    }
    if (name := _local_name(spec)) is not None:
        local.fetch(name)
        print("Starting the local model…", flush=True)
        environment |= local.serve(name, settings.context_window).environment()
        spec = f"local:{name}" if name else "local"
        background.submit(_warm(spec, settings.context_window))
    else:
        models.resolve(spec)
    environment["NOTEBOOK_AGENT_MODEL"] = spec
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [sys.executable, "-m", "jupyterlab", str(notebook), *as_root, *jupyter]
    with subprocess.Popen(command, env=environment) as server:
        # Ctrl-C reaches Jupyter from the terminal, and Jupyter asks before it shuts down.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        return server.wait()


def _default_model() -> str:
    try:
        spec, reason = models.choose()
    except SettingError:
        spec, reason = "local", "No provider's key is set, so the local model is fetched. Ctrl-C is safe."
    print(reason, flush=True)
    return spec


async def _warm(spec: str, window: int | None) -> None:
    """Have the server read the system prompt and tools while the browser opens: a CPU needs a while."""
    from ..agent import Agent
    from ..jupyter.workspace import equip
    from ..runtime.model import Request
    from ..runtime.run import setup_of
    from ..session.context import UserMessage

    model = models.resolve(spec, context_window=window, options={"max_tokens": 1})
    agent = Agent(model, session="")
    equip(agent, None, None, Path.cwd())
    setup = setup_of(agent.registry.parts)
    with contextlib.suppress(Exception):
        await model.reply(
            Request(setup.system, setup.tools, (UserMessage("Hello."),), lambda _: b""), lambda _: None
        )
    await model.close()
