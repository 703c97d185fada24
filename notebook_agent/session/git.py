"""Keeps a log out of commits without touching any tracked file."""

import contextlib
import os
import re
import subprocess
from pathlib import Path


def in_repository(path: Path) -> bool:
    return any((folder / ".git").exists() for folder in path.parents)


def exclude(log: Path, blobs: Path) -> None:
    """List the log and its folder in `.git/info/exclude`, if they are in a repository."""
    if not in_repository(log):
        return
    if log.name.endswith(".agent.jsonl"):
        patterns = ["*.agent.jsonl", "*.agent.d/"]
    else:
        patterns = [re.sub(r"([\\*?\[#! ])", r"\\\1", name) for name in (log.name, blobs.name + "/")]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--git-path", "info/exclude"]
        found = subprocess.run(command, cwd=log.parent, capture_output=True, check=True, timeout=10)
        file = log.parent / os.fsdecode(found.stdout).strip()
        file.parent.mkdir(exist_ok=True)
        with file.open("a+", encoding="utf-8", errors="surrogateescape") as lines:
            lines.seek(0)
            listed = lines.read().splitlines()
            if missing := [pattern for pattern in patterns if pattern not in listed]:
                lines.write("\n" + "\n".join(missing) + "\n")
