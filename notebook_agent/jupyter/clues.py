"""Finds a question's words among a table's values, and gives the condition that selects their rows."""

import calendar
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .variables import MAX_COLUMNS, SAMPLE_ROWS, is_a, text_columns

MAX_CLUES = 4
MAX_CATEGORIES = 20
MAX_VALUES = 5000
NUMBER = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[-+]?\d+)?")
MONTHS = list(calendar.month_name)
_NAME = re.compile(r"(?<=[a-z] )(?<!using )(?<!with )[A-Z][a-z]+")
_WORD = re.compile(r"[^\W\d_][^\W_]*")


@dataclass(frozen=True)
class Clue:
    """`text` is the start of the person's own `phrase`, in the table's case, so it tells of no other data."""

    phrase: str
    text: str
    condition: str


def clues(question: str, tables: Mapping[str, Any]) -> list[Clue]:
    """For each phrase, the best match. One inside a longer match is left out, as "Good" in "Very Good"."""
    phrases = [phrase for phrase in _phrases(question) if phrase not in tables]
    columns = list(_text_columns(tables))
    found: list[Clue] = []
    for phrase in phrases:
        if not any(f" {phrase} ".casefold() in f" {clue.phrase} ".casefold() for clue in found):
            matches = (match(phrase, *column) for match in (_whole, _stem, _start) for column in columns)
            found += filter(None, [next(filter(None, matches), None)])
    return sorted(found, key=lambda clue: question.index(clue.phrase))[:MAX_CLUES]


def unused(question: str, tables: Mapping[str, Any], code: str) -> list[str]:
    """The question's numbers, values and names that the code has no trace of."""
    found = clues(question, tables)
    known = " ".join(
        [code, *(str(label) for table in tables.values() for label in table.columns[:MAX_COLUMNS])]
    )
    written = [
        *NUMBER.findall(re.sub(r"(?<=\d)_", "", known)),
        *re.findall(r"\d+", code),
        *re.findall(r"\.\d+", code),
    ]
    numbers = {float(text.replace(",", "")) for text in written}
    terms = [
        text
        for text in NUMBER.findall(re.sub(r"\b[^\W\d]\w*", "", question))
        if not numbers & {(number := float(text.replace(",", ""))), round(number / 100, 12), number - 1}
    ]
    terms += [clue.text for clue in found if clue.text.split()[0].lower() not in code.lower()]
    selects = found or re.search(r"""[=!]= *\\?['"]|\.(str|isin|query|eq)\b""", code)
    for name in _NAME.findall(question):
        if name in MONTHS:
            used = MONTHS.index(name) in numbers or name[:3].lower() in code.lower()
        else:
            # The table may spell a name in any way, so any selection by text could stand for it.
            used = bool(selects) or name.lower() in known.lower()
        terms += [] if used else [name]
    return list(dict.fromkeys(terms))[:MAX_CLUES]


def _phrases(question: str) -> list[str]:
    """Runs of up to three words, the longest first."""
    words = list(_WORD.finditer(question))[:100]
    spans = ((first, last) for n in (2, 1, 0) for first, last in zip(words, words[n:], strict=False))
    return [question[first.start() : last.end()] for first, last in spans]


def _text_columns(tables: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each column as code, with its values by their lower case."""
    for name, table in tables.items():
        if is_a(table, "pandas", "DataFrame"):
            for label, column in text_columns(table):
                values = column.iloc[:SAMPLE_ROWS].unique()[:MAX_VALUES]
                yield f"{name}[{label!r}]", {value.lower(): value for value in values if type(value) is str}


def _whole(phrase: str, column: str, values: dict[str, str]) -> Clue | None:
    value = values.get(phrase.lower()) or values.get(phrase.lower().removesuffix("s"))
    if not value or value in ("a", "A", "I"):
        return None
    # Among many values, or as a short code, an everyday word would often match by chance.
    if len(value) < 3:
        meant = phrase == value and not value.islower()
    else:
        meant = len(values) <= MAX_CATEGORIES or not phrase.islower()
    return Clue(phrase, value, f"{column} == {value!r}") if meant else None


def _stem(phrase: str, column: str, values: dict[str, str]) -> Clue | None:
    """As "Japanese" for 'Japan'."""
    if len(values) <= MAX_CATEGORIES and phrase.isalpha():
        for length in range(len(phrase) - 1, max(2, (len(phrase) - 1) // 2), -1):
            value, ending = values.get(phrase[:length].lower(), ""), phrase[length:]
            if value.istitle():
                meant = ending in ("n", "an", "ian", "ese", "ish", "i", "s", "ans")
            else:
                meant = len(value) > 3 or (len(value) == 3 and ending == f"{value[-1]}y")
            if meant:
                return Clue(phrase, value, f"{column} == {value!r}")
    return None


def _start(phrase: str, column: str, values: dict[str, str]) -> Clue | None:
    """As "Fords" for 'ford pinto'."""
    if phrase[0].isupper() and len(phrase) > 3:
        starts = (f"{phrase.lower()} ", f"{phrase.lower().removesuffix('s')} ")
        for lower, value in values.items():
            if lower.startswith(starts):
                text = value[: len(next(filter(lower.startswith, starts))) - 1]
                return Clue(phrase, text, f"{column}.str.startswith({text!r})")
    return None
