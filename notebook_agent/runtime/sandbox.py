"""What a tool needs from a sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]


class Sandbox(Protocol):
    """Both methods are called on a worker thread, so they may block."""

    def unavailable(self) -> str:
        """Why commands cannot be confined here; empty if they can."""

    def confine(self, command: Command, folder: Path, protected: Sequence[Path]) -> Command:
        """The same command, able to write only in `folder` and never to `protected`."""
