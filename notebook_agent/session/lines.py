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
    """Each line is read back first, as one bad value from a plugin would keep the log from ever opening."""
    try:
        fields = _ENTRY.serializer.to_json(entry, exclude_defaults=True, warnings=False)
        root = b'"parent":null,' if entry.parent is None else b""
        line = b'{"type":"%s",%s%s\n' % (entry.type.encode(), root, fields[1:])
        _ENTRY.validator.validate_json(line)
    except ValueError as error:
        cause = _fault(error) if isinstance(error, ValidationError) else error
        raise SessionError(f"The log cannot hold this entry ({cause}). Correct that value.") from None
    return line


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
            if ours and number == len(lines) and _is_torn(line, error):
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


def _is_torn(line: bytes, error: ValidationError) -> bool:
    """A crash leaves the start of a line, and a power cut may leave zeros."""
    return "EOF while parsing" in error.errors()[0]["msg"] or b"\0" in line


def _explain_header(entry: AnyEntry) -> str:
    if isinstance(entry, Header):
        return f"the log has format version {entry.version}, which needs a newer notebook-agent"
    return "the session header is missing"


def _explain(line: bytes, error: ValidationError) -> str:
    if line.startswith((b"<<<<<<<", b"=======", b">>>>>>>")):
        return "this is a git conflict marker; keep one side of the conflict"
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return "this is not one line of JSON in UTF-8"
    if first["type"] == "union_tag_invalid":
        return f"the entry type {json.loads(line)['type']!r} is unknown; a newer notebook-agent may know it"
    return f"this is not a session entry ({_fault(error)})"


def _fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'line'}: {first['msg']}"
