"""Entries to lines of JSON, and back."""

import codecs
import json
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from ..errors import SessionError
from .entries import VERSION, AnyEntry, Header

_ENTRY: TypeAdapter[AnyEntry] = TypeAdapter(Annotated[AnyEntry, Field(discriminator="type")])
_START = b'{"type":"session"'


@dataclass(frozen=True, slots=True)
class Lines:
    """A log's entries with their line numbers, and a last line whose write never finished."""

    entries: list[AnyEntry]
    numbers: list[int]
    torn: bytes = b""


def encode(entry: AnyEntry) -> bytes:
    fields = _ENTRY.serializer.to_json(entry, exclude_defaults=True)
    root = b'"parent":null,' if entry.parent is None else b""
    return b'{"type":"%s",%s%s\n' % (entry.type.encode(), root, fields[1:])


def decode(data: bytes, source: str) -> Lines:
    lines = data.removeprefix(codecs.BOM_UTF8).split(b"\n")
    entries: list[AnyEntry] = []
    numbers: list[int] = []
    validate = _ENTRY.validator.validate_json
    for number, line in enumerate(lines, 1):
        try:
            entry = validate(line)
        except ValidationError as error:
            if not line.strip():
                continue
            ours = bool(entries) or _START.startswith(line[: len(_START)])
            if ours and number == len(lines) and error.errors()[0]["type"] == "json_invalid":
                return Lines(entries, numbers, line)
            raise damage(source, number, _explain(line, error)) from None
        if not entries and not (isinstance(entry, Header) and entry.version == VERSION):
            raise damage(source, number, _explain_header(entry))
        entries.append(entry)
        numbers.append(number)
    return Lines(entries, numbers)


def damage(source: str, line: int, cause: str) -> SessionError:
    return SessionError(
        f"{source}, line {line}: {cause}. The file was left as it is. "
        "Put that right, or move the file away to start a new session."
    )


def _explain_header(entry: AnyEntry) -> str:
    if isinstance(entry, Header):
        return f"the log has format version {entry.version}, which needs a newer notebook-agent"
    return "the session header is missing"


def _explain(line: bytes, error: ValidationError) -> str:
    if line.startswith((b"<<<<<<<", b"=======", b">>>>>>>")):
        return "this is a git conflict marker; keep one side of the conflict"
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return "this is not a line of JSON"
    if first["type"] == "union_tag_invalid":
        return f"the entry type {json.loads(line)['type']!r} is unknown; a newer notebook-agent may know it"
    return f"this is not a session entry ({'.'.join(map(str, first['loc'])) or 'line'}: {first['msg']})"
