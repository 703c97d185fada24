"""Sends back an answer that spells out a tool call in place of making it, as small models do."""

import re

from ..runtime.live import LiveTurn
from ..runtime.plugins import Scope, once_a_turn
from ..session.turns import Step

_CALL = re.compile(r"""\{\s*"name":\s*"([\w-]+)",\s*"(?:arguments|parameters)":""")
FEEDBACK = "You wrote a call as text, so it did not run. If you meant it to run, call the tool now."


def written_calls(scope: Scope) -> None:
    # Only once, since an answer may have good reason to quote a call.
    scope.turn_stopping(once_a_turn(_remind))


def _remind(turn: LiveTurn, step: Step) -> str | None:
    tools = {tool.name for tool in turn.session.context.setup.tools}
    if not tools.intersection(_CALL.findall(step.text)):
        return None
    turn.notice("repair", "The model wrote a call as text, and was asked to make it.")
    return FEEDBACK
