"""Where a path leads, and whether it holds credentials or a session log."""

import contextlib
import fnmatch
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import SettingError
from ..runtime.live import LiveTurn
from ..session.signing import secret_path
from ..session.store import blob_folder

StrPath = str | os.PathLike[str]


def _names(patterns: str) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())), re.IGNORECASE).match


_is_credential_file = _names(
    ".env .env.* *.env .envrc .netrc .pgpass .my.cnf .pypirc .npmrc .git-credentials .Renviron "
    "id_rsa id_dsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.pfx credentials credentials.json kaggle.json "
    "token.json client_secret*.json service?account*.json secrets.json secrets.toml secrets.yaml secrets.yml"
)
_is_credential_folder = _names(".ssh .aws .azure .gnupg .kube .docker .secrets")
_is_template = _names("*.example *.sample *.template")
is_log_name = _names("*.agent.jsonl *.agent.d")
is_clutter = _names(".git .ipynb_checkpoints __pycache__ .*_cache .DS_Store")


def real(path: StrPath) -> Path:
    """Unlike `Path.resolve`, this does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def home() -> Path:
    return real(Path.home())


def log_paths(turn: LiveTurn) -> list[Path]:
    """The session log and its folder of big outputs, unless the log is in memory."""
    log = turn.session.store.path
    return [real(log), real(blob_folder(log))] if log else []


def key_stores() -> list[Path]:
    """Whoever reads these can sign approvals, or run code in the kernel."""
    from jupyter_core.paths import jupyter_runtime_dir

    return [real(secret_path()), real(jupyter_runtime_dir())]


class Folder:
    """The folder that the tools work in."""

    def __init__(self, path: StrPath) -> None:
        self.path = real(Path(path).expanduser())
        if not self.path.is_dir():
            raise SettingError(f"{self.path} is not a folder. Create it, or name another.")

    def resolve(self, path: str) -> Path:
        return real(self.path / os.path.expanduser(path))  # noqa: PTH111 (a file may be called ~draft)

    def name(self, path: Path) -> str:
        return (path.relative_to(self.path) if path.is_relative_to(self.path) else path).as_posix()

    def is_sensitive(self, path: str) -> bool:
        """Whether it leads outside the folder or to credentials, by its own name or through a link."""
        target = self.resolve(path)
        if not target.is_relative_to(self.path):
            return True
        secret = Credentials()
        inside = [step for step in (target, *target.parents) if self.path in step.parents]
        return any(secret.include(str(step)) for step in (self.path / path, *inside))


class Credentials:
    """Tells credentials by name and place. Ask about each folder on the way to a file, too."""

    def __init__(self) -> None:
        self._home = str(home())
        self._stores = set(map(str, key_stores()))

    def include(self, path: str) -> bool:
        parent, name = os.path.split(path)
        if path in self._stores or _is_credential_folder(name):
            return True
        if parent == self._home and (name.startswith(".") or name == "Library"):
            return True
        # A folder called .env is a Python environment.
        return bool(_is_credential_file(name)) and not _is_template(name) and not Path(path).is_dir()


def is_environment(folder: Path) -> bool:
    """Whether it holds installed packages, which are many and not the user's work."""
    marks = ("pyvenv.cfg", "conda-meta")
    return folder.name in ("node_modules", "site-packages") or any(os.path.lexists(folder / m) for m in marks)


def walk(root: Path, enter: Callable[[Path], bool]) -> Iterator[os.DirEntry[str]]:
    """Entries by depth and then by name. Links are not followed, and unreadable folders are passed over."""
    folders = deque([root])
    while folders:
        entries = []
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False) and enter(Path(entry.path)):
                folders.append(Path(entry.path))
