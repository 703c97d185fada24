"""Makes a Turn answer with a value of a given type."""

import json
import re
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ..errors import SettingError
from ..runtime.live import LiveTurn, Stop
from ..runtime.plugins import Scope
from ..session.entries import StopReason
from ..session.turns import Step

MAX_REVISIONS = 2


class ResultType:
    """A plugin for one Turn."""

    def __init__(self, kind: Any) -> None:
        try:
            if isinstance(kind, str | int | float):
                raise TypeError
            self._adapter = TypeAdapter(kind)
            self.schema = json.dumps(self._adapter.json_schema(), ensure_ascii=False)
        except (PydanticUserError, TypeError):
            raise SettingError(
                f"{kind!r:.80} is not a type that JSON can hold. Try int, list[str] or a dataclass."
            ) from None
        self._asked = False
        self._revisions = 0

    def __call__(self, scope: Scope) -> None:
        scope.before_step(self._ask)
        scope.turn_stopping(self._check)

    def parse(self, answer: str) -> Any:
        fenced = re.fullmatch(r"```\w*\n(.*)```", answer.strip(), re.DOTALL)
        return self._adapter.validate_json(fenced[1] if fenced else answer)

    def _ask(self, turn: LiveTurn) -> None:
        if not self._asked:
            self._asked = True
            text = f"Your final answer must be only JSON that fits this schema: {self.schema}"
            turn.tell("result type", text, lasting=True)

    def _check(self, turn: LiveTurn, step: Step) -> str | None:
        try:
            self.parse(step.text)
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors()[:5]
            )
            self._revisions += 1
            if self._revisions > MAX_REVISIONS:
                why = f"The answer does not fit the type ({faults}). Try a simpler type, or another model."
                raise Stop(StopReason.UNVERIFIED, why, "result type") from None
            return f"That does not fit the schema ({faults}). Answer again with only the JSON."
        return None
