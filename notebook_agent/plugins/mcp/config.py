"""The `mcpServers` format, with its `${VAR}` references filled in."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, model_validator

from ...errors import AgentError, SettingError
from ...runtime.redact import MARK, is_secret_name
from ..documents import first_bytes
from ..paths import StrPath, real

MAX_BYTES = 1_000_000
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SHAPE = 'Write {"mcpServers": {"NAME": {"command": "...", "args": [...]}}}, or give a "url".'


class Entry(BaseModel):
    """One server's settings. Keys that only other clients know are ignored."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    type: Literal["stdio", "http", "streamable-http", "streamableHttp"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    timeout: PositiveFloat | None = None
    startup_timeout: PositiveFloat = 30
    disabled: bool = False

    @model_validator(mode="after")
    def _names_one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('it needs either "command" or "url"')
        return self


@dataclass(frozen=True, slots=True)
class Server:
    """`written` is the entry as the config has it, and `entry` has its variables and folder filled in."""

    name: str
    written: Entry
    entry: Entry

    @property
    def variables(self) -> list[str]:
        """The environment variables that it is given."""
        return sorted({name for name, _ in _VARIABLE.findall(self.written.model_dump_json())})

    def hide(self, text: str) -> str:
        """Take out the credentials that it was given, which need not be in the environment."""
        for name, value in (*self.entry.env.items(), *self.entry.headers.items()):
            if is_secret_name(name.replace("-", "_")) or name.lower().endswith(("authorization", "cookie")):
                for word in value.split():
                    text = text.replace(word, MARK) if len(word) >= 8 else text
        return text


def require_sdk() -> None:
    if find_spec("mcp") is None:
        raise SettingError(
            'MCP servers need the mcp package. Run pip install ".[mcp]" in a checkout of notebook-agent.'
        )


def read_servers(config: Mapping[str, Any] | StrPath) -> tuple[list[Server], list[str]]:
    """The usable servers, and the faults of the others. A file's relative paths are taken from its folder."""
    if isinstance(config, Mapping):
        folder, document = Path.cwd(), config
    else:
        path = Path(config).expanduser()
        folder, document = real(path.parent), _load(path)
    entries = document.get("mcpServers", document) if isinstance(document, Mapping) else None
    if not isinstance(entries, Mapping):
        raise SettingError(f"The MCP config names no servers. {_SHAPE}")
    servers, faults = [], []
    for name, fields in entries.items():
        try:
            # Through JSON, so that paths may be given as Path objects.
            written = Entry.model_validate(json.loads(json.dumps(fields, default=_plain)))
            if not written.disabled:
                servers.append(Server(str(name), written, _filled(written, folder)))
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
            faults.append(f"The MCP server {name} cannot be used: {cause}. {_SHAPE}")
        except SettingError as error:
            faults.append(f"The MCP server {name} cannot be used: {error}")
    return servers, faults


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def _load(path: Path) -> Any:
    try:
        return json.loads(first_bytes(path, path.name, MAX_BYTES))
    except AgentError as error:
        raise SettingError(str(error)) from None
    except (OSError, ValueError, RecursionError) as error:
        raise SettingError(f"{path.name} cannot be read as JSON ({error}). {_SHAPE}") from None


def _filled(written: Entry, folder: Path) -> Entry:
    url = _expand(written.url)
    if written.url and not url.lower().startswith(("http://", "https://")):
        raise SettingError("its url is not a web address. Start it with http:// or https://.")
    filled = {
        "command": _expand(written.command),
        "args": [_expand(argument) for argument in written.args],
        "env": {name: _expand(value) for name, value in written.env.items()},
        "cwd": str(folder / os.path.expanduser(_expand(written.cwd))),  # noqa: PTH111 (never raises)
        "url": url,
        "headers": {name: _expand(value).strip() for name, value in written.headers.items()},
    }
    return written.model_copy(update=filled)


def _expand(text: str) -> str:
    def value(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if default is None and name not in os.environ:
            raise SettingError(f"it needs the environment variable {name}. Set it, or write ${{{name}:-}}.")
        return os.environ.get(name) or default or ""

    return _VARIABLE.sub(value, text)
