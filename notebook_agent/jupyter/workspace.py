"""The notebook's agent: its log, its model and its tools, kept in step with the settings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import models
from ..errors import SettingError
from ..plugins.files import file_tools
from ..plugins.instructions import project_instructions
from ..plugins.mcp import folder_mcp
from ..plugins.shell import shell_tool
from ..plugins.skills import skills
from ..plugins.standard import owning
from ..plugins.written_calls import written_calls
from ..runtime.engine import Engine
from ..runtime.model import Emit, Model, Request
from ..runtime.plugins import Scope
from ..runtime.settings import NAMES, Settings
from ..runtime.tools import Tool
from ..session.entries import Reply
from ..session.git import in_repository
from ..widgets import phrases
from .awareness import INTRODUCTION, Awareness
from .coaching import coaching
from .history import History
from .location import Location, adopt_history
from .python import kernel_tools


class NoModel:
    """Stands in while no model can be had. A replay needs none, so the error waits for a request."""

    name = "no model"
    context_window = None

    def __init__(self, error: SettingError) -> None:
        self.error = error

    async def reply(self, request: Request, emit: Emit) -> Reply:
        raise self.error

    async def close(self) -> None:
        """Nothing is held."""


def equip(engine: Engine, shell: Any, awareness: Awareness | None, folder: Path) -> None:
    def notebook(scope: Scope) -> None:
        scope.prompt(INTRODUCTION)
        if awareness:
            scope.before_step(awareness.before_step)
        for tool in kernel_tools(shell):
            scope.tool(tool)

    engine.use(coaching(shell.user_ns))
    for plugin in (notebook, file_tools(folder), shell_tool(folder), folder_mcp(folder), written_calls):
        engine.use(plugin)


class Workspace:
    """`remarks` are things to tell the person once, with the next cell."""

    def __init__(
        self,
        shell: Any,
        history: History,
        location: Location,
        settings: Settings,
        make: Callable[..., Engine],
    ) -> None:
        self.shell = shell
        self.location = location
        self.chosen_log = settings.session
        self.awareness = Awareness(shell, history, location.folder)
        self.remarks: list[str] = []
        self.has_run = False
        self._model_key: object = None
        self._guidance: dict[str, Scope] = {}
        if settings.session:
            log = location.folder / Path(settings.session).expanduser()
        else:
            log = location.log
            self.remarks += filter(None, [location.remark, adopt_history(location)])
        values = {name: getattr(settings, name) for name in NAMES} | {
            "model": NoModel(SettingError()),
            "session": log,
        }
        self.engine = make(**values)
        self.session = self.engine.session
        equip(self.engine, shell, self.awareness, location.folder)
        self.remarks += [self._whereabouts(log), *self.session.warnings, *self._left_over()]

    def refresh(self, settings: Settings) -> None:
        """Take up the settings, the folder's guidance and the notebook's `@tool` functions."""
        self.engine.shared.settings = settings
        key = (settings.model, settings.context_window, dict(settings.model_options))
        loaded = self.engine.registry.scopes.get("model")
        if key != self._model_key or (loaded and isinstance(loaded.parts.model, NoModel)):
            self._model_key = key
            self.engine.use(owning(self.model(settings.model)), "model")
        for plugin in (project_instructions(self.location.folder), skills(self.location.folder)):
            name, scopes = plugin.__name__, self.engine.registry.scopes
            # One that the person replaced or unloaded stays so.
            if scopes.get(name) is self._guidance.get(name):
                self.engine.use(plugin)
                self._guidance[name] = scopes[name]
        tools = {
            tool.name: tool for tool in list(self.shell.user_ns.values()) if issubclass(type(tool), Tool)
        }
        self.engine.use(lambda scope: [scope.tool(tools[name]) for name in sorted(tools)], "notebook tools")

    def model(self, spec: str | None) -> Model:
        settings = self.engine.shared.settings
        try:
            if not spec:
                spec, reason = models.choose()
                self.remarks.append(reason)
            return models.resolve(
                spec, context_window=settings.context_window, options=settings.model_options
            )
        except SettingError as error:
            return NoModel(error)

    def _whereabouts(self, log: Path) -> str:
        name = log.name if log.parent == self.location.folder else str(log)
        if self.session.turns:
            return f"Continuing the session in {name}."
        hidden = "Git ignores it, but `git add -f` or an export" if in_repository(log) else "An export"
        return (
            f"The session is in {name}: only you can read it, and Clear Outputs keeps it. {hidden} shares it."
        )

    def _left_over(self) -> list[str]:
        remarks = []
        last = self.session.last_turn
        if last and last.stop_reason in (None, "interrupted"):
            open_calls = [c.call.name for c in last.story.calls.values() if c.intent and not c.result]
            during = f" while {', '.join(open_calls)} ran, so that outcome is unknown" if open_calls else ""
            remarks.append(
                f"The Turn {phrases.brief(last.prompt.text, 40)!r} was interrupted{during}. "
                f"To go on with it: %agent --from {last.label} --resume"
            )
        if waiting := self.engine.inbox.waiting:
            texts = "; ".join(phrases.brief(message.text, 40) for message in waiting)
            remarks.append(f"Parked for the next Turn: {texts}. To take that back: %agent --withdraw")
        return remarks
