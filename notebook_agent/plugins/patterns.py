"""Matches a rule's pattern with a command or a path: narrowly to allow, and broadly to hold back."""

import fnmatch
import re
import shlex
from pathlib import Path

from .paths import Folder

# Words, blanks and quotes in which bash expands nothing but file names and ~.
_PLAIN = re.compile(r"""(?:[\w@%+=:,./*?~\[\] \t-]|'[^'\n]*'|"[^"$`\\\n]*")*""")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\$\([^()]*\)|\d*[<>]&|&>""")
_BETWEEN_PARTS = re.compile(r"[;&|()`\n]")


def plain_words(command: str) -> list[str] | None:
    """None unless it is one command, with no operator, substitution or redirection."""
    command = command.strip(" \t\n")
    return shlex.split(command) if _PLAIN.fullmatch(command) else None


def is_command(pattern: list[str], command: str) -> bool:
    """Word for word; a last `*` stands for any further words."""
    words = plain_words(command)
    if words is not None and pattern[-1] == "*":
        pattern, words = pattern[:-1], words[: len(pattern) - 1]
    return words is not None and len(words) == len(pattern) and all(map(fnmatch.fnmatchcase, words, pattern))


def has_command(pattern: list[str], command: str) -> bool:
    """Whether any part has the pattern's words in order, even behind `sudo` or inside `bash -c "..."`."""
    command = command.replace("\\\n", "")
    # A separator in quotes may start a part, or may only be text within one.
    joined = _QUOTED.sub(lambda quoted: _BETWEEN_PARTS.sub(" ", quoted[0]), command)
    wanted = [word for phrase in pattern for word in phrase.split() if word != "*"]
    for part in _BETWEEN_PARTS.split(f"{command}\n{joined}"):
        words = iter(re.split(r"[\s<>{}$]+", re.sub(r"""['"\\]""", "", part)))
        if all(any(_is_word(word, one) for word in words) for one in wanted):
            return True
    return False


def _is_word(word: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(word, pattern) or fnmatch.fnmatchcase(word.rpartition("/")[2], pattern)


def path_pattern(pattern: str, folder: Folder, *, ignore_case: bool) -> re.Pattern[str]:
    """Matches resolved paths. A folder stands for all in it, and a bare name for that name at any depth."""
    parts = Path(pattern).parts
    fixed = next((index for index, part in enumerate(parts) if re.search(r"[*?]", part)), len(parts))
    choices = [_glob(folder.resolve(str(Path(*parts[:fixed]))), parts[fixed:])]
    if "/" not in pattern:
        choices.append(_glob(folder.path, ("**", *parts)))
    return re.compile(f"(?:{'|'.join(choices)})(?:/.*)?", re.DOTALL | (re.IGNORECASE * ignore_case))


def _glob(base: Path, parts: tuple[str, ...]) -> str:
    steps = [
        "(?:/[^/]+)*"
        if part == "**"
        else "/" + re.escape(part).replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
        for part in parts
    ]
    return re.escape(base.as_posix().rstrip("/")) + "".join(steps)
