"""Runs a fan-out's items on a Dask cluster. The client's own methods are enough, so Dask is not imported."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from ..errors import AgentError, SettingError
from ..runtime import budget, jobs
from ..runtime.driver import chosen_tools
from ..runtime.engine import Engine
from ..runtime.plugins import Parts
from ..runtime.settings import Settings
from ..runtime.turn import Brief, Turn
from ..session.entries import Usage
from ..session.tree import Session
from .delegate.contract import Contract, Outcome
from .delegate.parent import Parent, equipped, values_of

# On a worker: the Turns that run there, by their task's key.
_running: dict[str, Turn] = {}


class Cluster:
    """Each of the `lanes` items in flight is lent an equal part of the budget that is left."""

    def __init__(self, client: Any, agent: Engine, tools: Sequence[str] | None, lanes: int) -> None:
        if not callable(getattr(client, "submit", None)) or not hasattr(client, "scheduler"):
            raise SettingError(
                f"{client!r:.60} is not a Dask client. Give a distributed.Client, from the dask extra."
            )
        for tool in chosen_tools(
            agent.registry.parts, None if tools is None else tuple(tools)
        ).tools.values():
            if tool.in_kernel or not tool.repeatable:
                cause = "needs this process" if tool.in_kernel else "is not declared repeatable"
                raise SettingError(
                    f"{tool.name} {cause}, and Dask runs an item anew on another worker when one dies. "
                    "Leave it out with tools=[...]."
                )
        self._client, self._make, self._lanes = client, type(agent), lanes

    def runner(self, parent: Parent) -> Callable[[str, Contract], Awaitable[Outcome]]:
        return lambda name, contract: self._run(parent, f"{name}-{os.urandom(4).hex()}", contract)

    async def _run(self, parent: Parent, key: str, contract: Contract) -> Outcome:
        payers = [parent.turn, *parent.turn.ancestors]
        free = max(self._lanes - len(parent.turn.held), 1)
        tokens, dollars = (max(min(left), 0) / free for left in zip(*map(budget.left, payers), strict=True))
        limits = {"max_total_tokens": max(int(tokens), 1), "max_cost": dollars, "session": ""}
        parts = replace(parent.parts, tools=parent.tools(contract.tools))
        spec = None
        if parts.model and _is_named(parts.model):
            # The worker resolves the name with its own keys, so none crosses the network.
            spec, parts.model = parts.model.name, None
        settings, pins = values_of(parent.turn.settings) | limits, [pin.text for pin in parent.pins]
        job = (key, contract, parts, settings, pins, spec and (self._make, spec))
        for payer in payers:
            payer.held[key] = Usage(int(tokens), cost=dollars)
        try:
            outcome = await self._result(key, job)
        finally:
            for payer in payers:
                del payer.held[key]
        budget.charge(parent.turn, outcome.usage)
        return replace(outcome, contract=contract)

    async def _result(self, key: str, job: tuple[Any, ...]) -> Outcome:
        future = None
        try:
            # Dask would look inside plain arguments for tasks of its own.
            future = self._client.submit(lambda: _work(*job), key=key)
            outcome: Outcome = await jobs.run(future.result, main=False)
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(jobs.run(lambda: self._stop(future, key), main=False), 5)
            raise
        except Exception as error:
            raise AgentError(
                f"The cluster could not run this item: {error!r:.300}. Its workers need this package, "
                "and the model, tools and hooks must be picklable."
            ) from error
        return outcome

    def _stop(self, future: Any, key: str) -> None:
        future.cancel()
        self._client.run(_cancel, key)


def _is_named(model: Any) -> bool:
    home = type(model).__module__
    return bool(home.startswith("notebook_agent.models.") and not home.endswith(".scripted"))


def _work(
    key: str, contract: Contract, parts: Parts, settings: dict[str, Any], pins: list[str], named: Any
) -> Outcome:
    with contextlib.ExitStack() as stack:
        if named:
            make, spec = named
            owner = stack.enter_context(make(**settings | {"model": spec}))
            parts = replace(parts, model=owner.registry.parts.model)
        engine = stack.enter_context(equipped(Session(), Settings(**settings), parts))
        brief = Brief(asking="nobody")
        if typed := contract.typed():
            typed(brief.scope)
        for pin in pins:
            engine.inject(pin, pinned=True)
        _running[key] = turn = engine.submit(contract.task, brief)
        stack.callback(_running.pop, key)
        return Outcome.of(Contract(contract.task), turn.wait().log, turn.status)


def _cancel(key: str) -> None:
    if turn := _running.get(key):
        turn.cancel()
