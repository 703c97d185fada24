"""The cells that the person ran since the last Turn, and the last error that is still unresolved."""

import re
import traceback
from collections import deque
from dataclasses import dataclass
from typing import Any

from .syntax import whole_cell

REMEMBERED = 200
NEW_FOR = 3
# Cells that only set up the extension say nothing about the work.
_SET_UP = re.compile(
    r"^[ \t]*%(config AgentMagics|(re|un)?load_ext notebook_agent|agent\b).*\n?", re.MULTILINE
)


@dataclass(frozen=True)
class Failure:
    cell: str | None
    source: str
    message: str
    trace: str


class History:
    def __init__(self, shell: Any) -> None:
        self.cells: deque[str] = deque(maxlen=REMEMBERED)
        self.failure: Failure | None = None
        self._since_failure = NEW_FOR
        self._seen_a_cell = False
        self._shell = shell
        earlier = shell.history_manager.input_hist_raw[1:-1] if shell.history_manager else []
        for source in earlier:
            self._add(source)
        error = getattr(shell, "last_execution_result", None)
        if error is not None and not error.success:
            self._record(error)
        shell.events.register("post_run_cell", self.after_cell)

    @property
    def new_failure(self) -> Failure | None:
        """An error that the model has not been told, unless the person has since moved on."""
        return self.failure if self._since_failure < NEW_FOR else None

    @property
    def just_failed(self) -> bool:
        return bool(self.failure) and self._since_failure == 0

    def after_cell(self, result: Any) -> None:
        if result is None or result.info is None:
            return
        if "load_ext notebook_agent" in result.info.raw_cell and self._seen_a_cell:
            # The notebook is starting again from its top.
            self.failure = None
        self._seen_a_cell = True
        if not self._add(result.info.raw_cell):
            return
        self._since_failure += 1
        if not result.success:
            self._record(result)
        elif self.failure and self.failure.cell and self.failure.cell == result.info.cell_id:
            self.failure = None

    def told(self) -> None:
        self.cells.clear()
        self._since_failure = NEW_FOR

    def close(self) -> None:
        self._shell.events.unregister("post_run_cell", self.after_cell)

    def _add(self, source: str) -> bool:
        source = "" if whole_cell(source) else _SET_UP.sub("", source).strip()
        if source:
            self.cells.append(source)
        return bool(source)

    def _record(self, result: Any) -> None:
        error = result.error_before_exec or result.error_in_exec
        if error is None or isinstance(error, KeyboardInterrupt):
            return
        message = "".join(traceback.format_exception_only(error)).strip()
        self.failure = Failure(result.info.cell_id, result.info.raw_cell, message, short_trace(error))
        self._since_failure = 0


def short_trace(error: BaseException) -> str:
    """The frames in the notebook's own code, then the error. Library frames explain little."""
    lines = [
        f"line {frame.lineno}{'' if frame.name == '<module>' else f', in {frame.name}'}: {frame.line}"
        for frame in traceback.extract_tb(error.__traceback__)
        if re.search(r"ipykernel_\d+|<ipython-input|<agent-", frame.filename)
    ]
    text = "".join(traceback.format_exception_only(error)).strip()
    return "\n".join([*lines[-6:], re.sub(r'File "[^"]*", line', "line", text)])
