"""Describes variables: a summary that holds no values, and on request a bounded look at them."""

import ctypes
import difflib
import functools
import itertools
import reprlib
import sys
import threading
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..runtime.redact import is_secret_name, redact
from ..runtime.results import head_and_tail

MAX_COLUMNS = 40
MAX_LISTED_VALUES = 8
MAX_SECONDS = 2.0
SAMPLE_ROWS = 100_000
_SIZED = (list, tuple, set, frozenset, dict, deque, str, bytes)


def is_a(value: object, module: str, *names: str) -> bool:
    """isinstance, without importing the library and without asking the object."""
    library = sys.modules.get(module)
    return issubclass(type(value), tuple(getattr(library, name) for name in names if hasattr(library, name)))


def is_frame(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame")


def is_array(value: object) -> bool:
    return (
        is_a(value, "numpy", "ndarray")
        or is_a(value, "pandas", "Series", "Index")
        or is_a(value, "polars", "Series")
    )


def user_variables(shell: Any) -> dict[str, Any]:
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in shell.user_ns.copy().items()
        if type(name) is str and name[:1] != "_" and hidden.get(name, hidden) is not value
    }


def no_such_variable(name: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, names)
    return f"There is no variable {name!r}." + (f" Did you mean {' or '.join(close)}?" if close else "")


def _listed(items: Iterable[str], total: int) -> str:
    shown = list(itertools.islice(items, MAX_COLUMNS))
    return ", ".join(shown) + (f", and {total - len(shown):,} more" if total > len(shown) else "")


@functools.singledispatch
def summary(value: Any) -> str:
    """One line about a variable, without its values. Add a type with `@summary.register`."""
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if is_frame(value):
        rows, width = value.shape
        pairs = zip(value.columns[:MAX_COLUMNS], value.dtypes, strict=False)
        columns = _listed((f"{name!r:.60} {str(dtype)[:30]}" for name, dtype in pairs), width)
        return f"{library} DataFrame, {rows:,} rows; columns: {columns}"
    if is_array(value):
        return f"{library} {kind.__name__} of {value.dtype}, shape {value.shape}"
    if kind is types.ModuleType:
        return f"module {value.__name__}"
    if kind is types.FunctionType:
        code = value.__code__
        return f"function({', '.join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])})"
    for sized in _SIZED:
        if issubclass(kind, sized):
            return f"{kind.__name__} of length {sized.__len__(value):,}"
    return "class" if issubclass(kind, type) else kind.__name__


def summarise(value: object) -> str:
    """`summary`, safe against a registered function that is slow or fails."""
    describe = summary.dispatch(type(value))
    if describe is not summary.dispatch(object):
        return bounded(lambda: describe(value))[:2000]
    try:
        return describe(value)
    except Exception:
        return type(value).__name__


def bounded(text: Callable[[], object]) -> str:
    """Run an object's own code for at most MAX_SECONDS. A failure becomes a remark."""
    found: list[str] = []

    def work() -> None:
        try:
            found.append(str(text()))
        except Exception as error:
            found.append(f"(describing it failed with {type(error).__name__})")

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    worker.join(MAX_SECONDS)
    if worker.is_alive():
        # Otherwise an endless repr would use a core for the rest of the kernel's life.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(worker.ident or 0), ctypes.py_object(SystemExit)
        )
    return found[0] if found else f"(describing it took over {MAX_SECONDS:g} s)"


def detail(name: str, space: Mapping[str, object]) -> str:
    """The summary, and a sample of the values."""
    value = space[name]
    sample = (
        "(withheld: the name suggests a secret)"
        if _is_secret(name, value)
        else bounded(lambda: _sample(value))
    )
    return f"{name}: {summarise(value)}\n{head_and_tail(sample, 3000)}"


def _is_secret(name: str, value: object) -> bool:
    return is_secret_name(name) and type(value) in (str, bytes)


def glimpse(value: object) -> str:
    """Redacted before it is cut, since half a credential is not recognised."""
    return redact(repr(value)[:10_000])[:60]


def text_columns(table: Any) -> Iterator[tuple[Any, Any]]:
    """The labels and columns of a pandas table whose values can be listed: no secrets, lists or dicts."""
    for label, column in table.iloc[:, :MAX_COLUMNS].items():
        if column.dtype.kind in "OU" and not is_secret_name(str(label)):
            try:
                column.iloc[:SAMPLE_ROWS].unique()
            except (TypeError, NotImplementedError):
                continue
            yield label, column.iloc[: SAMPLE_ROWS + 1]


def some_values(column: Any, like: str = "") -> str:
    """A pandas column's distinct values: all if they are few, else a spread, or those most like a text."""
    values = list(column.iloc[:SAMPLE_ROWS].dropna().unique())
    least = "at least " * (len(column) > SAMPLE_ROWS)
    count = f"{least}{len(values):,} distinct values"
    if len(values) <= MAX_LISTED_VALUES:
        lead = ":"
    elif like:
        by_case = {str(value).casefold(): value for value in values[:5000]}
        lead, values = (
            ", such as:",
            [by_case[key] for key in difflib.get_close_matches(like.casefold(), by_case)],
        )
    else:
        lead, values = ", such as:", [values[0], values[len(values) // 2], values[-1]]
    return f"{count}{lead} {', '.join(map(glimpse, values))}" if values else count


def _redacted(column: Any) -> Any:
    if column.dtype.kind not in "OU":
        return column
    return column.astype(object).map(lambda cell: redact(cell[:10_000]) if type(cell) is str else cell)


def _sample(value: Any) -> str:
    if is_a(value, "pandas", "DataFrame"):
        part = value.iloc[:SAMPLE_ROWS, :MAX_COLUMNS]
        missing = ", ".join(f"{name} {n:,}" for name, n in part.isna().sum().items() if n) or "none"
        where = f" in the first {SAMPLE_ROWS:,} rows" if len(value) > SAMPLE_ROWS else ""
        part = part.loc[:, [not is_secret_name(str(name)) for name in part.columns]]
        lines = [
            part.head(3).apply(_redacted).to_string(max_colwidth=40),
            f"Missing values{where}: {missing}",
        ]
        lines += [f"{name!r:.60} has {some_values(column)}" for name, column in text_columns(value)]
        return "\n".join(lines)
    if is_frame(value) or (is_array(value) and hasattr(value, "head")):
        return repr(value.head())
    if is_array(value):
        return repr(value)
    short = reprlib.Repr()
    short.maxlist = short.maxtuple = short.maxset = short.maxdict = 20
    short.maxstring = short.maxother = 1000
    short.maxlevel = 3
    if type(value) in (dict, set, frozenset) and len(value) > 1000:
        # reprlib would sort all of it first.
        value = type(value)(itertools.islice(value.items() if type(value) is dict else value, 21))
    return short.repr(value)
