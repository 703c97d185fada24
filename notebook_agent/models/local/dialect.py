"""How to talk to the model in a GGUF file: its chat template and request options."""

import struct
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from ...errors import SettingError


@dataclass(frozen=True, slots=True)
class Dialect:
    """An empty `template` stands for the file's own. A `coached` model gets advice, and calls in blocks."""

    template: str = ""
    coached: bool = False

    @classmethod
    def of(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                head = file.read(16384)
        except OSError as error:
            raise SettingError(f"Could not read {path}: {error.strerror}. Check its permissions.") from error
        if not head.startswith(b"GGUF"):
            raise SettingError(f"{path} is not a GGUF file. Delete it and fetch it again, or name another.")
        smollm3 = _declares(head, "general.architecture", "smollm3")
        if not smollm3 and not _declares(head, "general.basename", "smollm2"):
            return cls()
        # The templates that come with SmolLM never show a past call, so the server would not parse new ones.
        template = files(__package__).joinpath("smollm.jinja").read_text(encoding="utf-8")
        return cls(f"{{%- set smollm3 = {str(smollm3).lower()} -%}}{template}", coached=smollm3)

    def request_options(self, context_window: int) -> dict[str, Any]:
        """A small model can repeat itself for ever, and on a CPU thinking takes minutes."""
        cap = context_window // 4
        if self.template:
            return {"max_tokens": min(cap, 1024), "temperature": 0.2}
        return {"max_tokens": cap, "chat_template_kwargs": {"enable_thinking": False}}


def _declares(head: bytes, key: str, value: str) -> bool:
    # gguf.GGUFReader would spend seconds on the vocabulary. A string entry is: key, type 8, length, value.
    return key.encode() + struct.pack("<IQ", 8, len(value)) + value.encode() in head.lower()
