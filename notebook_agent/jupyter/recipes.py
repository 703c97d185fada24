"""Pandas idioms for common kinds of question. A small model follows one that it would not think of."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .clues import MONTHS
from .variables import MAX_COLUMNS, SAMPLE_ROWS, is_a

MAX_RECIPES = 4
RECIPES = {
    r"missing|unknown|null|nan|blank|lacks?|(no|not|without) .*(recorded|known|given|listed|value|data)": (
        "Missing values are NaN: t['x'].isna()"
    ),
    r"second|third|fourth|fifth": "The label in place n: s.sort_values(ascending=False).index[n - 1]",
    r"percent(age)? of": (
        "For a percentage, select the rows that it is of, and then 100 * (rows['x'] == y).mean(). "
        "A percentage of an amount is 100 * part['x'].sum() / rows['x'].sum()"
    ),
    r"(share|fraction|proportion) of": (
        "A share is (rows['x'] > y).mean(), or for each group (t['x'] > y).groupby(t['g']).mean()"
    ),
    r"(its|their) own": "The mean of each row's own group: t.groupby('g')['x'].transform('mean')",
    r"next|previous": "The change from each row to the next: rows['x'].diff()",
    r"first|last|earliest|latest": "First and last value: rows['x'].iloc[0] and rows['x'].iloc[-1]",
    r"(from|between) \d{4} (to|and) \d{4}": (
        "To compare two years: p = t.pivot_table('x', 'g', 'year'), and then p[later] - p[earlier]"
    ),
    r"runs? of|streak|consecutive|in a row": "Run lengths of a condition c: c.groupby((~c).cumsum()).sum()",
}
TWO_TABLES = "Rows that match another table: t[t['key'].isin(u['key'])]"
WHICH = re.compile(
    r"(?:^|[:.?] |, (?!which (?:I|we|is|was|has|holds|contains) ))"
    r"(?:(?:at|in|on|for|of|from) )?(?:which|who)\b ?(\w*)",
    re.IGNORECASE | re.MULTILINE,
)
"""A question that asks for a name, and the kind of thing to be named."""
_MONTH, _YEAR = "|".join(MONTHS[1:]), r"(?:1[89]|20)\d\d"
_WITHIN = re.compile(rf"\b[Ii]n (?:({_MONTH})\b ?)?({_YEAR}\b)?")
_COMPLICATIONS = rf"{_YEAR}s?|(?-i:{_MONTH})|not|except|excluding|other|than|before|after|since|previous|next"
_DATE_PARTS = {
    "year": (rf"{_YEAR}s?|years?|yearly|annual", "year"),
    "month": (f"(?-i:{_MONTH})", "month"),
    "period": (r"(a|by|each|every|per|single|which) month|monthly", "to_period('M')"),
}
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|[A-Z][a-z]{2} \d\d?,? \d{4}")


def recipes(question: str, tables: Mapping[str, Any]) -> list[str]:
    frames = {name: table for name, table in tables.items() if is_a(table, "pandas", "DataFrame")}
    found = [_naming(asks[1], question, frames)] if (asks := WHICH.search(question)) else []
    found += [recipe for kind, recipe in RECIPES.items() if _says(question, kind)]
    found += [TWO_TABLES] * (len(frames) > 1)
    dates = [_dating(question, name, label, frames[name]) for name, label in _date_columns(frames)]
    return [*filter(None, dates), *found][:MAX_RECIPES] if frames else []


def _naming(kind: str, question: str, frames: Mapping[str, Any]) -> str:
    for frame in frames.values():
        for label, column in frame.iloc[:SAMPLE_ROWS, :MAX_COLUMNS].items():
            if str(label).lower() == kind.lower() and column.map(repr).duplicated().any():
                return (
                    f"Compute one value for each {kind} with groupby({label!r}), "
                    "and size, sum, mean or max. Then name it with idxmax or idxmin"
                )
    if _says(
        question, "which year|which month|total|mean|average|median|share|percentage|proportion|combined"
    ):
        return "To name a group, use groupby and then idxmax or idxmin"
    return "To name a row, compute a Series s of the values to compare, and then t.loc[s.idxmax(), 'name']"


def _says(question: str, pattern: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", question, re.IGNORECASE))


def _dating(question: str, name: str, label: Any, frame: Any) -> str:
    """As a block, since the model passes over this tip in prose and takes `.dt` of text."""
    own = {str(other).lower() for other in frame.columns[:MAX_COLUMNS] if str(other) != str(label)}
    lines = [
        f"{part} = pd.to_datetime({name}[{label!r}]).dt.{code}"
        for part, (kind, code) in _DATE_PARTS.items()
        if _says(question, kind) and part not in own
    ]
    match [found for found in _WITHIN.findall(question) if any(found)]:
        case [(month, year)] if not _says(_WITHIN.sub("", question), _COMPLICATIONS):
            wanted = {
                part: value for part, value in [("month", MONTHS.index(month)), ("year", year)] if value
            }
            if not wanted.keys() & own:
                terms = (f"({part} == {value})" for part, value in wanted.items())
                lines.append(f"rows = {name}[{' & '.join(terms)}]")
    return "\n".join(["For dates, start the code like this:", "```python", *lines, "```"]) if lines else ""


def _date_columns(frames: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The first of each table."""
    for name, frame in frames.items():
        for label, column in frame.iloc[:100, :MAX_COLUMNS].items():
            first = next(iter(column.dropna()), None)
            if is_a(first, "datetime", "date") or (type(first) is str and _DATE.match(first)):
                yield name, label
                break
