"""The OpenAI Agents SDK on Chat Completions, with no session."""

import asyncio
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from .task import MAX_STEPS, PROMPT, fetch, peek


async def main() -> None:
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("bench", AsyncOpenAI(base_url=sys.argv[1], api_key="unused"))
    agent = Agent(name="bench", model=model, tools=[function_tool(fetch), function_tool(peek)])
    result = Runner.run_streamed(agent, PROMPT, max_turns=MAX_STEPS)
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main())
