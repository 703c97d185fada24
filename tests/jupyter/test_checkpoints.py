import pandas as pd
import pytest

from notebook_agent.jupyter.checkpoints import content


@pytest.mark.parametrize("dtype", [object, "str", "string"])
@pytest.mark.parametrize("row", [0, 1, 4999])
def test_one_changed_cell_of_text_is_noticed(dtype, row):
    frame = pd.DataFrame({"name": ["a", None, *map(str, range(4998))]}, dtype=dtype)
    before, old = content(frame), frame.name[row]
    frame.loc[row, "name"] = "b"
    assert content(frame) != before
    frame.loc[row, "name"] = old
    assert content(frame) == before and not before.caveat


def test_a_change_inside_a_cell_is_noticed():
    frame = pd.DataFrame({"tags": ["a", ["b"]]})
    before = content(frame)
    frame.tags[1].append("c")
    assert content(frame) != before


def test_long_text_counts_against_the_memory_for_undo():
    assert content(pd.Series([f"{n:01000}" for n in range(5000)])).size > 4_000_000
    assert content(pd.Series(["x" * 600_000, *["y"] * 500_000])).size < 6_000_000
