"""The one owner of retries: transient errors only, with backoff, in sight of the person."""

import asyncio
import random

from ..runtime.live import LiveTurn
from ..runtime.model import ModelError
from ..runtime.plugins import Plugin, Scope

MAX_WAIT = 120.0


def retrying(attempts: int = 6, first_wait: float = 0.5) -> Plugin:
    """Try a request up to `attempts` times. The wait doubles each time, unless the server names one."""

    def retry(scope: Scope) -> None:
        @scope.request_error
        async def wait_and_retry(turn: LiveTurn, error: ModelError, attempt: int) -> bool:
            wait = error.retry_after
            if wait is None:
                wait = min(first_wait * 2 ** (attempt - 1), 30) * random.uniform(0.75, 1.25)
            if error.kind != "retry" or attempt >= attempts or wait > MAX_WAIT:
                return False
            turn.notice(
                "retry", f"Attempt {attempt} of {attempts} failed; trying again in {wait:.1f} s. {error}"
            )
            await asyncio.sleep(wait)
            return True

    return retry
