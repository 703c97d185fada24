"""Does the pieces of a task: a Python function, a prompt, or one call of a tool."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ...runtime import jobs
from ...runtime.execution import Execution, RunningCall
from ...runtime.live import Stop
from ...runtime.model import Emit, Request
from ...runtime.plugins import Proposal
from ...runtime.tools import Tool
from ...session.entries import Call, Reply, Result, Usage
from ..delegate.contract import Contract
from ..delegate.parent import Parent
from .tasks import KERNEL, Task, Test

# A reply with no tokens at all would be charged at an estimate.
NOMINAL = Usage(output=1, cost=0.0)


class Failure(Exception):
    """A piece of a task went wrong. The message is the cause."""


class Caller:
    """Stands in for a model, so that one call goes through the policy, the approvals and the log."""

    name, context_window = "workflow", None

    def __init__(self, call: Call) -> None:
        self._call = call

    async def reply(self, request: Request, emit: Emit) -> Reply:
        last = request.messages[-1]
        if isinstance(last, Result):
            return Reply(model=self.name, text=f"{last.status}: {last.text}", usage=NOMINAL)
        return Reply(model=self.name, calls=(self._call,), usage=NOMINAL)

    async def close(self) -> None:
        """Nothing is held."""


def named(function: Callable[..., Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: inputs[name] for name in inspect.signature(function).parameters if name in inputs}


async def perform(
    parent: Parent, task: Task, run: str, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """Run a function as a tool's would be, so that it can be stopped and can use `current_call()`."""

    def work() -> Any:
        return function(*args, **kwargs)

    in_kernel = KERNEL in task.resources
    wrapped = Tool(work, read_only=not in_kernel, in_kernel=in_kernel)
    await parent.turn.outwait_stragglers()
    execution = Execution(work, Proposal(run, wrapped, {}), RunningCall(run, 1, parent.turn))
    try:
        return await asyncio.shield(execution.future)
    except jobs.Interrupted:
        raise Stop("cancelled", "Interrupted.", "interrupt") from None
    except Stop:
        raise
    except Exception as error:
        raise Failure(f"{type(error).__name__}: {error}") from error
    except BaseException:
        execution.stop()
        parent.turn.shared.stragglers.add(execution.future)
        raise


async def ask(parent: Parent, run: str, contract: Contract, model: Caller | None = None) -> str:
    outcome = (await parent.run(f"task-{run}", contract, model)).escalate()
    if not outcome.ok:
        raise Failure(outcome.failure)
    return outcome.text


async def objection(parent: Parent, task: Task, run: str, test: Test, *args: Any, **kwargs: Any) -> str:
    """Why a check or a condition does not hold, or "" if it does. A call holds if it succeeds."""
    if callable(test):
        verdict = await perform(parent, task, run, test, *args, **kwargs)
        if isinstance(verdict, str):
            return verdict or "it returned ''"
        try:
            return "" if verdict else f"it returned {verdict!r:.80}"
        except (TypeError, ValueError):
            raise Failure(f"A test gave a {type(verdict).__name__}. Return True or False.") from None
    contract = Contract(f"Call {test.name}.", [test.name], label=f"Task {task.name}")
    status, _, text = (await ask(parent, run, contract, Caller(test))).partition(": ")
    if status not in ("ok", "error"):
        raise Failure(f"{test.name} gave no verdict. {text}")
    return "" if status == "ok" else text
