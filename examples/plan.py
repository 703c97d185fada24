"""The model proposes a plan, and nothing is written until it is approved. The model is scripted."""

import tempfile

from notebook_agent import Agent, Approval, ScriptedModel, call, file_tools
from notebook_agent.plugins.plan import planning

task = {
    "name": "write",
    "prompt": "Create todo.md with one item.",
    "check": {"tool": "read", "arguments": {"path": "todo.md"}},
}
write = call("edit", path="todo.md", old="", new="- Water the plants\n")
# The first edit is denied, as there is no plan yet. The second is the task's.
model = ScriptedModel([write, call("plan", tasks=[task]), write, "Created it.", "todo.md is ready."])


def person(approval: Approval) -> bool:
    print(approval.title, approval.preview.text, "Approved.\n", sep="\n")
    return True


with tempfile.TemporaryDirectory() as folder, Agent(model, approval=person) as agent:
    agent.use(file_tools(folder))
    agent.use(planning)
    turn = agent.run("Start a to-do list.")
    print(*(made.result.text for step in turn.steps for made in step.calls), turn.answer, sep="\n")
