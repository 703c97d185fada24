"""A Turn's limits. What a request will take is reserved before it; the reply's usage settles it."""

from ..session.entries import FREE, StopReason, Told, Usage
from .live import LiveTurn, Stop

REPLY_RESERVE = 256
SHARED = "shared budget"


def exhausted(setting: str, limit: float, spent: str, by: str = "budget") -> Stop:
    why = f"{setting} is {limit:,.10g}, and {spent}. Resume the Turn to go on, or raise {setting}."
    return Stop(StopReason.BUDGET, why, by)


def out_of_time(turn: LiveTurn) -> Stop:
    return exhausted("max_seconds", turn.settings.max_seconds, "the time is up")


def check_steps(turn: LiveTurn) -> None:
    if turn.log.story.spent.steps >= turn.settings.max_steps:
        raise exhausted("max_steps", turn.settings.max_steps, "that many Steps were taken")


def left(turn: LiveTurn) -> tuple[int, float]:
    """The tokens and the dollars that are neither spent nor reserved."""
    spent, held = turn.log.story.spent, sum(turn.held.values(), FREE)
    tokens = turn.settings.max_total_tokens - spent.tokens - held.total
    return tokens, turn.settings.max_cost - spent.cost - (held.cost or 0)


def reserve(turn: LiveTurn, tokens: int) -> None:
    """Raise Stop unless a request of this many tokens, and a short reply, fit in every budget that pays."""
    price = getattr(turn.model, "price", lambda usage: None)(Usage(tokens, REPLY_RESERVE)) or 0
    request = Usage(tokens, REPLY_RESERVE, cost=price)
    release(turn)
    for payer in reversed(turn.ancestors):
        _check_fits(payer, request, SHARED)
    _check_fits(turn, request, "budget")
    for payer in turn.ancestors:
        payer.held[turn] = request


def release(child: LiveTurn) -> None:
    for payer in child.ancestors:
        payer.held.pop(child, None)


def charge(turn: LiveTurn, usage: Usage) -> None:
    """Add what a child spent to this Turn, and to those that it works for."""
    for payer in (turn, *turn.ancestors) if usage.total or usage.cost else ():
        payer.session.append(Told(source="spending", text="", usage=usage))


def _check_fits(turn: LiveTurn, request: Usage, by: str) -> None:
    settings, (tokens, dollars), price = turn.settings, left(turn), request.cost or 0
    if request.total > tokens:
        used = settings.max_total_tokens - tokens
        spent = f"{used:,} are used, with about {request.total:,} needed for the next request"
        raise exhausted("max_total_tokens", settings.max_total_tokens, spent, by)
    if price > dollars:
        spent = f"${settings.max_cost - dollars:.4f} is spent, with ${price:.4f} needed next"
        raise exhausted("max_cost", settings.max_cost, spent, by)
