"""A child agent reads a long record, and its parent hears one line. The model is scripted."""

from notebook_agent import Agent, ScriptedModel, call, tool
from notebook_agent.plugins.delegate.plugin import delegate, delegation


@tool(read_only=True)
def server_log() -> str:
    """Get last night's log."""
    return "ok\n" * 500 + "error: disk full\n"


model = ScriptedModel(
    [
        call("delegate", task="Find the error in the server log.", tools=["server_log"]),
        call("server_log"),  # These two replies are the child's.
        "The disk was full.",
        "The job failed because the disk was full.",
        "1",
    ]
)

with Agent(model, [server_log]) as agent:
    agent.use(delegation(share=0.5))
    turn = agent.run("Why did last night's job fail?")
    print(turn.answer)
    print(f"Tokens in the parent's context: {agent.session.context.tokens}. Paid for: {turn.usage.total}.")

    errors = delegate(agent, "How many errors are in the log?", result_type=int)
    print(f"Asked from Python: {errors.result}")
