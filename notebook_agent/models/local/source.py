"""What the name after `local:` stands for, and where its file is kept."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ...errors import SettingError

DEFAULT = "HuggingFaceTB/SmolLM3-3B"

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>(?:\w[\w.+-]*/)*\w[\w.+-]*\.gguf))?")


@dataclass(frozen=True, slots=True)
class Source:
    """A GGUF file at `path`: the person's own, a `file` of a Hub `repo`, or a whole `repo` converted."""

    path: Path
    repo: str = ""
    file: str = ""

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.repo, self.file])) or str(self.path)

    def missing(self) -> SettingError:
        """The error for a file that is not there."""
        if not self.repo:
            return SettingError(
                f"There is no model file at {self.path}. Check the path, "
                "or name a file on Hugging Face as local:OWNER/REPO/FILE.gguf."
            )
        if self.name == DEFAULT:
            command, size = "notebook-agent fetch", "a 6.2 GB download, converted to a 3.3 GB file"
        else:
            command = f"notebook-agent fetch local:{self.name}"
            size = f"https://huggingface.co/{self.repo}/tree/main shows its size"
        return SettingError(
            f"The local model {self.name} has not been fetched ({size}). "
            f"Run `{command}` in a terminal, or `!{command}` in a notebook."
        )


def locate(name: str) -> Source:
    """Read a name without using the network. A file that exists wins over a Hub name that looks the same."""
    name = name or DEFAULT
    path = Path(os.path.expanduser(name))  # noqa: PTH111  Path.expanduser raises for an unknown user.
    hub = _HUB_NAME.fullmatch(name)
    if name.lower().endswith(".gguf") and (not hub or not hub["file"] or path.is_file()):
        # A link keeps its name, by which llama.cpp finds the other parts of a split model.
        return Source(path.parent.resolve() / path.name)
    if not hub:
        raise SettingError(
            f"local:{name} does not name a model. Use local, local:PATH.gguf, local:OWNER/REPO/FILE.gguf, "
            "or a SmolLM repository such as local:HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    cache = Path(
        os.environ.get("NOTEBOOK_AGENT_CACHE")
        or platformdirs.user_cache_dir("notebook-agent", appauthor=False)
    )
    repo, file = hub["repo"], hub["file"] or ""
    return Source(
        cache.expanduser().resolve() / "models" / repo / (file or "converted-Q8_0.gguf"), repo, file
    )
