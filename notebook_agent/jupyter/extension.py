"""Loads the extension into IPython, and takes all of it out again."""

import contextlib
from collections.abc import Callable
from typing import Any

from ..errors import AgentError, TurnError
from .between_cells import attach
from .completion import matcher
from .gate import Gate
from .kernel import Kernel
from .magics import AgentMagics
from .syntax import protect_prompts

_undo = contextlib.ExitStack()
_loaded: list[AgentMagics] = []


def load(shell: Any, make_agent: Callable[..., Any]) -> None:
    unload()
    _undo.callback(attach())
    gate = None
    if kernel := Kernel.find(shell):
        gate = Gate(kernel)
        _undo.callback(kernel.remove)
        # The cell that is loading the extension does not pass through the gate.
        shell.events.register("post_run_cell", gate.arrivals.finish)
        _undo.callback(shell.events.unregister, "post_run_cell", gate.arrivals.finish)
    magics = AgentMagics(shell, gate, make_agent)
    shell.register_magics(magics)
    _undo.callback(_unregister, shell, magics)
    _undo.callback(magics.history.close)
    _undo.callback(magics.close_desk)
    complete = matcher(shell, lambda: list(magics.desk.work.session.names) if magics.desk else [])
    _put_first(shell.input_transformer_manager.cleanup_transforms, protect_prompts)
    _put_first(shell.Completer.custom_matchers, complete)
    _put_first(_loaded, magics)


def unload() -> None:
    _undo.close()


def current_agent() -> Any:
    """The Agent behind `%agent`, to load plugins into or to drive from Python."""
    if not _loaded:
        raise AgentError("The extension is not loaded. Run %load_ext notebook_agent first.")
    return _loaded[0].open_desk().work.engine


def finish() -> None:
    """Wait for the Turns that run in the background, and raise if one did not complete."""
    gate = _loaded[0].gate if _loaded else None
    for held in gate.held if gate else ():
        held.turn.wait()
        held.shown.result()
        if held.failure:
            raise TurnError(held.failure)


def _put_first(items: list[Any], item: object) -> None:
    items.insert(0, item)
    _undo.callback(items.remove, item)


def _unregister(shell: Any, magics: AgentMagics) -> None:
    manager = shell.magics_manager
    for kind in ("line", "cell"):
        manager.magics[kind].pop("agent", None)
    manager.registry.pop("AgentMagics", None)
    shell.configurables[:] = [other for other in shell.configurables if other is not magics]
