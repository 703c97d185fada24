"""The loop. Logging, budgets and approval are inside the operations, so no loop can skip them."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from ..session.turns import Step


class Operations(Protocol):
    async def step(self) -> Step:
        """Check the budgets, deliver the Inbox, ask the model and log its reply."""

    async def call_tools(self, step: Step) -> None:
        """Take each call through validation, policy and approval, run it, and log its result."""

    async def may_finish(self, step: Step) -> bool:
        """False while a steer waits, or when a hook sent the answer back."""


Loop = Callable[[Operations], Awaitable[None]]


async def loop(turn: Operations) -> None:
    while True:
        step = await turn.step()
        if step.calls:
            await turn.call_tools(step)
        elif await turn.may_finish(step):
            return
