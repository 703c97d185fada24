"""Notices that are worth reading once, from plugins that are loaded again and again."""

from collections.abc import Sequence

from ..runtime.live import LiveTurn
from ..runtime.plugins import Scope
from ..runtime.redact import redact
from ..session.entries import Notice


def notice_once(turn: LiveTurn, source: str, text: str) -> None:
    """The log is the memory, so a reload or a restart does not repeat what this branch has shown."""
    shown = (entry for log in turn.log.lineage() for entry in log.entries if isinstance(entry, Notice))
    wanted = (source, redact(text))
    if not any((notice.source, notice.text) == wanted for notice in shown):
        turn.notice(source, text)


def announce(scope: Scope, source: str, texts: Sequence[str]) -> None:
    """Show what a plugin found when it was loaded, before the next request."""
    last_turn = None

    def show(turn: LiveTurn) -> None:
        nonlocal last_turn
        if turn.log.id != last_turn:
            last_turn = turn.log.id
            for text in texts:
                notice_once(turn, source, text)

    if texts:
        scope.before_step(show)
