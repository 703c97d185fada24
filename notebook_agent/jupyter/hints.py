"""Tells the model where its code guessed wrong: a name, a column, or how a value is written."""

import ast
import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..runtime.redact import is_secret_name
from .variables import MAX_COLUMNS, SAMPLE_ROWS, glimpse, is_a, is_frame, some_values

MAX_HINTS = 3
WARNING = "Warning: "
REMEDIES = {
    "only use .dt accessor": "If the column is text, write pd.to_datetime(column).dt in place of column.dt.",
    "identically-labeled Series": (
        "If this compares rows with their group's mean, write .transform('mean') in place of .mean()."
    ),
    "Cannot perform 'rand_'": "Put each comparison in parentheses: t[(t['a'] == 1) & (t['b'] > 2)].",
    "argmax of an empty": "No row meets the conditions.",
    "argmin of an empty": "No row meets the conditions.",
}
_KEEPS_LABELS = {
    "idxmax",
    "idxmin",
    "abs",
    "between",
    "copy",
    "diff",
    "dropna",
    "isin",
    "notna",
    "notnull",
    "query",
    "sort_values",
    "contains",
    "startswith",
    "to_datetime",
}
_DATE = re.compile(r"\d{4}[-/]\d\d")


def about_error(error: BaseException, used: Mapping[str, Any], variables: Iterable[str]) -> list[str]:
    """The remedy for a common slip in pandas, or the nearest real name for a guessed variable or column."""
    if remedies := [remedy for symptom, remedy in REMEDIES.items() if symptom in str(error)]:
        return remedies
    if isinstance(error, NameError) and error.name:
        close = difflib.get_close_matches(error.name, variables)
        return [f"Did you mean {' or '.join(close)}?"] if close else []
    if isinstance(error, AttributeError) and is_frame(error.obj):
        guess = str(error.name)
    elif isinstance(error, KeyError) or type(error).__name__ == "ColumnNotFoundError":
        guess = str(error)[:100].rpartition(": ")[2].strip("'\"")
    else:
        return []
    columns = {
        str(label): label for value in used.values() if is_frame(value) for label in value.columns[:1000]
    }
    close = [columns[name] for name in difflib.get_close_matches(guess, columns, 3, 0.4)]
    # A column that does exist was not the fault. One whose label is a number may have been given as text.
    if not close or type(columns.get(guess)) is str:
        return []
    return [f"The nearest columns are {', '.join(map(repr, close))}."]


def about_row_label(tree: ast.Module, printed: str, inputs: Iterable[Any]) -> list[str]:
    """`idxmax` gives a row's label, and a model that sees only that will make up the row's name."""
    label = re.fullmatch(r"(?:np\.int64\()?(\d{1,18})\)?\s*", printed)
    if not (label and _shows_a_label(tree)):
        return []
    match [value for value in inputs if is_a(value, "pandas", "DataFrame", "Series")]:
        case [table] if is_frame(table) and table.index.nlevels == 1 and int(label[1]) not in table.columns:
            rows = table.iloc[table.index == int(label[1]), :MAX_COLUMNS]
            if len(rows) == 1:
                cells = [(name, column.tolist()[0]) for name, column in rows.items()]
                shown = (
                    f"{name!s:.60} {glimpse(value)}" for name, value in cells if not is_secret_name(str(name))
                )
                return [f"The row with that label has {', '.join(shown)}."]
    return []


def _shows_a_label(tree: ast.Module) -> bool:
    """Whether the code ends by showing an `idxmax` or `idxmin`, of rows that still have their labels."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    methods = {call.func.attr for call in calls if isinstance(call.func, ast.Attribute)}
    if not methods <= _KEEPS_LABELS or any(
        word.arg in ("axis", "ignore_index") for c in calls for word in c.keywords
    ):
        return False
    if any(isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) for node in ast.walk(tree)):
        return False
    shown: ast.expr | None = None
    for statement in reversed(tree.body):
        match statement:
            case ast.Expr(ast.Call(ast.Name("print"), [value]) | value) if shown is None:
                shown = value
            case ast.Assign([ast.Name(name)], value) if isinstance(shown, ast.Name) and shown.id == name:
                shown = value
    match shown:
        case ast.Call(ast.Attribute(_, "idxmax" | "idxmin"), []):
            return True
    return False


def about_comparisons(tree: ast.AST, used: Mapping[str, Any]) -> list[str]:
    """A comparison with text that a pandas column never holds raises nothing, and selects the wrong rows."""
    hints: dict[tuple[str, str], str] = {}
    parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    for name, column, operator, text in _comparisons(tree):
        frame = None if name in parameters or is_secret_name(column) else used.get(name)
        if (name, column) not in hints and len(hints) < MAX_HINTS and is_a(frame, "pandas", "DataFrame"):
            # A column can be missing, or hold anything at all.
            with contextlib.suppress(Exception):
                if fault := _fault(frame[column], operator, text):  # type: ignore[index]
                    hints[name, column] = f"{WARNING}{name}[{column!r}] {fault}"
    return list(hints.values())


def _fault(column: Any, operator: ast.cmpop, text: str) -> str:
    example = column.iloc[:SAMPLE_ROWS].dropna().iloc[0]
    if type(example) is not str:
        return ""
    if isinstance(operator, ast.Eq | ast.NotEq):
        if not text or (column == text).any():
            return ""
        return f"never equals {text!r}. It has {some_values(column, like=text)}."
    if _DATE.match(text) and not re.match(re.sub(r"\d", r"\\d", re.escape(text[:7])), example):
        return f"is text such as {glimpse(example)}, so it was not compared as dates. Use pd.to_datetime."
    return ""


def _comparisons(tree: ast.AST) -> Iterator[tuple[str, str, ast.cmpop, str]]:
    """Each variable, column, operator and text in code such as `df["sex"] == "male"`."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, [operator], [ast.Constant(str(text))]):
                pairs = [(operator, text)]
            case ast.Call(ast.Attribute(left, "isin"), [ast.List(items)]):
                pairs = [
                    (ast.Eq(), i.value) for i in items if isinstance(i, ast.Constant) and type(i.value) is str
                ]
            case _:
                continue
        match left:
            case ast.Subscript(ast.Name(name), ast.Constant(str(column))) | ast.Attribute(
                ast.Name(name), column
            ):
                yield from ((name, column, *pair) for pair in pairs[:MAX_COLUMNS])
