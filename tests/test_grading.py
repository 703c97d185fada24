"""How the comparison of task success reads an answer."""

import pytest

from benchmarks.success.grading import gives_name, gives_number
from benchmarks.success.tasks import REPORT, TUNE


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        ("In 2014 it was 1,232.8 mm.", 1232.8, True),
        ("About 79.84.", 79.8354, True),
        ("1232.8000000000002", 1232.8, True),
        ("It is −0.80.", -0.7985, True),
        ("It is 0.80.", -0.7985, False),
        ("9.295297e+06", 9295297, True),
        ("```\n2401.0\n```", 2401, True),
        ("About 3.", 3.124, False),
        ("160 of them.", 159, False),
        ("In 2014, none.", 2014, False),
        ("```python\nprint(8)\n```", 8, False),
        ("4, 5, 6, 7 or 8", 8, False),
    ],
)
def test_numbers(answer, expected, right):
    assert gives_number(answer, expected, "what was it in 2014?") is right


def test_names():
    rivals = ["Elephant", "Asian elephant", "Cow"]
    assert gives_name("The asian elephant.", "Asian elephant", rivals)
    assert not gives_name("The Asian elephant.", "Elephant", rivals)
    assert not gives_name("Cow, Elephant", "Cow", rivals)


def test_the_halves_share_no_table():
    tune, report = ({table for task in half for table in task.tables} for half in (TUNE, REPORT))
    assert len(TUNE) == len(REPORT) == 20 and not tune & report
