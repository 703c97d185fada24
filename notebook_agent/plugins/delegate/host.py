"""Gives children a parent when Python, and not a model, starts them."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ...errors import SettingError
from ...runtime import background, jobs
from ...runtime.driver import chosen_tools
from ...runtime.engine import Engine
from ...runtime.execution import calling
from ...runtime.loop import Operations
from ...runtime.settings import Settings
from ...runtime.turn import Brief, Turn, check_may_wait
from ...session.entries import AnyEntry
from ...session.tree import Session
from . import logs
from .parent import Parent, adopt, equipped, heritage, pins_of, values_of

LIMITS = ("max_steps", "max_seconds", "max_total_tokens", "max_cost")


def check_concurrency(concurrency: int) -> None:
    if not isinstance(concurrency, int) or concurrency < 1:
        raise SettingError(f"`concurrency` is {concurrency!r}. Give a whole number of at least 1.")


def history(parent: Parent) -> list[AnyEntry]:
    """The entries of this host's runs since the last fresh one."""
    return parent.turn.session.path(parent.turn.log.end)


def host(
    agent: Engine,
    name: str,
    work: Callable[[Parent], Awaitable[None]],
    limits: dict[str, Any],
    tools: Iterable[str],
    fresh: bool = False,
    *,
    keep_finished: bool = True,
) -> Turn:
    """Do the work as one Turn of a log of its own, so that the agent's conversation is left alone.

    Inside one of the agent's tools, that tool's Turn pays and answers. `fresh` forgets earlier runs,
    and without `keep_finished` so does a run that follows a complete one.
    `tools` are the names that the work will use, so that a wrong one is refused before any is done.
    """
    for unknown in limits.keys() - LIMITS:
        raise SettingError(f"There is no option {unknown!r}. The limits are: {', '.join(LIMITS)}.")
    call = calling()
    above = call.turn if call and call.turn.shared.journal is agent.shared.journal else None
    elder = above.shared if above else agent.shared
    settings = Settings(**values_of(elder.settings) | limits)
    parts = heritage(above.parts if above else agent.registry.parts)
    chosen_tools(parts, tuple(tools))
    on_main = jobs.on_main_thread()
    check_may_wait(Session(), blocking=True)

    @background.there
    def start(session: Session) -> Turn:
        engine = equipped(session, settings, parts)
        adopt(engine.shared, elder, above)
        engine.shared.approver = elder.approver
        finished = session.last_turn is not None and session.last_turn.stop_reason == "completed"
        anew = fresh or (finished and not keep_finished)
        brief = Brief(parent=session.root if anew else None, on_main=on_main)

        @brief.scope.loop
        async def conduct(_: Operations) -> None:
            assert turn.live
            parent = Parent(turn.live)
            parent.pins = pins_of(agent.session)
            await work(parent)

        turn = engine.submit(name, brief)
        agent.shared.on_cancel.add(turn.cancel)
        turn.ended.add_done_callback(lambda _: agent.shared.on_cancel.discard(turn.cancel))
        return turn

    with logs.opened(elder, name) as session, jobs.main_thread.waiting():
        return start(session).wait()
