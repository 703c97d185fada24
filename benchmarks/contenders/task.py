"""What every contender is given."""

import time

PROMPT = "Fetch the records."
ANSWER = "All of the records are fetched."
MAX_STEPS = 10_000
FIRST_READ_SECONDS = 0.3
OTHER_READ_SECONDS = 0.01
_ROWS = "2024-03-17,north,widget,42,1039.50,shipped on time\n" * 1000


def record(i: int, size: int = 1000) -> str:
    return f"record {i}:\n{_ROWS}"[:size]


def fetch(i: int, size: int = 1000) -> str:
    """Fetch a record.

    Args:
        i: The record's number.
        size: How many bytes to fetch.
    """
    return record(i, size)


def peek(i: int) -> str:
    """Read a record, slowly.

    Args:
        i: The record's number.
    """
    time.sleep(OTHER_READ_SECONDS if i else FIRST_READ_SECONDS)
    return record(i)
