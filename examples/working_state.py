"""A guess becomes an observation only with evidence. The model is scripted, so no key is needed."""

from notebook_agent import Agent, ScriptedModel, call, tool
from notebook_agent.plugins.state import state_of, working_state


@tool(read_only=True)
def missing(column: str) -> str:
    """Count a column's missing values."""
    return f"{column}: 2 of 344 are missing"


model = ScriptedModel(
    [
        call("note", kind="hypothesis", text="Missing values make the mean NaN."),
        call("note", kind="observation", text="Many masses are missing.", quote="40 are missing"),
        call("missing", column="mass"),
        call("note", kind="observation", text="Two masses are missing.", quote="2 of 344 are missing"),
        "Two masses are missing, which would make the mean NaN.",
    ]
)

with Agent(model, [missing]) as agent:
    agent.use(working_state)
    agent.inject("Never drop rows.", pinned=True)
    turn = agent.run("Why is the mean mass NaN?")
    print(turn.steps[1].calls[0].result.text, end="\n\n")
    print(state_of(agent))
