"""LangChain's create_agent, with no checkpointer."""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from .task import MAX_STEPS, PROMPT, fetch, peek

model = ChatOpenAI(model="bench", base_url=sys.argv[1], api_key="unused", streaming=True)
agent = create_agent(model, [fetch, peek])
state = agent.invoke({"messages": [{"role": "user", "content": PROMPT}]}, {"recursion_limit": 2 * MAX_STEPS})
print(state["messages"][-1].content)
