"""From what a tool returned to the entry that is logged: redacted, bounded, with big parts kept aside."""

import contextlib
import hashlib
import re
from pathlib import Path
from typing import Any

import pydantic_core

from ..session.entries import Blob, Result, Status
from ..session.store import blob_folder
from .live import LiveTurn
from .redact import redact
from .tools import Output

SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "text/html": "html"}
MAX_DISPLAYS = 12
MAX_DISPLAY_BYTES = 5_000_000
MAX_SPILL_CHARACTERS = 4_000_000
_ACCIDENTS = re.compile(r" at 0x[0-9a-fA-F]+|ipykernel_\d+")


def as_output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    if isinstance(value, dict | list) or hasattr(value, "__pydantic_serializer__"):
        return Output(pydantic_core.to_json(value, fallback=str, bytes_mode="base64").decode())
    return Output("Done." if value is None else str(value))


def cap(window: int) -> int:
    """Bytes of one result that the model sees: a twelfth of the window, at three bytes a token."""
    return min(max(window // 4, 400), 30_000)


def head_and_tail(text: str, limit: int, where: str = "") -> str:
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    head, tail = (part.decode(errors="ignore") for part in (data[: limit // 2], data[-(limit // 2) :]))
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} characters cut{where} …]\n{tail}"


def digest(text: str) -> str:
    """Equal for outputs that differ only in an object's address or the kernel's process id."""
    return hashlib.sha256(_ACCIDENTS.sub("", text).encode()).hexdigest()[:16]


def _spill(turn: LiveTurn, text: str) -> str:
    """Keeps the whole of a text, and says where the model's tools will find it."""
    if not (log := turn.session.store.path):
        return ""
    path = blob_folder(log).resolve() / turn.session.keep(text.encode(), "txt")
    with contextlib.suppress(ValueError, OSError):  # It lies elsewhere, or the working directory is gone.
        path = path.relative_to(turn.parts.folder or Path.cwd())
    return f"; all is in {path.as_posix()}"


def to_result(turn: LiveTurn, call: str, status: Status, output: Output, time: float = 0.0) -> Result:
    session = turn.session
    text = whole = redact(head_and_tail(output.text, MAX_SPILL_CHARACTERS)) or "(no output)"
    if len(whole.encode()) > cap(turn.window):
        text = head_and_tail(whole, cap(turn.window), _spill(turn, whole))
    shown = [(m, data) for m, data in output.displays if m in SUFFIXES and len(data) <= MAX_DISPLAY_BYTES]
    blobs = []
    for mime, data in shown[:MAX_DISPLAYS]:
        if mime == "text/html":
            data = redact(data.decode(errors="replace")).encode()
        blobs.append(Blob(mime, session.keep(data, SUFFIXES[mime])))
    changes = list(map(redact, output.changes))
    if dropped := len(output.displays) - len(blobs):
        changes.append(f"{dropped} displays were left out: too many, too large, or of another type")
    return Result(
        call=call,
        status=status,
        text=text,
        blobs=tuple(blobs),
        changes=tuple(changes),
        digest="" if text is whole else digest(whole),
        time=time,
    )
