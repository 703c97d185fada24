"""A question for the person, their answer, and the way to ask through stdin."""

import asyncio
import json
import re
import sys
import unicodedata
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import get_args

from ..errors import SettingError
from ..session.entries import Extent
from .tools import Arguments, Preview, Tool

_INVISIBLE = {"Cc", "Cf", "Co", "Cs", "Zl", "Zp"}
# Emoji, Persian and Hindi are spelled with joiners between their own characters.
_JOINER = r"(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f])"


@dataclass(frozen=True, slots=True)
class Decision:
    """The answer to an Approval.

    `extent` is "call", "once" (a replay asks again), or "turn" or "kernel" (the tool no longer asks).
    `arguments` replace the model's.
    """

    approved: bool
    reason: str = ""
    extent: Extent = "call"
    arguments: Arguments | None = None
    by: str = "person"

    def __post_init__(self) -> None:
        if self.extent not in get_args(Extent):
            raise SettingError(f"An extent cannot be {self.extent!r}. Give {', '.join(get_args(Extent))}.")


@dataclass(frozen=True, eq=False)
class Approval:
    """A call that waits for the person. `tool` is None for any other question.

    `unattended` is what the Turn ends with where nobody can answer, if the usual advice does not fit.
    """

    title: str
    preview: Preview
    tool: Tool | None = None
    arguments: Arguments = field(default_factory=dict)
    call: str = ""
    answer: "asyncio.Future[Decision]" = field(default_factory=asyncio.Future, repr=False)
    unattended: str = ""

    @property
    def name(self) -> str:
        return self.tool.name if self.tool else ""


Approver = Callable[[Approval], bool | Decision | Awaitable[bool | Decision]]


def plain_preview(tool: Tool | None, arguments: str) -> Preview:
    """All of a call's arguments: its code as code, if it has any and nothing else, or else the JSON."""
    try:
        values = json.loads(arguments)
    except (ValueError, RecursionError):
        return Preview(arguments)
    if tool and tool.code and isinstance(values, dict) and values.keys() == {tool.code[0]}:
        return Preview(str(values[tool.code[0]]), tool.code[1])
    return Preview(json.dumps(values, ensure_ascii=False, indent=None if len(arguments) < 80 else 2), "json")


def visible(text: str) -> str:
    """Spell out control and bidirectional characters, which could hide or reorder what is shown."""
    hidden = {c for c in set(text) - {"\n", "\t"} if unicodedata.category(c) in _INVISIBLE}
    pattern = f"(?!{_JOINER})[{re.escape(''.join(hidden))}]"
    return re.sub(pattern, lambda match: f"⟨U+{ord(match[0]):04X}⟩", text) if hidden else text


def stdin_is_terminal() -> bool:
    return sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()


def ask_stdin(approval: Approval) -> Decision:
    """Raises EOFError or NotImplementedError where nobody can answer."""
    lines = [approval.title, approval.preview.warning, approval.preview.text]
    print("\n" + visible("\n".join(filter(None, lines))), flush=True)
    extents: dict[str, Extent] = {"y": "call", "yes": "call", "o": "once", "t": "turn", "k": "kernel"}
    choices = "[y]es, [o]nly this once, all this [t]urn, until the [k]ernel restarts, [e]dit, [n]o"
    while True:
        typed = input(f"{choices if approval.tool else '[y]es, [n]o'}, or a reason to say no: ").strip()
        if typed.lower() in extents:
            return Decision(True, extent=extents[typed.lower()])
        if typed.lower() == "e" and approval.tool:
            try:
                return edited(approval, _read_lines())
            except ValueError as error:
                print(error)
        elif typed:
            return Decision(False, "" if typed.lower() in ("n", "no") else typed)


def _read_lines() -> str:
    print("Type the replacement, then a line with only a full stop.")
    return "\n".join(iter(input, "."))


def editable(approval: Approval) -> str:
    """The text that `edited` takes back: the code if the tool has any, or else the arguments as JSON."""
    if approval.tool and approval.tool.code:
        return str(approval.arguments[approval.tool.code[0]])
    return json.dumps(approval.arguments, ensure_ascii=False, indent=2)


def edited(approval: Approval, text: str) -> Decision:
    """Approve an edit of `editable`. Raises ValueError if the tool cannot take it."""
    assert approval.tool
    code = approval.tool.code
    arguments = {**approval.arguments, code[0]: text} if code else json.loads(text)
    approval.tool.parse(json.dumps(arguments))
    return Decision(True, arguments=arguments)
