"""Whether an answer in prose gives the right value. Code, or a dump of values, is no answer."""

import re
from collections.abc import Iterable
from decimal import Decimal

MAX_NUMBERS = 4
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
_CODE = re.compile(r"```python.*?```", re.DOTALL)


def _numbers(text: str) -> set[Decimal]:
    return {Decimal(found.replace(",", "")) for found in _NUMBER.findall(text.replace("−", "-"))}


def _rounds_to(expected: float, given: Decimal) -> bool:
    """Right to its last digit, rounded or cut, and within 1%."""
    last_digit = max(10.0 ** int(given.as_tuple().exponent), 1e-6)
    return abs(float(given) - expected) < min(last_digit, 0.01 * abs(expected))


def gives_number(answer: str, expected: float, question: str) -> bool:
    given = _numbers(_CODE.sub("", answer)) - _numbers(question)
    return len(given) <= MAX_NUMBERS and any(_rounds_to(expected, number) for number in given)


def gives_name(answer: str, expected: str, rivals: Iterable[str]) -> bool:
    prose = _CODE.sub("", answer)
    named = {name for name in rivals if re.search(rf"\b{re.escape(name)}\b", prose, re.IGNORECASE)}
    return expected in named and all(name.lower() in expected.lower() for name in named)
