"""The loop that the openai SDK's guide to function calling shows, with nothing saved."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from openai import OpenAI

from .task import PROMPT, fetch, peek

FUNCTIONS: dict[str, Any] = {"fetch": fetch, "peek": peek}
SCHEMA = {"type": "object", "properties": {"i": {"type": "integer"}}, "required": ["i"]}
TOOLS: Any = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in FUNCTIONS]


def ask(client: OpenAI, messages: list[Any]) -> dict[str, Any]:
    text: list[str] = []
    calls: dict[int, Any] = {}
    for chunk in client.chat.completions.create(model="bench", messages=messages, tools=TOOLS, stream=True):
        for choice in chunk.choices:
            text.append(choice.delta.content or "")
            for part in choice.delta.tool_calls or ():
                function = {"name": part.function.name, "arguments": ""}
                calls.setdefault(part.index, {"id": part.id, "type": "function", "function": function})
                calls[part.index]["function"]["arguments"] += part.function.arguments or ""
    return {"role": "assistant", "content": "".join(text), "tool_calls": list(calls.values())}


def run(call: dict[str, Any]) -> dict[str, str]:
    result = FUNCTIONS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


with OpenAI(base_url=sys.argv[1], api_key="unused") as client, ThreadPoolExecutor() as pool:
    messages: list[Any] = [{"role": "user", "content": PROMPT}]
    while (reply := ask(client, messages))["tool_calls"]:
        messages += [reply, *pool.map(run, reply["tool_calls"])]
    print(reply["content"])
