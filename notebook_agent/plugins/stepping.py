"""Pauses before each request, and shows what it adds to the one before."""

import itertools

from ..runtime.live import LiveTurn, Stop
from ..runtime.pause import Pause
from ..runtime.plugins import Scope
from ..runtime.results import head_and_tail
from ..runtime.tools import Preview
from ..session.entries import Reply, Result, StopReason


def stepping(scope: Scope) -> None:
    @scope.before_step
    async def pause(turn: LiveTurn) -> None:
        context = turn.session.context
        new = list(itertools.takewhile(lambda m: not isinstance(m, Reply), reversed(context.messages)))
        lines = [
            f"[{'tool' if isinstance(message, Result) else 'user'}] {head_and_tail(message.text, 600)}"
            for message in reversed(new)
        ]
        title = f"Send request {len(turn.log.story.steps) + 1} (about {context.tokens:,} tokens)? New in it:"
        decision = await turn.ask(Pause(title, Preview("\n".join(lines))))
        if not decision.approved:
            raise Stop(StopReason.CANCELLED, decision.reason or "Stopped.", decision.by)
