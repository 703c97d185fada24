"""pydantic-ai, streaming to a handler that drops the events."""

import sys
from collections.abc import AsyncIterable

from pydantic_ai import Agent, AgentStreamEvent, RunContext, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from .task import MAX_STEPS, PROMPT, fetch, peek


async def drop(context: RunContext[None], events: AsyncIterable[AgentStreamEvent]) -> None:
    async for _ in events:
        pass


model = OpenAIChatModel("bench", provider=OpenAIProvider(base_url=sys.argv[1], api_key="unused"))
agent = Agent(model, tools=[fetch, peek])
limits = UsageLimits(request_limit=MAX_STEPS)
print(agent.run_sync(PROMPT, usage_limits=limits, event_stream_handler=drop).output)
