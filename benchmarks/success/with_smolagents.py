"""smolagents' CodeAgent. It gets the tables as `additional_args`, which shows the model their first rows."""

import sys

from smolagents import CodeAgent, LogLevel, OpenAIModel

from . import limits

url, setup, prompt = sys.argv[1:]
exec(setup, {}, space := {})
agent = CodeAgent(
    [],
    OpenAIModel("local", api_base=url, api_key="unused"),
    additional_authorized_imports=["pandas", "pandas.*", "numpy", "numpy.*"],
    max_steps=limits.REQUESTS - 1,  # After its last step it asks once more, for an answer.
    verbosity_level=LogLevel.OFF,
)
agent.python_executor.send_variables({"pd": space.pop("pd")})
print(agent.run(prompt, additional_args=space))
