"""A server's tool as a Tool: its name, its schema, and its result as an Output."""

import base64
import hashlib
import itertools
import json
import re
from typing import Any

import jsonschema
from mcp import types
from pydantic import TypeAdapter, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError
from referencing import Registry
from referencing.exceptions import Unresolvable

from ...errors import AgentError
from ...runtime.execution import current_call
from ...runtime.redact import redact
from ...runtime.tools import Output, Tool
from ...session.entries import ToolSpec
from .connection import Connection
from .servers import SOURCE

MAX_DESCRIPTION = 4000
_OBJECT = TypeAdapter(dict[str, Any])


class RemoteTool(Tool):
    """It always counts as having effects: a server's `readOnlyHint` is only the server's own word."""

    def __init__(self, connection: Connection, described: types.Tool) -> None:
        server = connection.server
        # Tool derives a schema from a function's signature; this one comes ready-made.
        super().__init__(lambda: None, name=tool_name(server.name, described.name))
        self.function = self._call
        self.timeout = server.entry.timeout
        self._connection, self._remote_name = connection, described.name
        schema = {"type": "object", "properties": {}, **described.input_schema}
        try:
            dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
            dialect.check_schema(schema)
        except (jsonschema.SchemaError, TypeError, AttributeError) as error:
            cause = f"its schema is not valid ({getattr(error, 'message', error)!s:.200})"
            raise AgentError(f"{self.name} is left out, as {cause}. Update the server.") from None
        # With an empty registry, a $ref in the schema cannot make this process fetch a URL.
        self._validator = dialect(schema, registry=Registry())
        description = redact(server.hide(described.description or ""))[:MAX_DESCRIPTION]
        self.spec = ToolSpec(self.name, description, schema)

    def parse(self, arguments: str) -> dict[str, Any]:
        values = _OBJECT.validate_json(arguments.strip() or "{}")
        try:
            faults = list(itertools.islice(self._validator.iter_errors(values), 5))
        except (Unresolvable, RecursionError, re.error):
            # The schema cannot be applied here, so the server judges.
            return values
        if faults:
            raise ValidationError.from_exception_data(self.name, [_detail(fault) for fault in faults])
        return values

    async def _call(self, /, **arguments: Any) -> Output:
        call, hide = current_call(), self._connection.server.hide
        result = await self._connection.call(
            self._remote_name, arguments, lambda text: call.turn.notice(SOURCE, text), call.progress
        )
        parts = [_part(block) for block in result.content]
        if result.structured_content is not None and not any(b.type == "text" for b in result.content):
            parts.append(Output(json.dumps(result.structured_content, ensure_ascii=False)))
        displays = tuple(display for part in parts for display in part.displays)
        return Output(hide("\n".join(part.text for part in parts)), displays, failed=result.is_error)


def tool_name(server: str, tool: str) -> str:
    """Where characters have to be changed or cut, a hash keeps two names apart."""
    whole = f"mcp__{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if name == whole and len(name) <= 64:
        return name
    return f"{name[:57]}_{hashlib.sha256(whole.encode(errors='replace')).hexdigest()[:6]}"


def _detail(fault: jsonschema.ValidationError) -> InitErrorDetails:
    error = PydanticCustomError("schema", "{message}", {"message": fault.message[-300:]})
    return InitErrorDetails(type=error, loc=tuple(fault.absolute_path), input=fault.instance)


def _part(block: types.ContentBlock) -> Output:
    match block:
        case types.TextContent():
            return Output(block.text)
        case types.ImageContent() | types.AudioContent():
            return _binary(block.mime_type, block.data)
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return Output(f"[{resource.uri}]\n{resource.text}")
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _binary(resource.mime_type or "binary data", resource.blob)
        case types.ResourceLink():
            return Output(f"[A link to {block.name}: {block.uri}]")
        case _:
            return Output(f"[Content of type {block.type}, which cannot be shown]")


def _binary(mime: str, encoded: str) -> Output:
    if mime not in ("image/png", "image/jpeg"):
        return Output(f"[{mime}, which cannot be shown]")
    try:
        return Output("[A picture]", ((mime, base64.b64decode(encoded)),))
    except ValueError:
        return Output("[A picture that is damaged]")
