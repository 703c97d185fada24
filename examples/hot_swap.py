"""Every slot of one running agent gets a second implementation, and then its first one back."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from notebook_agent import Agent, Scope, ScriptedModel, Stop, call, shell_tool, tool
from notebook_agent.plugins.sandbox import SystemSandbox
from notebook_agent.plugins.storage import sqlite_storage
from notebook_agent.session.entries import FREE, Reply, Result


class Dispatcher:
    """A model without a network: `TOOL ARGUMENT` makes that call, and its result is the answer."""

    name, context_window = "dispatcher", None

    async def reply(self, request, emit):
        last = request.messages[-1]
        if isinstance(last, Result):
            return Reply(model=self.name, text=last.text, usage=FREE)
        name, _, argument = last.text.partition(" ")
        spec = next(spec for spec in request.tools if spec.name == name)
        arguments = {spec.parameters["required"][0]: argument}
        return Reply(model=self.name, calls=(call(name, **arguments),), usage=FREE)

    async def close(self):
        """Nothing is held."""


class LookOnly(SystemSandbox):
    """A sandbox in which even the project's folder cannot be changed."""

    def confine(self, command, folder, protected):
        return super().confine(command, folder, [*protected, folder])


@tool(read_only=True)
def weigh(bird: str) -> str:
    """The mass of a bird."""
    return "3750 g"


def model(scope: Scope) -> None:
    scope.model(Dispatcher())


def imperial(scope: Scope) -> None:
    scope.tool(tool(lambda bird: "8.3 lb", name="weigh", read_only=True))


def skills(scope: Scope) -> None:
    """Skills from a dictionary, in place of folders."""
    recipes = {"report": "Give the mean first, then the range."}
    scope.prompt(f"Load one of these skills when it fits: {', '.join(recipes)}.")
    scope.tool(tool(lambda name: recipes[name], name="skill", read_only=True))


def look_only(scope: Scope) -> None:
    sandbox = LookOnly()
    scope.sandbox(sandbox)
    scope.on_unload(sandbox.close)


def fail_fast(scope: Scope) -> None:
    @scope.loop
    async def loop(turn):
        """Ends the Turn at the first call that fails, where the usual loop lets the model try again."""
        while True:
            step = await turn.step()
            if step.calls:
                await turn.call_tools(step)
                if failed := [each.call.name for each in step.calls if each.result.status != "ok"]:
                    raise Stop("blocked", f"{failed[0]} failed.")
            elif await turn.may_finish(step):
                return


script = ScriptedModel(["I am scripted.", "I am back."])
with tempfile.TemporaryDirectory() as folder, Agent(script, [weigh], approval="allow") as agent:
    agent.use(shell_tool(folder))
    print("at first:", agent.run("Who are you?").answer)

    agent.use(model, "dispatcher")
    print("model:", agent.run("weigh Adelie").answer)
    agent.use(imperial)
    print("tools:", agent.run("weigh Adelie").answer)
    agent.use(skills)
    print("skills:", agent.run("skill report").answer)
    agent.use(look_only)
    print("sandbox:", agent.run("shell touch new.txt").answer.splitlines()[0])
    agent.use(fail_fast)
    print("loop:", agent.run("shell false").status.why)
    agent.use(sqlite_storage(Path(folder, "session.db")))
    with closing(sqlite3.connect(Path(folder, "session.db"))) as database:
        [[turns]] = database.execute(
            "SELECT count(*) FROM entries WHERE json_extract(json, '$.type') = 'turn'"
        )
    print("storage:", turns, "Turns")

    for name in ("dispatcher", "imperial", "skills", "look_only", "fail_fast", "storage"):
        agent.unload(name)
    print("at last:", agent.run("And now?").answer)
