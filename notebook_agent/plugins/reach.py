"""What a confined command may see and change, whichever system enforces it."""

import contextlib
import fnmatch
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from ..runtime.redact import is_secret_name
from .paths import Credentials, home, is_clutter, is_environment, is_log_name, key_stores, real, walk

Access = Literal["write", "read", "none"]

MAX_SCANNED = 50_000
PASSED_ON = (  # noqa: SIM905
    "PATH HOME USER LOGNAME LANG LANGUAGE LC_* TZ TERM PAGER GIT_PAGER MPLBACKEND PYTHON* VIRTUAL_ENV "
    "PYENV_ROOT PYENV_VERSION CONDA_PREFIX CONDA_DEFAULT_ENV LD_LIBRARY_PATH DYLD_LIBRARY_PATH *_NUM_THREADS "
    "JAVA_HOME R_HOME R_LIBS* GDAL_DATA PROJ_DATA PROJ_LIB"
).split()


def environment(given: Mapping[str, str]) -> dict[str, str]:
    """Known names only, since a secret can be called anything."""
    known = (name for pattern in PASSED_ON for name in fnmatch.filter(given, pattern))
    return {name: given[name] for name in known if not is_secret_name(name)}


def reach(folder: Path, protected: Sequence[Path], private: Sequence[Path]) -> dict[Path, Access]:
    """Paths, outermost first, each with the access to all in it. Anything else can only be read.

    `private` are the system's folders to hide, besides the home folder.
    """
    hidden = [path for path in (*_homes(), *map(real, private)) if path.is_dir() and path != path.parent]
    plan: dict[Path, Access] = dict.fromkeys(hidden, "none")
    plan[folder] = "write"
    programs, sources = _python(folder)
    for root in {folder, *(path for path in sources if _is_within(path, hidden))}:
        plan.update(_guarded(root))
    plan.update(dict.fromkeys(key_stores(), "none"))
    for path in sorted({*programs, *sources}):
        is_own = path == real(sys.prefix) and path != folder
        if (is_own or access_to(path, plan) == "none") and path not in hidden:
            plan[path] = "read"
    plan.update((path, "read") for path in protected if access_to(path, plan) == "write")
    plan.update(dict.fromkeys(_sockets(), "none"))

    needed: dict[Path, Access] = {}
    for path, access in sorted(plan.items()):
        if os.path.exists(path) and access_to(path, needed) != access:  # noqa: PTH110 (never raises)
            needed[path] = access
    return needed


def access_to(path: Path, plan: Mapping[Path, Access]) -> Access:
    return next((plan[step] for step in (path, *path.parents) if step in plan), "read")


def _is_within(path: Path, folders: Sequence[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _homes() -> set[Path]:
    import pwd

    with contextlib.suppress(KeyError):
        return {home(), real(pwd.getpwuid(os.getuid()).pw_dir)}
    return {home()}


def _guarded(root: Path) -> Iterator[tuple[Path, Access]]:
    """Git runs what its hooks and settings name, and a session log is the record of what happened."""
    secret = Credentials()

    def enter(path: Path) -> bool:
        name = path.name
        return not (
            is_clutter(name) or is_log_name(name) or secret.include(str(path)) or is_environment(path)
        )

    for entry in itertools.islice(walk(root, enter), MAX_SCANNED):
        if secret.include(entry.path):
            target = real(entry.path)
            if not root.is_relative_to(target):
                yield target, "none"
        elif (entry.name == ".git" or is_log_name(entry.name)) and not entry.is_symlink():
            yield Path(entry.path), "read"
        elif _is_socket(entry):
            yield Path(entry.path), "none"


def _is_socket(entry: os.DirEntry[str]) -> bool:
    with contextlib.suppress(OSError):
        return not (entry.is_symlink() or entry.is_file() or entry.is_dir()) and Path(entry).is_socket()
    return False


def _sockets() -> Iterator[Path]:
    """A read-only mount does not keep a command from connecting to a Unix socket on it."""
    with contextlib.suppress(OSError):
        for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n"):
            path = line.split(maxsplit=7)[7:]
            with contextlib.suppress(OSError):
                if path and path[0].startswith("/") and Path(path[0]).is_socket():
                    yield real(path[0])


def _python(folder: Path) -> tuple[set[Path], set[Path]]:
    """The folders of programs, and of the user's importable source, as spelled and as resolved."""
    prefixes = [Path(sys.prefix), Path(sys.base_prefix)]
    interpreter, link = {*prefixes, prefixes[0] / "pyvenv.cfg"}, Path(sys.executable)
    while link.is_symlink():
        link = link.parent / link.readlink()
        interpreter.add(link.parent)
    # The launchers of pyenv and conda need the installation around them.
    programs = {p.parent if p.name in ("shims", "condabin") else p for p in map(Path, os.get_exec_path())}
    for name in ("CONDA_PREFIX", "LD_LIBRARY_PATH"):
        programs.update(map(Path, os.environ.get(name, "").split(os.pathsep)))
    secret, sources = Credentials(), set[Path]()
    for entry in map(Path, sys.path):
        if _is_within(entry, prefixes) or is_environment(entry):
            programs.add(entry)
            sources.update(_editable(entry))
        # IPython puts ~/.ipython, which holds its history, on the path.
        elif not secret.include(str(real(entry))):
            sources.add(entry)

    def is_fixed(path: Path) -> bool:
        """A command can turn a path in the folder into a link to anywhere."""
        return real(path) == path or all(real(step) != folder for step in path.parents)

    return _located({*interpreter, *filter(is_fixed, programs)}), _located(filter(is_fixed, sources))


def _located(paths: Iterable[Path]) -> set[Path]:
    own = home()
    kept = [path for path in paths if path.is_absolute() and not own.is_relative_to(real(path))]
    return {form for path in kept for form in (Path(os.path.normpath(path)), real(path))}


def _editable(packages: Path) -> Iterator[Path]:
    """The projects that were installed with `pip install -e`."""
    for record in packages.glob("*.dist-info/direct_url.json"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            origin = json.loads(record.read_bytes())
            if origin["dir_info"]["editable"]:
                yield Path(unquote(urlsplit(origin["url"]).path))
