"""The plugin registry. A plugin registers things on a Scope; unloading it drops the Scope."""

import contextlib
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ..errors import SettingError
from ..session.entries import Result
from ..session.store import Store
from ..session.turns import Step
from . import background
from .events import Observer
from .live import LiveTurn
from .loop import Loop
from .model import Model, ModelError
from .sandbox import Sandbox
from .tools import Arguments, Output, Tool, Verdict

T = TypeVar("T")
ENTRY_POINTS = "notebook_agent.plugins"


@dataclass(frozen=True, slots=True)
class Proposal:
    """A call whose arguments are valid."""

    id: str
    tool: Tool
    arguments: Arguments

    @property
    def name(self) -> str:
        return self.tool.name


BeforeStep = Callable[[LiveTurn], Awaitable[None] | None]
RequestError = Callable[[LiveTurn, ModelError, int], Awaitable[bool | None] | bool | None]
BeforeTool = Callable[[Proposal], Awaitable[Verdict | None] | Verdict | None]
AfterTool = Callable[[Proposal, Output], Awaitable[Output | None] | Output | None]
TurnStopping = Callable[[LiveTurn, Step], Awaitable[str | None] | str | None]
MakeCall = Callable[[Tool, Arguments], Awaitable[Result]]
Judge = Callable[[LiveTurn, Step, MakeCall], Awaitable[str | None]]


@dataclass
class Parts:
    """What one plugin registered, or all of them together. The file tools' paths start at `folder`."""

    model: Model | None = None
    sandbox: Sandbox | None = None
    storage: Store | None = None
    loop: Loop | None = None
    folder: Path | None = None
    tools: dict[str, Tool] = field(default_factory=dict)
    promised: list[str] = field(default_factory=list)
    sections: list[str] = field(default_factory=list)
    before_step: list[BeforeStep] = field(default_factory=list)
    request_error: list[RequestError] = field(default_factory=list)
    before_tool: list[BeforeTool] = field(default_factory=list)
    after_tool: list[AfterTool] = field(default_factory=list)
    turn_stopping: list[TurnStopping] = field(default_factory=list)
    checks: list[Judge] = field(default_factory=list)
    observers: list[Observer] = field(default_factory=list)

    def __or__(self, later: "Parts") -> "Parts":
        """A later slot or tool covers an earlier one; hooks and sections add up."""
        merged: dict[str, Any] = {}
        for name, old in vars(self).items():
            new = getattr(later, name)
            if isinstance(old, list):
                merged[name] = old + new
            elif isinstance(old, dict):
                merged[name] = old | new
            else:
                merged[name] = old if new is None else new
        return Parts(**merged)


class Scope:
    """What a plugin is given. The hook methods also work as decorators; hooks may be sync or async."""

    def __init__(self) -> None:
        self.parts = Parts()
        self.on_change: Callable[[], None] = lambda: None
        self._cleanups: list[Callable[[], object]] = []

    def model(self, model: Model) -> None:
        if not callable(getattr(model, "reply", None)):
            raise SettingError(f"{model!r} is not a model. notebook_agent.models.resolve(NAME) makes one.")
        self.parts.model = model

    def sandbox(self, sandbox: Sandbox) -> None:
        self.parts.sandbox = sandbox

    def storage(self, store: Store) -> None:
        """Where the session is kept, from when the agent is idle. Whichever side lacks entries gets them."""
        if not callable(getattr(store, "put", None)):
            raise SettingError(f"{store!r:.60} is not a store. FileStore(PATH) or SqliteStore(PATH) is one.")
        self.parts.storage = store

    def loop(self, loop: Loop) -> Loop:
        self.parts.loop = loop
        return loop

    def tool(self, tool: Tool | Callable[..., Any]) -> Tool:
        """A before_step hook may call this too, and `remove_tool`, in time for that Step's request."""
        tool = tool if isinstance(tool, Tool) else Tool(tool)
        if tool.name in self.parts.tools:
            raise SettingError(f"Two tools are called {tool.name}. Rename one with @tool(name=...).")
        self.parts.tools[tool.name] = tool
        self.on_change()
        return tool

    def remove_tool(self, name: str) -> None:
        if self.parts.tools.pop(name, None) is None:
            raise SettingError(f"This plugin has no tool {name!r}. It has: {', '.join(self.parts.tools)}.")
        self.on_change()

    def promise(self, prefix: str) -> None:
        """Say that a before_step hook may add tools whose names start so, so that a Turn can name them."""
        self.parts.promised.append(prefix)

    def prompt(self, text: str) -> None:
        """Add a section to the system prompt."""
        self.parts.sections.append(text)

    def before_step(self, hook: BeforeStep) -> BeforeStep:
        """hook(turn) runs before each request. The plugin loaded last goes first."""
        return _added(self.parts.before_step, hook)

    def request_error(self, hook: RequestError) -> RequestError:
        """hook(turn, error, attempt) returns True to try again."""
        return _added(self.parts.request_error, hook)

    def before_tool(self, hook: BeforeTool) -> BeforeTool:
        """hook(call) returns "allow", "ask", "deny" or None. The strictest wins; a failure denies."""
        return _added(self.parts.before_tool, hook)

    def after_tool(self, hook: AfterTool) -> AfterTool:
        """hook(call, output) returns another Output, or None."""
        return _added(self.parts.after_tool, hook)

    def turn_stopping(self, hook: TurnStopping) -> TurnStopping:
        """hook(turn, step) returns text that sends the answer back to the model, or None."""
        return _added(self.parts.turn_stopping, hook)

    def check(self, hook: Judge) -> Judge:
        """async hook(turn, step, call) is like turn_stopping, comes after those, and judges a replay too.

        `await call(tool, arguments)` runs a tool of the hook's own, and the model sees the Result as data.
        """
        return _added(self.parts.checks, hook)

    def observe(self, observer: Observer) -> Observer:
        """observer(event) sees everything and changes nothing. Keep it quick."""
        return _added(self.parts.observers, observer)

    def on_unload(self, cleanup: Callable[[], object]) -> None:
        """cleanup() may be async. `Agent.close` waits for it, and `unload` does not."""
        self._cleanups.append(cleanup)

    def close(self) -> list[Future[None]]:
        """Returns the async cleanups, which go on in the background."""
        running = []
        while self._cleanups:
            with _reported():
                if inspect.isawaitable(rest := self._cleanups.pop()()):
                    running.append(background.submit(_finish(rest)))
        return running


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except Exception:
        logging.getLogger("notebook_agent").exception("A plugin's cleanup failed.")


async def _finish(cleanup: Awaitable[object]) -> None:
    with _reported():
        await cleanup


def _added(hooks: list[T], hook: T) -> T:
    hooks.append(hook)
    return hook


def once_a_turn(objection: Callable[[LiveTurn, Step], str | None]) -> TurnStopping:
    """A turn_stopping hook that, having sent one answer back, lets the Turn's later answers stand."""
    objected = ""

    def hook(turn: LiveTurn, step: Step) -> str | None:
        nonlocal objected
        if objected == turn.log.id or not (text := objection(turn, step)):
            return None
        objected = turn.log.id
        return text

    return hook


Plugin = Callable[[Scope], object]


def load(plugin: Plugin) -> Scope:
    scope = Scope()
    try:
        plugin(scope)
    except BaseException:
        scope.close()
        raise
    return scope


def installed(name: str) -> Plugin:
    """The plugin that an installed package offers under this name. No other package is imported."""
    from importlib.metadata import entry_points

    offered = entry_points(group=ENTRY_POINTS)
    targets = sorted({point.value for point in offered.select(name=name)})
    if not targets:
        known = ", ".join(sorted(offered.names)) or "none"
        raise SettingError(f"No package offers a plugin {name!r}. Install one that does. On offer: {known}.")
    if len(targets) > 1:
        raise SettingError(
            f"{name!r} could be {' or '.join(targets)}. Import the one you mean, and use that."
        )
    try:
        plugin: Plugin = offered[name].load()
    except Exception as error:
        raise SettingError(
            f"The plugin {name!r} ({targets[0]}) cannot be imported: {error!r}. Reinstall its package."
        ) from error
    return plugin


class Registry:
    """`parts` is replaced and never changed, so a Step keeps the version that it began with."""

    def __init__(self) -> None:
        self.scopes: dict[str, Scope] = {}
        self.parts = Parts()
        self.closing: list[Future[None]] = []
        self._retired: list[Scope] = []

    def put(self, name: str, scope: Scope) -> None:
        if name in self.scopes:
            self._retired.append(self.scopes[name])
        self.scopes[name] = scope
        scope.on_change = self._merge
        self._merge()

    def remove(self, name: str) -> None:
        if name not in self.scopes:
            raise SettingError(f"No plugin is called {name!r}. Loaded: {', '.join(self.scopes)}.")
        self._retired.append(self.scopes.pop(name))
        self._merge()

    def storage_after(self, name: str, scope: Scope | None) -> Store | None:
        """What the slot would hold with this scope, or none, under that name."""
        stores = [each.parts.storage for each in (self.scopes | {name: scope}).values() if each]
        return next((store for store in reversed(stores) if store is not None), None)

    def clean_up(self, store: Store | None) -> None:
        """Call when no Step is using an older version. The plugin whose `store` is still in use waits."""
        for scope in reversed(self._retired.copy()):
            if scope in self._retired and (store is None or scope.parts.storage is not store):
                self._retired.remove(scope)
                self.closing = [each for each in self.closing if not each.done()] + scope.close()

    def _merge(self) -> None:
        parts = Parts()
        for scope in self.scopes.values():
            parts |= scope.parts
        self.parts = parts
