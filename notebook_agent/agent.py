"""Agent puts the parts together: settings, a Session, a model, tools and the standard plugins."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from . import models
from .errors import SettingError
from .plugins import standard
from .plugins.result_type import ResultType
from .runtime import background, jobs
from .runtime.approval import Approver
from .runtime.engine import Engine
from .runtime.model import Model
from .runtime.plugins import Scope, load
from .runtime.settings import Settings
from .runtime.turn import Brief, Turn, check_may_wait
from .session.fork import fork
from .session.store import FileStore
from .session.tree import Session

if TYPE_CHECKING:
    from .plugins.fanout import Batch
    from .plugins.verify import Verifier


class Agent(Engine):
    """An agent with exactly these tools.

    model     "provider:name", "local", "demo", or a Model. Unset, one is chosen and named on stderr
    session   the log's path; an existing log is continued. Unset, the log stays in memory
    approval  "ask", "allow", "read-only", or a function from an Approval to True, False or a Decision

    Any other setting, such as max_steps, is a keyword too.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        *,
        session: str | os.PathLike[str] | None = None,
        approval: str | Approver | None = None,
        **settings: Any,
    ) -> None:
        given = Settings(
            model=model if isinstance(model, str) else None,
            session=session and os.fspath(session),
            approval="ask" if callable(approval) else approval,
            **settings,
        )
        if model is None or isinstance(model, str):
            model_scope = load(standard.owning(_resolve(given)))
        else:
            (model_scope := Scope()).model(model)
        tool_scope = load(lambda scope: [scope.tool(tool) for tool in tools])
        log = Session(FileStore(given.session) if given.session else None)
        super().__init__(log, given, approval if callable(approval) else None)
        self.registry.put("model", model_scope)
        self.registry.put("tools", tool_scope)
        standard.equip(self)
        if "ipykernel" in sys.modules:
            from .jupyter.between_cells import attach

            attach()

    def start(
        self,
        prompt: str,
        *,
        name: str | None = None,
        tools: Sequence[str] | None = None,
        result_type: Any = None,
        verify: "Verifier | None" = None,
    ) -> Turn:
        """Open a Turn, after any that is running, and return at once.

        `name` labels it for `branch`, `tools` narrows the tools by name, and `result_type`
        is the type of `turn.result`. `verify` is a shell command, or a function of the candidate Turn
        that returns True: the Turn completes only once that passes.
        """
        return self.submit(prompt, _brief(name, tools, result_type, verify))

    def follow_up(self, prompt: str) -> Turn:
        """Queue a message that opens the next Turn."""
        return self.start(prompt)

    def run(self, prompt: str, **options: Any) -> Turn:
        """Run a Turn to its end. It takes the options of `start`."""
        brief = _brief(**options)
        return self._see_through(lambda: self.submit(prompt, brief))

    async def arun(self, prompt: str, **options: Any) -> Turn:
        """Like `run`, on any event loop. Cancelling the wait stops the Turn."""
        check_may_wait(self.session, blocking=False)
        return await self.start(prompt, **options)

    def resume(self, **options: Any) -> Turn:
        """Go on with the last Turn, after a stop, a failure or a crash, and wait for its end.

        It takes the options of `start`. The Turn keeps its name and tools.
        Give its `result_type` and `verify` again.
        """
        brief = _brief(**options)
        return self._see_through(lambda: self.submit("", self.resumption(brief)))

    def map(self, prompts: Iterable[str], **options: Any) -> "Batch":
        """Run each prompt as an independent Turn, under one budget, and return their outcomes in order.

        The options are `concurrency`, `tools`, `result_type`, `fresh`, a Dask `client`, `watch` in place of
        the progress bar, and limits such as `max_cost`. Prompts that an earlier run completed are skipped.
        """
        from .plugins.fanout import fan_out

        if "watch" not in options:
            from .widgets.progress import ProgressBar

            options["watch"] = ProgressBar()
        return fan_out(self, prompts, **options)

    @background.there
    def fork(self, path: str | os.PathLike[str], label: str | None = None) -> None:
        """Write the branch that ends at `label` (by default the head) to a new log."""
        fork(self.session, path, label)

    def _see_through(self, submit: Callable[[], Turn]) -> Turn:
        check_may_wait(self.session, blocking=True)
        turns: list[Turn] = []
        with jobs.main_thread.waiting():
            try:
                background.there(lambda: turns.append(submit()))()
            except KeyboardInterrupt:
                # Ctrl-C came before this thread had the Turn, which the other may still be opening.
                background.there(lambda: None)()
                for turn in turns:
                    turn.interrupt()
                raise
            return turns[0].wait()


def _brief(
    name: str | None = None,
    tools: Sequence[str] | None = None,
    result_type: Any = None,
    verify: "Verifier | None" = None,
) -> Brief:
    if not isinstance(name, str | None):
        raise SettingError(f"A Turn's name must be text, and this is {name!r:.60}.")
    if tools is not None and (isinstance(tools, str) or not all(isinstance(tool, str) for tool in tools)):
        raise SettingError(f'`tools` takes a list of names, such as ["lookup"], and this is {tools!r:.60}.')
    brief = Brief(name=name, tools=None if tools is None else tuple(tools))
    if result_type is not None:
        typed = ResultType(result_type)
        typed(brief.scope)
        brief = replace(brief, parse=typed.parse, options=typed.schema)
    if verify is not None:
        from .plugins.verify import Verification, verifying

        plugin = verify if isinstance(verify, Verification) else verifying(verify)
        (plugin if result_type is None else replace(plugin, parse=brief.parse))(brief.scope)
    return brief


def _resolve(settings: Settings) -> Model:
    spec = settings.model
    if not spec:
        spec, reason = models.choose()
        print(reason, file=sys.stderr)
    return models.resolve(spec, context_window=settings.context_window, options=settings.model_options)
