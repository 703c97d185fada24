"""Delegation: a tool for the model, and a call for Python."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from ...runtime.engine import Engine
from ...runtime.execution import current_call
from ...runtime.plugins import Plugin, Scope
from ...runtime.tools import Output, tool
from .contract import Contract, Outcome, key_of
from .host import host
from .parent import DELEGATE, Parent
from .supervision import DECLARED, supervise

Returns = Literal["text", "number", "boolean", "list", "object"]
TYPES = {"text": None, "number": int | float, "boolean": bool, "list": list[Any], "object": dict[str, Any]}


def delegation(share: float = 0.5) -> Plugin:
    """The plugin `delegation`: the model may hand a task to a child agent with a context of its own.

    A child may spend `share` of the tokens and money that its parent has left.
    """
    terms = Contract("any", share=share)

    # Starting a child asks for nothing, since each of its calls goes through the parent's policy.
    @tool(**DECLARED | {"name": DELEGATE, "asks": lambda arguments: False})
    async def hand_over(task: str, tools: list[str] | None = None, returns: Returns = "text") -> Output:
        """Give a task to a helper that sees nothing of this conversation. tools: the names it may use."""

        async def work(parent: Parent) -> Output:
            contract = replace(terms, task=task, tools=tools, result_type=TYPES[returns])
            outcome = (await parent.run(f"child-{key_of(current_call().key)}", contract)).escalate()
            return Output(outcome.failure or outcome.text, failed=not outcome.ok)

        return await supervise(work)

    def delegation(scope: Scope) -> None:
        scope.tool(hand_over)

    return delegation


def delegate(
    agent: Engine,
    task: str,
    *,
    tools: Sequence[str] | None = None,
    result_type: Any = None,
    share: float = 1.0,
    **limits: Any,
) -> Outcome:
    """Run a task in a child of this agent, with a context and a log of its own, and wait for it.

    `tools` narrows the agent's tools by name, and `result_type` is the type of the outcome's `result`.
    `share` is the part of the budget that it may spend. Limits such as `max_steps` are keywords too.
    """
    contract, name = Contract(task, tools, result_type, share), os.urandom(8).hex()
    outcomes = []

    async def work(parent: Parent) -> None:
        outcomes.append(await parent.run(f"child-{name}", contract))

    turn = host(agent, f"delegate-{name}", work, limits, tools or ())
    return outcomes[0] if outcomes else Outcome.of(contract, turn.log, turn.status)
