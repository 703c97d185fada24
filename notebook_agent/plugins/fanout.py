"""Many independent Turns under one budget."""

import asyncio
import os
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ..errors import AgentError, SettingError
from ..runtime import background
from ..runtime.engine import Engine
from ..runtime.redact import redact
from ..session.entries import FREE, StopReason, Usage
from .delegate import logs
from .delegate.contract import Contract, Outcome, key_of
from .delegate.host import check_concurrency, history, host
from .delegate.parent import Parent, pins_of

Runner = Callable[[str, Contract], Awaitable[Outcome]]


class Item(BaseModel):
    """A prompt, the child that has it, and its answer once there is one."""

    key: str
    run: str
    answer: str | None = None
    recheck: bool = False
    usage: Usage = FREE


@dataclass(frozen=True)
class Progress:
    """`ended` includes those that `failed` and those that were `reused`. The last report is `final`."""

    total: int
    ended: int
    failed: int
    reused: int
    usage: Usage
    final: bool = False


class Batch(list[Outcome]):
    """An Outcome for each prompt, in their order. `usage` is what this run spent."""

    usage = FREE

    @property
    def results(self) -> list[Any]:
        """Every result. Raises TurnError for the first item that did not complete."""
        return [outcome.result for outcome in self]


def fan_out(
    agent: Engine,
    prompts: Iterable[str],
    *,
    concurrency: int = 4,
    tools: Sequence[str] | None = None,
    result_type: Any = None,
    fresh: bool = False,
    client: Any = None,
    watch: Callable[[Progress], object] = lambda progress: None,
    **limits: Any,
) -> Batch:
    """Run each prompt as a Turn of its own, `concurrency` at a time, and wait for them all.

    Prompts that an earlier run completed are skipped, unless `fresh`. With a Dask `client`, they run on
    its cluster. `watch(progress)` is called as each ends. Limits such as `max_cost` are keywords.
    """
    if isinstance(prompts, str):
        raise SettingError("`prompts` is one string. Give a list of them.")
    check_concurrency(concurrency)
    contracts = [Contract(p, tools, result_type, label=f"Item {n}") for n, p in enumerate(prompts)]
    fan = Fan(contracts, watch)
    cluster = None
    if client is not None:
        from .fanout_cluster import Cluster

        cluster = Cluster(client, agent, tools, min(concurrency, len(contracts)))

    async def work(parent: Parent) -> None:
        # Items that share the kernel's variables take turns.
        lanes = 1 if parent.uses_kernel(tools) else concurrency
        parent.rechecks = not cluster
        await fan.spread(parent, cluster.runner(parent) if cluster else parent.run, lanes)

    parts, typed = agent.registry.parts, contracts and contracts[0].typed()
    pins = [pin.text for pin in background.there(pins_of)(agent.session)]
    setup = key_of(parts.model and parts.model.name, tools, typed and typed.schema, parts.sections, pins)
    try:
        turn = host(agent, f"map-{setup}", work, limits, tools or (), fresh)
    finally:
        watch(fan.progress(final=True))
    batch = Batch(fan.outcomes.get(n) or Outcome.of(c, None, turn.status) for n, c in enumerate(contracts))
    batch.usage = turn.usage
    return batch


class Fan:
    def __init__(self, contracts: list[Contract], watch: Callable[[Progress], object]) -> None:
        self.outcomes: dict[int, Outcome] = {}
        self._contracts, self._watch = contracts, watch
        self._counts: Counter[str] = Counter()
        self._usage: Callable[[], Usage] = lambda: FREE

    def progress(self, final: bool = False) -> Progress:
        failed, reused = self._counts["failed"], self._counts["reused"]
        return Progress(len(self._contracts), len(self.outcomes), failed, reused, self._usage(), final)

    async def spread(self, parent: Parent, run: Runner, lanes: int) -> None:
        known = {item.key: item for item in logs.facts(history(parent), Item)}
        queue, seen = deque[tuple[int, Contract, Item]](), Counter[str]()
        for number, contract in enumerate(self._contracts):
            # A prompt that is given twice is asked twice.
            seen[contract.task] += 1
            key = key_of(contract.task, seen[contract.task])
            queue.append((number, contract, known.get(key) or Item(key=key, run=os.urandom(8).hex())))
        self._usage = lambda: parent.turn.log.story.usage
        self._watch(self.progress())

        async def lane() -> None:
            while queue:
                number, contract, item = queue.popleft()
                outcome = await _settle(parent, run, contract, item)
                if outcome.lacked_shared_budget and sum(not job.done() for job in running) > 1:
                    # The budget may only be reserved by the other lanes, so one of them takes the item.
                    return queue.appendleft((number, contract, item))
                self.outcomes[number] = outcome
                self._counts.update(failed=not outcome.ok, reused=outcome.reused)
                self._watch(self.progress())

        running = [asyncio.create_task(lane()) for _ in range(lanes)]
        try:
            await asyncio.wait(running, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            for job in running:
                job.cancel()
            ends = await asyncio.gather(*running, return_exceptions=True)
        for error in ends:
            if isinstance(error, Exception):
                raise error


async def _settle(parent: Parent, run: Runner, contract: Contract, item: Item) -> Outcome:
    name = f"item-{item.run}"
    if item.answer is not None and not item.recheck:
        return Outcome(contract, StopReason.COMPLETED, item.answer, usage=item.usage, reused=True)
    logs.note(parent.turn, item)
    try:
        outcome = await run(name, contract)
    except AgentError as error:
        return Outcome(contract, StopReason.ERROR, why=redact(str(error)))
    if outcome.ok:
        recheck = parent.rechecks and outcome.made_calls
        done = {"answer": outcome.text, "usage": outcome.usage, "recheck": recheck}
        logs.note(parent.turn, item.model_copy(update=done))
    return outcome
