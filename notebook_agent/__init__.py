"""An agent harness that lives in a Jupyter kernel. Start with `%load_ext notebook_agent`, or `Agent`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent import Agent
    from .errors import AgentError, SessionError, SettingError, TurnError
    from .jupyter.extension import current_agent
    from .jupyter.variables import summary
    from .models.scripted import ScriptedModel, call
    from .plugins.files import file_tools
    from .plugins.instructions import project_instructions
    from .plugins.mcp import folder_mcp, mcp_servers
    from .plugins.rules import rules
    from .plugins.shell import shell_tool
    from .plugins.skills import draft_skill, save_skill, skills
    from .runtime.approval import Approval, Decision
    from .runtime.execution import current_call
    from .runtime.live import Stop
    from .runtime.model import Model, ModelError
    from .runtime.plugins import Scope
    from .runtime.tools import Output, Preview, Tool, tool
    from .runtime.turn import Turn
    from .session.entries import State, StopReason, Usage
    from .session.tree import Session
    from .session.turns import Step

# Imported when first used, so that loading the extension costs almost nothing.
_HOMES = {
    "agent": "Agent",
    "errors": "AgentError SessionError SettingError TurnError",
    "jupyter.extension": "current_agent",
    "jupyter.variables": "summary",
    "models.scripted": "ScriptedModel call",
    "plugins.files": "file_tools",
    "plugins.instructions": "project_instructions",
    "plugins.mcp": "folder_mcp mcp_servers",
    "plugins.skills": "draft_skill save_skill skills",
    "plugins.rules": "rules",
    "plugins.shell": "shell_tool",
    "runtime.approval": "Approval Decision",
    "runtime.execution": "current_call",
    "runtime.live": "Stop",
    "runtime.model": "Model ModelError",
    "runtime.plugins": "Scope",
    "runtime.tools": "Output Preview Tool tool",
    "runtime.turn": "Turn",
    "session.entries": "State StopReason Usage",
    "session.tree": "Session",
    "session.turns": "Step",
}
__all__ = [
    "Agent",
    "AgentError",
    "Approval",
    "Decision",
    "Model",
    "ModelError",
    "Output",
    "Preview",
    "Scope",
    "ScriptedModel",
    "Session",
    "SessionError",
    "SettingError",
    "State",
    "Step",
    "Stop",
    "StopReason",
    "Tool",
    "Turn",
    "TurnError",
    "Usage",
    "call",
    "current_agent",
    "current_call",
    "draft_skill",
    "file_tools",
    "folder_mcp",
    "mcp_servers",
    "project_instructions",
    "rules",
    "save_skill",
    "shell_tool",
    "skills",
    "summary",
    "tool",
]  # fmt: skip


def load_ipython_extension(shell: Any) -> None:
    from .jupyter import extension

    extension.load(shell, lambda *args, **kwargs: __getattr__("Agent")(*args, **kwargs))


def unload_ipython_extension(shell: Any) -> None:
    from .jupyter import extension

    extension.unload()


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
