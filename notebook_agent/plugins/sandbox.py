"""The operating system's sandbox: bubblewrap on Linux, and sandbox-exec on macOS."""

import functools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..runtime.sandbox import Command
from .paths import real
from .reach import Access, access_to, environment, reach

TMP = Path("/tmp")
# Root would otherwise keep the right to undo the mounts.
_ISOLATED = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
# Bubblewrap does not wait for its own init, which stays a zombie in a container that reaps none.
_INIT = ["--as-pid-1", "/bin/sh", "-c", '"$@"; exit', "sandbox"]
_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""
_PROFILE_RULES: dict[Access, str] = {
    "write": "(allow file-read-data file-write* {0})",
    "read": "(allow file-read-data {0}) (deny file-write* {0})",
    "none": "(deny file-read-data file-write* {0})",
}


class SystemSandbox:
    """Its commands share one private temporary folder, which `close` removes."""

    def __init__(self) -> None:
        self._mac = sys.platform == "darwin"
        self._program = shutil.which("/usr/bin/sandbox-exec" if self._mac else "bwrap")
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def unavailable(self) -> str:
        return self._fault

    def confine(self, command: Command, folder: Path, protected: Sequence[Path]) -> Command:
        assert self._program
        if not self._scratch:
            self._scratch = tempfile.TemporaryDirectory(prefix="notebook-agent-", ignore_cleanup_errors=True)
        scratch, env = real(self._scratch.name), environment(command.env)
        plan = reach(folder, protected, [TMP, Path("/var/tmp"), Path("/run"), scratch.parent])
        if self._mac:
            options, env["TMPDIR"] = seatbelt_options({**plan, scratch: "write"}), str(scratch)
        else:
            options, env["TMPDIR"] = ["--chdir", str(folder), *bubblewrap_options(plan, scratch)], str(TMP)
        # Programs expect to write under the home folder.
        env |= {
            f"XDG_{kind}_HOME": f"{env['TMPDIR']}/.{kind.lower()}" for kind in ("CACHE", "CONFIG", "DATA")
        }
        return Command([self._program, *options, *command.argv], env)

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    @functools.cached_property
    def _fault(self) -> str:
        if not self._program:
            if sys.platform == "linux":
                return "bubblewrap is not installed. Run `apt install bubblewrap`, and restart the kernel."
            return "this system has neither bubblewrap nor sandbox-exec."
        options = seatbelt_options({}) if self._mac else bubblewrap_options({}, TMP)
        try:
            trial = [self._program, *options, "/bin/sh", "-c", ":"]
            subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=True)
        except (OSError, subprocess.SubprocessError) as error:
            said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip() or error
            return f"{self._program} does not work here ({said}). A container or AppArmor may forbid it."
        return ""


def bubblewrap_options(plan: Mapping[Path, Access], scratch: Path) -> list[str]:
    mounts = {Path("/dev"): ["--dev"], Path("/proc"): ["--proc"]}
    for path, access in plan.items():
        if access != "none":
            mounts[path] = ["--bind" if access == "write" else "--ro-bind", str(path)]
        elif path == real(TMP):
            mounts[path] = ["--bind", str(scratch)]
        else:
            mounts[path] = ["--tmpfs"] if path.is_dir() else ["--ro-bind", "/dev/null"]
        # A mount point cannot be renamed. Any other folder could be, and a copy put in its place.
        for parent in path.parents:
            if access_to(parent, plan) == "write":
                mounts.setdefault(parent, ["--bind", str(parent)])
            elif parent.parent == real(TMP):
                mounts.setdefault(parent, ["--tmpfs"])
    options = [word for path, mount in sorted(mounts.items()) for word in (*mount, str(path))]
    # A write that would vanish with the command should fail.
    sealed = [
        word for path, mount in mounts.items() if mount == ["--tmpfs"] for word in ("--remount-ro", str(path))
    ]
    return [*_ISOLATED, *options, *sealed, *_INIT]


def seatbelt_options(plan: Mapping[Path, Access]) -> list[str]:
    """A later rule wins. Paths go in as parameters, so that none needs quoting."""
    rules, parameters = [_PROFILE], list[str]()

    def parameter(path: Path) -> str:
        name = f"P{len(parameters)}"
        parameters.extend(["-D", f"{name}={path}"])
        return f'(param "{name}")'

    for path, access in plan.items():
        rules.append(_PROFILE_RULES[access].format(f"(subpath {parameter(path)})"))
    for parent in sorted({p for path in plan for p in path.parents if access_to(p, plan) == "write"}):
        rules.append(f"(deny file-write-unlink (literal {parameter(parent)}))")
    return [*parameters, "-p", "\n".join(rules)]
