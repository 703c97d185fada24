"""A Turn's limits. What a request will take is reserved before it; the reply's usage settles it."""

from ..session.entries import StopReason, Usage
from .live import LiveTurn, Stop

REPLY_RESERVE = 256


def exhausted(setting: str, limit: float, spent: str) -> Stop:
    why = f"{setting} is {limit:,.10g}, and {spent}. Resume the Turn to go on, or raise {setting}."
    return Stop(StopReason.BUDGET, why, "budget")


def out_of_time(turn: LiveTurn) -> Stop:
    return exhausted("max_seconds", turn.settings.max_seconds, "the time is up")


def check_steps(turn: LiveTurn) -> None:
    if turn.log.story.spent.steps >= turn.settings.max_steps:
        raise exhausted("max_steps", turn.settings.max_steps, "that many Steps were taken")


def reserve(turn: LiveTurn, tokens: int) -> None:
    """Raise Stop unless a request of this many tokens, and a short reply, fit in what is left."""
    settings, request = turn.settings, Usage(tokens, REPLY_RESERVE)
    used, paid = turn.log.story.spent.tokens, turn.log.story.spent.cost
    if used + request.total > settings.max_total_tokens:
        spent = f"{used:,} are used, with about {request.total:,} needed for the next request"
        raise exhausted("max_total_tokens", settings.max_total_tokens, spent)
    price = getattr(turn.model, "price", lambda usage: None)(request) or 0
    if paid + price > settings.max_cost:
        raise exhausted("max_cost", settings.max_cost, f"${paid:.4f} is spent, with ${price:.4f} needed next")
