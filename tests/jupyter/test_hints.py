import ast

import pandas as pd
import pytest

from notebook_agent.jupyter import hints
from notebook_agent.jupyter.variables import detail
from notebook_agent.runtime.redact import redact

FRAME = pd.DataFrame(
    {
        "sex": ["MALE", "FEMALE", None] * 4,
        "town": [f"Town {letter}" for letter in "ABCDEFGHIJK"] + ["Oslo"],
        "day": ["Jan 1 2000"] * 12,
        "iso": ["2000-01-01"] * 12,
        "when": pd.to_datetime(["2000-01-01"] * 12),
        "tags": [["a"]] * 12,
        "password": ["hunter2"] * 12,
        2014: range(12),
    }
)


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("df[df['sex'] == 'female']", "never equals 'female'. It has 2 distinct values: 'MALE', 'FEMALE'."),
        ("df.sex != 'm'", "df['sex'] never equals 'm'"),
        ("df.sex.isin(['MALE', 'F'])", "never equals 'F'"),
        ("df.town == 'OSLO'", "12 distinct values, such as: 'Oslo'."),
        ("df.town != 'n/a'", "It has 12 distinct values."),
        ("df.day >= '2000-01-01'", "is text such as 'Jan 1 2000', so it was not compared as dates"),
    ],
)
def test_a_comparison_that_cannot_be_meant_is_pointed_out(code, says):
    [hint] = hints.about_comparisons(ast.parse(code), {"df": FRAME})
    assert says in hint


@pytest.mark.parametrize(
    "code",
    [
        "df.sex == 'MALE'",
        "df.iso >= '1999-06'",
        "df.when == '1999-01-01'",
        "df.town > 'Bergen'",
        "df.tags == 'a'",
        "df.missing == 'a'",
        "other.sex == 'a'",
        "df.password == 'a'",
        "df.sex == ''",
        "(lambda df: df.sex == 'a')(other)",
    ],
)
def test_other_comparisons_pass_in_silence(code):
    assert hints.about_comparisons(ast.parse(code), {"df": FRAME, "other": 1}) == []


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("df['Town']", "The nearest columns are 'town'"),
        ("df.towns", "The nearest columns are 'town'"),
        ("df['2014']", "The nearest columns are 2014"),
        ("df2", "Did you mean df?"),
    ],
)
def test_an_error_names_what_exists(code, says):
    with pytest.raises((KeyError, AttributeError, NameError)) as caught:
        eval(code, {"df": FRAME})
    assert says in hints.about_error(caught.value, {"df": FRAME}, ["df"])[0]


@pytest.mark.parametrize("code", ["df.loc['town']", "df.day.groupby(df.sex)['town']"])
def test_a_column_that_exists_draws_no_hint(code):
    with pytest.raises(KeyError) as caught:
        eval(code, {"df": FRAME})
    assert hints.about_error(caught.value, {"df": FRAME}, ["df"]) == []


def test_a_look_at_a_table_shows_how_its_text_is_written():
    lines = detail("df", {"df": FRAME}).splitlines()
    assert "hunter2" not in str(lines)
    assert "'sex' has 2 distinct values: 'MALE', 'FEMALE'" in lines
    assert "'town' has 12 distinct values, such as: 'Town A', 'Town G', 'Oslo'" in lines


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("df.day.dt.year", "pd.to_datetime(column).dt"),
        ("df[2014] > df.groupby('sex')[2014].mean()", ".transform('mean')"),
        ("df[df[2014] > 99][2014].idxmax()", "No row meets"),
        ("df.sex == 'MALE' & df[2014] / 2 > 1", "parentheses"),
    ],
)
def test_a_common_slip_gets_its_remedy(code, says):
    with pytest.raises((AttributeError, ValueError, TypeError)) as caught:
        eval(code, {"df": FRAME})
    assert says in hints.about_error(caught.value, {"df": FRAME}, ["df"])[0]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("df[2014].idxmax()", True),
        ("top = df.dropna()[2014].idxmax()\nprint(top)", True),
        ("top = df[2014].idxmax()\nprint(df[2014][top])", False),
        ("df.groupby(2014).size().idxmax()", False),
        ("df.sort_values(2014, ignore_index=True)[2014].idxmax()", False),
        ("df[2014].max()", False),
        ("d = df.copy(); d.index = d.town; d[2014].idxmax()", False),
    ],
)
def test_a_bare_row_label_comes_with_its_row(code, shown):
    said = "".join(hints.about_row_label(ast.parse(code), "11\n", [FRAME, 3]))
    assert ("town 'Oslo'" in said) == shown and "hunter2" not in said


@pytest.mark.parametrize("length", [14, 32])
def test_a_credential_is_not_cut_out_of_recognition(length):
    frame = pd.DataFrame({"url": [f"postgresql://{'u' * length}:Tr0ub4dor3xyz9@db/x"], "x": 1})
    [row] = hints.about_row_label(ast.parse("df.x.idxmax()"), "0", [frame])
    assert "postgresql" in row and "Tr0ub" not in redact(row + detail("df", {"df": frame}))
