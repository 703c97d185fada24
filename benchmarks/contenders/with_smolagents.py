"""smolagents' ToolCallingAgent, with its console output off."""

import sys

from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

from .task import MAX_STEPS, PROMPT, fetch, peek

agent = ToolCallingAgent(
    [tool(fetch), tool(peek)],
    OpenAIModel("bench", api_base=sys.argv[1], api_key="unused"),
    max_steps=MAX_STEPS,
    stream_outputs=True,
    verbosity_level=LogLevel.OFF,
)
print(agent.run(PROMPT))
