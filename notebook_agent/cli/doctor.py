"""`doctor`: checks the Jupyter set-up, the sandbox and the model."""

import asyncio
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from .. import models
from ..errors import SettingError
from ..models.checkup import Finding, check
from ..plugins.sandbox import SystemSandbox
from ..runtime.approval import visible
from ..runtime.settings import Settings


def doctor(model: str | None) -> int:
    findings = [_report(finding) for finding in _set_up()]
    findings += asyncio.run(_model(Settings(model=model)))
    return int(not all(findings))


def _report(finding: Finding) -> bool:
    print(f"{'ok  ' if finding.ok else 'FAIL'} {finding.name:<11}{visible(finding.detail)}", flush=True)
    return finding.ok


def _set_up() -> Iterator[Finding]:
    for package in ("ipykernel", "jupyterlab"):
        try:
            yield Finding(package, True, version(package))
        except PackageNotFoundError:
            # The server may well live in another environment than the kernel.
            yield Finding(package, package != "ipykernel", f"Not in this environment: pip install {package}")
    yield _widgets()
    sandbox = SystemSandbox()
    fault = sandbox.unavailable()
    sandbox.close()
    yield Finding("sandbox", not fault, fault or "Shell commands are confined.")


def _widgets() -> Finding:
    from jupyter_core.paths import jupyter_path

    folders = jupyter_path("labextensions", "@jupyter-widgets", "jupyterlab-manager")
    if any(Path(folder).is_dir() for folder in folders):
        return Finding("widgets", True, f"A Jupyter server that runs from {sys.prefix} can show them.")
    return Finding(
        "widgets", False, "Run pip install jupyterlab_widgets where the Jupyter server is installed."
    )


async def _model(settings: Settings) -> list[bool]:
    try:
        model = models.resolve(
            settings.model, context_window=settings.context_window, options=settings.model_options
        )
    except SettingError as error:
        return [_report(Finding("model", False, str(error)))]
    try:
        return [_report(finding) async for finding in check(model)]
    finally:
        await model.close()
