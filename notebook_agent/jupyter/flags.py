"""Reads a magic's leading flags. The rest is the prompt, and is never split or expanded."""

import difflib
import keyword
import re
from dataclasses import dataclass, field

from ..errors import SettingError

# Each flag, and the names of its values.
SHAPE = {
    "-m": "MODEL", "--name": "LABEL", "-o": "VAR", "--as": "TYPE", "--tools": "a,b",
    "--wait": "", "--bg": "", "--step": "", "--fresh": "", "--plan": "", "--verify": "CHECK",
}  # fmt: skip
TALK = dict.fromkeys(
    ["--steer", "--next", "--note", "--pin", "--stop", "--approve", "--deny", "--withdraw"], ""
)
MOVE = {"--from": "LABEL", "--new": "", "--restore": "", "--undo": "", "--resume": "", "--force": ""}
LOOK = {
    "--show": "",
    "--status": "",
    "--tree": "",
    "--diff": "A B",
    "--context": "",
    "--code": "",
    "--export": "FILE",
    "--save-skill": "NAME",
}
FLAGS = SHAPE | TALK | MOVE | LOOK

_TURN = {*SHAPE, "--from", "--new", "--restore", "--force", "--code"}
# What may stand beside a flag that makes the cell a command.
_BESIDE = {flag: set[str]() for flag in (*TALK, *LOOK) if flag != "--code"} | {
    "--next": set(SHAPE),
    "--undo": {"--force"},
    "--export": {"--force"},
    "--resume": {*SHAPE, "--from"} - {"--fresh"},
    "--context": {"-m", "--tools"},
}
_NEED_TEXT = {"--steer", "--next", "--note", "--pin"}
_TAKE_TEXT = {*_NEED_TEXT, "--approve", "--deny", "--show", "--context"}
_FLAG = re.compile(r"[ \t]*(--|--?[A-Za-z][\w-]*)(?:(=)|(?=[ \t]|$))")
_VALUE = re.compile(r"""[ \t]*(?:"([^"]*)"|'([^']*)'|(?!--?[A-Za-z])(\S+))""")


@dataclass(frozen=True)
class Command:
    """`verb` is the flag that says what the cell does, or "" for a prompt."""

    verb: str
    text: str
    flags: dict[str, list[str]] = field(default_factory=dict)

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    def value(self, flag: str) -> str | None:
        return self.flags[flag][0] if flag in self.flags else None

    @property
    def tools(self) -> tuple[str, ...] | None:
        names = self.value("--tools")
        return None if names is None else tuple(filter(None, map(str.strip, names.split(","))))


def parse(line: str, body: str | None = None) -> Command:
    flags: dict[str, list[str]] = {}
    position = 0
    while found := _FLAG.match(line, position):
        flag, position = found[1], found.end()
        if flag == "--":
            break
        if flag not in FLAGS:
            close = difflib.get_close_matches(flag.replace("--model", "-m"), FLAGS, 1)
            hint = f"Did you mean {close[0]}?" if close else "%agent? lists them."
            raise SettingError(
                f"There is no flag {flag}. {hint} To start a prompt with a dash, put -- before it."
            )
        if flag in flags or (found[2] and not FLAGS[flag]):
            raise SettingError(f"Give {flag} once, as: {flag} {FLAGS[flag]}".rstrip())
        flags[flag] = []
        for _ in FLAGS[flag].split():
            value, position = _value(line, position, flag)
            flags[flag].append(value)
    rest = line[position:].lstrip(" \t")
    text = "\n".join(filter(None, [rest, (body or "").removesuffix("\n")]))
    return _checked(flags, text if text.strip() else "")


def _value(line: str, position: int, flag: str) -> tuple[str, int]:
    if not (found := _VALUE.match(line, position)):
        raise SettingError(f"{flag} needs a value, as in: {flag} {FLAGS[flag]}")
    value, end = found[found.lastindex or 0], found.end()
    # A type such as dict[str, int] runs on to its closing bracket.
    while flag == "--as" and value.count("[") > value.count("]") and (more := _VALUE.match(line, end)):
        value, end = value + more[0], more.end()
    return value, end


def _checked(flags: dict[str, list[str]], text: str) -> Command:
    verb = next((flag for flag in flags if flag in _BESIDE), "")
    for flag in flags.keys() - {verb} - _BESIDE.get(verb, _TURN):
        raise SettingError(f"{flag} cannot be combined with {verb}. Put them in separate cells.")
    for one, other in (("--bg", "--wait"), ("--bg", "--code"), ("--from", "--new")):
        if one in flags and other in flags:
            raise SettingError(f"{one} and {other} contradict each other. Keep one.")
    if "--restore" in flags and not flags.keys() & {"--from", "--new"}:
        raise SettingError("--restore needs a place to go back to, as in: --from LABEL --restore")
    if not verb and not text:
        verb = next((flag for flag in ("--from", "--new", "--code") if flag in flags), "")
        if not verb or flags.keys() & SHAPE.keys():
            raise SettingError("The prompt is empty. Write what you want, as in: %agent describe df")
    elif verb in _NEED_TEXT and not text:
        raise SettingError(f"{verb} needs a message after it.")
    elif verb and text and verb not in _TAKE_TEXT:
        raise SettingError(
            f"{verb} takes no text, and was given {text[:40]!r}. Send that in a cell of its own."
        )
    command = Command(verb, text, flags)
    if (name := command.value("-o")) is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise SettingError(f"-o needs a variable's name, and {name!r} is not one.")
    return command
