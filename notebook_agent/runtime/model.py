"""What the loop needs from a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from ..errors import AgentError
from ..session.context import Message
from ..session.entries import Blob, Call, Reply, ToolSpec


@dataclass(frozen=True, slots=True)
class Request:
    """All that a model is sent. `load` gives the bytes of a result's picture."""

    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    load: Callable[[Blob], bytes]


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of a reply that is still streaming. `status` is the model's own word on a wait."""

    kind: Literal["text", "reasoning", "arguments", "status"]
    text: str


Emit = Callable[[Delta | Call], None]


class ModelError(AgentError):
    """A request failed. `kind` says whether waiting or a shorter request could help."""

    def __init__(
        self,
        message: str,
        kind: Literal["fatal", "retry", "overflow"] = "fatal",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Model(Protocol):
    """A model may also have `async prepare(emit)`, called before each Step, and `price(usage)` in dollars."""

    @property
    def name(self) -> str:
        """What the person is shown, such as `deepseek:NAME`."""

    @property
    def context_window(self) -> int | None:
        """In tokens; None while it is unknown."""

    async def reply(self, request: Request, emit: Emit) -> Reply:
        """Make one request. Emit text as it streams, and each call, in order, once it is whole."""

    async def close(self) -> None:
        """Release connections and processes."""
