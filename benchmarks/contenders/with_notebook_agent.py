"""notebook-agent, with its log on disk. `fetch` counts as an effect, so each call's intent is fsynced."""

import sys

from notebook_agent import Agent, tool

from .task import MAX_STEPS, PROMPT, fetch, peek

with Agent(
    f"bench@{sys.argv[1]}",
    [fetch, tool(read_only=True)(peek)],
    session="work.agent.jsonl",
    approval="allow",
    max_steps=MAX_STEPS,
    max_total_tokens=10**12,
) as agent:
    print(agent.run(PROMPT).answer)
