"""The folders of a project, and the guarded reading of the Markdown in them that reaches a model unasked."""

from pathlib import Path

from ..errors import AgentError
from .documents import first_bytes, is_binary, plain
from .paths import Folder, real


def project_folders(folder: Path) -> list[Path]:
    """The folder and its parents up to the repository's root. Outside a repository, only the folder."""
    chain = [folder, *folder.parents]
    root = next((n for n, step in enumerate(chain) if (step / ".git").exists()), 0)
    return chain[: root + 1]


def read_markdown(path: Path, within: Path, limit: int) -> tuple[str, bool]:
    """Up to `limit` bytes as text, and whether more follows. An AgentError gives the cause and a remedy."""
    if Folder(within).is_sensitive(str(path)) or real(path).suffix.lower() != ".md":
        raise AgentError(
            "It is a link that leads out of the project, to credentials, or to a file that is not Markdown. "
            "Put a copy in its place."
        )
    try:
        data = first_bytes(path, path.name, limit + 1)
    except OSError as error:
        raise AgentError(f"It cannot be read ({error.strerror}). Check its permissions.") from None
    if is_binary(data):
        raise AgentError("It is not UTF-8 text. Save it as UTF-8.")
    if len(data) <= limit:
        return plain(data.decode(errors="replace")), False
    # Half of a credential would no longer be recognised as one.
    whole_words = data[:limit].rsplit(maxsplit=1)[:-1]
    return plain(b"".join(whole_words).decode(errors="replace")), True
