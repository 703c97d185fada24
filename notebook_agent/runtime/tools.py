"""A Tool is a typed function with a few declarations about what it does."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from ..errors import SettingError
from ..session.entries import ToolSpec

Arguments = Mapping[str, Any]
Verdict = Literal["allow", "ask", "deny"]


@dataclass(frozen=True, slots=True)
class Output:
    """What a tool returns when text is not enough.

    `displays` are (MIME type, bytes) pairs: PNG or JPEG pictures, and HTML tables.
    `changes` tell the person what is different now. `failed` marks the call as an error.
    """

    text: str
    displays: tuple[tuple[str, bytes], ...] = ()
    changes: tuple[str, ...] = ()
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Preview:
    """What a call will do, for the person. With a `warning`, approval is asked each time."""

    text: str
    language: str = "text"
    warning: str = ""


class Declarations(TypedDict, total=False):
    name: str
    read_only: bool
    repeatable: bool
    timeout: float
    in_kernel: bool
    replays: bool
    asks: Callable[[Arguments], bool]
    preview: Callable[[Arguments], Preview]
    resource: Callable[[Arguments], str]
    reconcile: Callable[..., Any]
    code: tuple[str, str]
    unattended: str


class _WithoutTitles(GenerateJsonSchema):
    """Titles only repeat the names, at a cost in tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Tool:
    """Made by `@tool`. It can still be called like the function that it wraps."""

    def __init__(self, function: Callable[..., Any], **declared: Unpack[Declarations]) -> None:
        for unknown in declared.keys() - Declarations.__annotations__.keys():
            raise SettingError(
                f"@tool has no option {unknown!r}. It has: {', '.join(Declarations.__annotations__)}."
            )
        functools.update_wrapper(self, function, updated=())
        self.function, self._declared = function, declared
        self.name: str = declared.get("name") or getattr(function, "__name__", "")
        self.read_only = declared.get("read_only", False)
        self.repeatable = declared.get("repeatable", self.read_only)
        self.timeout = declared.get("timeout")
        self.in_kernel = declared.get("in_kernel", False)
        self.replays = declared.get("replays", False)
        self.asks = declared.get("asks") or (lambda arguments: not self.read_only)
        self.preview = declared.get("preview")
        self.resource = declared.get("resource")
        self.reconcile = declared.get("reconcile")
        self.code = declared.get("code")
        self.unattended = declared.get("unattended", "")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise SettingError(
                f"{self.name!r} cannot name a tool. Give name= of ASCII letters, digits, _ and -."
            )
        try:
            self._model = _arguments_model(function)
            schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except (PydanticUserError, NameError, TypeError) as error:
            cause = str(error).partition(". ")[0]
            raise SettingError(
                f"A model cannot write the arguments of {self.name}: {cause}. "
                "Annotate them with types that JSON can hold, and pass a DataFrame by its name."
            ) from None
        del schema["title"], schema["additionalProperties"]
        self.spec = ToolSpec(self.name, inspect.getdoc(function) or "", schema)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker makes the schema anew, as pydantic's class for it cannot be imported."""
        return functools.partial(Tool, **self._declared), (self.function,)

    def __repr__(self) -> str:
        return f"<Tool {self.name}{', read-only' if self.read_only else ''}>"

    def parse(self, arguments: str) -> dict[str, Any]:
        """Keyword arguments from JSON text. Raises pydantic's ValidationError."""
        parsed = self._model.model_validate_json(arguments.strip() or "{}")
        return {name.removeprefix("arg_"): value for name, value in parsed}


def _arguments_model(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SettingError(
                f"A tool takes named arguments only. Replace `{parameter}` in {function.__name__}."
            )
        default = ... if parameter.default is parameter.empty else parameter.default
        # The prefix keeps names such as `json` and `_id` clear of pydantic's own.
        fields[f"arg_{name}"] = (hints.get(name, Any), Field(default, alias=name))
    return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)


@overload
def tool(function: Callable[..., Any], /, **declared: Unpack[Declarations]) -> Tool: ...
@overload
def tool(**declared: Unpack[Declarations]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **declared: Unpack[Declarations]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function, sync or async, into a Tool. Its annotations and docstring are its schema.

    read_only   it has no effects: it runs in parallel and unasked, and is safe to repeat
    repeatable  it may run again after a crash that hid its result
    reconcile   called with its arguments after such a crash: returns the result, or None to run it
    timeout     seconds, in place of the `tool_timeout` setting
    name        in place of the function's
    asks        arguments -> whether this call needs approval, in place of `not read_only`
    preview     arguments -> the Preview on the approval card
    code        (argument, language): the argument that is shown as highlighted code
    resource    arguments -> the absolute path that it reads or writes
    unattended  what a Turn ends with when nobody is there to approve it, in place of the usual advice
    in_kernel   it works on the kernel's variables, so a replay runs it to rebuild them
    replays     with `in_kernel`: a replay runs it even if they stand, as it heeds `turn.rebuilding` itself
    """
    return Tool(function, **declared) if function else lambda function: Tool(function, **declared)
