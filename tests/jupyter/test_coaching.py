"""The advice that a small model gets. The model here is scripted."""

import pandas as pd
import pytest

from notebook_agent import Agent, Output, ScriptedModel, call, tool
from notebook_agent.jupyter import coaching
from notebook_agent.jupyter.python import NO_OUTPUT
from notebook_agent.jupyter.recipes import TWO_TABLES

SPACE = {"cars": pd.DataFrame(), "prices": pd.DataFrame(), "n": 3}
LOOK = call("inspect", name="cars")


@tool
def python(code: str) -> Output:
    """Run Python."""
    try:
        return Output(str(eval(code)))
    except ZeroDivisionError as error:
        return Output(f"line 1: {code}\n{error!r}", failed=True)


@tool(name="inspect", read_only=True)
def look(name: str) -> str:
    """Show a variable."""
    return "rows"


def heard(prompt, *replies, coached=True, tools=()):
    """The last message of each request."""
    script, last = list(replies), []
    model = ScriptedModel(lambda request: last.append(request.messages[-1].text) or script.pop(0))
    model.coached = coached
    with Agent(model, [python, look, *tools], approval="allow") as agent:
        agent.use(coaching.coaching(SPACE))
        assert agent.run(prompt).answer == replies[-1]
    return last


def test_it_looks_plans_mends_and_answers():
    prompt, codes = "Mean of {cars} by prices?", ["1 / 0", "float('nan')", "'Warning: no'", "1.2345e1"]
    assert heard(prompt, LOOK, LOOK, *(call("python", code=code) for code in codes), "12.35") == [
        coaching.LOOK,
        coaching.LOOK,
        coaching.PLAN.format(prompt, f"Tip: {TWO_TABLES}\n"),
        coaching.RETRY + coaching.PLAN.format(prompt, f"Tip: {TWO_TABLES}\n"),
        coaching.MEND,
        coaching.HEED,
        coaching.ANSWER.format(prompt),
    ]


@pytest.mark.parametrize(
    ("prompt", "code", "doubt"),
    [
        ("Mean of $`cars` in 2008?", "1.5", "does not use 2008"),
        ("Which of $`cars` is best?", "1.5", "only a number"),
        ("Mean of $`cars`?", repr(NO_OUTPUT), "Nothing was printed"),
    ],
)
def test_code_that_ran_is_doubted_once(prompt, code, doubt):
    _, first, second = heard(prompt, *[call("python", code=code)] * 2, "So.")
    assert doubt in first and second == coaching.ANSWER.format(prompt)


def test_a_call_that_failed_outside_its_code_is_not_started_again():
    assert heard("See $`cars`.", call("python", code="absent"), "So.")[1].startswith("NameError")


def test_an_attached_table_needs_no_look():
    assert heard("See $`cars`.", "Fine.") == [coaching.PLAN.format("See $`cars`.", "")]


def test_other_models_and_other_prompts_are_left_alone():
    assert heard("Mean of cars?", "It is 12.", coached=False) == ["Mean of cars?"]
    assert heard("Mean of cars?", "It is 12.", tools=[tool(lambda: 1, name="plan")]) == ["Mean of cars?"]
    assert heard("What is n?", "It is 12.") == ["What is n?"]


def test_a_number_from_nowhere_goes_back_once():
    assert heard("Mean of cars?", "It is 12.", "It is 13.")[1].startswith("No output shows 12.")


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("In 2008 it was 1,204.57, or 31.9%.", ""),
        ("1. It was 1204.", ""),
        ("It is 9,295,297.", ""),
        ("In 2008 it was 113.85.", "113.85"),
    ],
)
def test_roundings_and_percentages_are_not_invented(answer, number):
    assert coaching.invented(answer, ["in 2008?", "1204.567\n0.31884 9.295297e+06"]) == number
