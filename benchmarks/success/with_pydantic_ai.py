"""pydantic-ai with a Python tool that works like a cell. It is told the code that loaded the tables."""

import ast
import contextlib
import io
import sys

from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from . import limits

url, setup, prompt = sys.argv[1:]
exec(setup, space := {})


def python(code: str) -> str:
    """Run Python code. Returns what it prints, and the value of its last expression."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            tree = ast.parse(code)
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, "<code>", "exec"), space)
            if last and (value := eval(ast.unparse(last), space)) is not None:
                print(value)
        except Exception as error:
            print(f"{type(error).__name__}: {error}")
    return printed.getvalue()[:3000] or "No output."


agent = Agent(
    OpenAIChatModel("local", provider=OpenAIProvider(base_url=url, api_key="unused")),
    instructions=[
        "You are a data analyst. Compute answers with the python tool. This has already run:",
        setup,
    ],
    tools=[Tool(python, sequential=True)],
    retries=limits.REQUESTS,
)
print(agent.run_sync(prompt, usage_limits=UsageLimits(request_limit=limits.REQUESTS)).output)
