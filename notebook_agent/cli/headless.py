"""`run`: executes a notebook with nobody watching, and saves it."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat

from ..errors import AgentError, SettingError
from ..runtime.approval import visible
from .needs import require

# A last cell, never saved, that waits for Turns started with --bg.
FINISH = "__import__('notebook_agent.jupyter.extension', fromlist=['finish']).finish()"


def run(notebook: Path, output: Path | None, model: str | None, approval: str | None) -> int:
    require("nbclient", "ipykernel")
    from jupyter_client.kernelspec import NoSuchKernel
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    document, target = _read(notebook), (output or notebook).resolve()
    if not os.access(target.parent, os.W_OK):
        raise SettingError(f"Cannot write in {target.parent}. Name another place with --output.")
    cells = list(document.cells)
    for cell in cells:
        if cell.cell_type == "code":
            # A cell that is not reached keeps its output, and has no number to show that it did not run.
            cell.execution_count = None
    uses_agent = any("notebook_agent" in cell.source for cell in cells)
    document.cells += [nbformat.v4.new_code_cell(FINISH)] * uses_agent
    given = {"NOTEBOOK_AGENT_MODEL": model, "NOTEBOOK_AGENT_APPROVAL": approval}
    environment = {
        **os.environ,
        **{k: v for k, v in given.items() if v},
        "JPY_SESSION_NAME": str(notebook.absolute()),
    }
    client = NotebookClient(
        document, record_timing=False, resources={"metadata": {"path": str(notebook.parent)}}
    )
    client.store_widget_state = False
    failure = ""
    try:
        client.execute(env=environment)
    except NoSuchKernel as error:
        raise SettingError(
            f"The kernel {error.name} is not installed. Pick another in the notebook."
        ) from None
    except CellExecutionError as error:
        ran = [number for number, cell in enumerate(cells, 1) if cell.get("execution_count")]
        cause = re.sub(r"\x1b\[[0-9;]*m", "", f"{error.ename}: {error.evalue}")
        failure = f"Cell {ran[-1]} failed. {cause}" if ran else cause
    except DeadKernelError:
        failure = "The kernel died."
    document.cells = cells
    _save(document, target, notebook)
    if failure:
        print(f"notebook-agent: {visible(failure)}", file=sys.stderr)
    print(f"Saved {output or notebook}.")
    return int(bool(failure))


def _read(notebook: Path) -> Any:
    try:
        return nbformat.reads(notebook.read_text(encoding="utf-8-sig"), as_version=4)
    except OSError as error:
        raise SettingError(f"Cannot read {notebook}: {error.strerror}. Check the path.") from None
    except Exception as error:
        cause = str(error.__cause__ or error).splitlines()[0][:200]
        raise SettingError(f"{notebook} is not a notebook ({cause}). Name an .ipynb file.") from None


def _save(document: Any, target: Path, original: Path) -> None:
    """Replace the file in one step, so that a failed write cannot cost the notebook."""
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            draft = Path(folder, target.name)
            nbformat.write(document, draft)
            shutil.copymode(target if target.exists() else original, draft)
            draft.replace(target)
    except OSError as error:
        raise AgentError(f"Cannot save {target}: {error.strerror}. The session log has the Turns.") from None
