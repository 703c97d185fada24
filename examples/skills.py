"""AGENTS.md, and a Turn that becomes a skill for the next one. The model is scripted, so no key is needed."""

import tempfile
from pathlib import Path

from notebook_agent import Agent, ScriptedModel, call, file_tools
from notebook_agent.plugins.instructions import project_instructions
from notebook_agent.plugins.skills import draft_skill, save_skill, skills

model = ScriptedModel(
    [
        call("edit", path="report-may.md", old="", new="# May\nRain: 41 mm\n"),
        "I wrote report-may.md.",
        call("skill", name="monthly-report"),
        call("edit", path="report-june.md", old="", new="# June\nRain: 12 mm\n"),
        "I wrote report-june.md in the same way.",
    ]
)

with tempfile.TemporaryDirectory() as folder, Agent(model, approval="allow") as agent:
    Path(folder, "AGENTS.md").write_text("Give all measurements in metric units.\n")
    agent.use(file_tools(folder))
    agent.use(project_instructions(folder))
    turn = agent.run("Write the weather report for May.")

    draft = draft_skill(turn, "monthly-report")
    print(draft)  # Read and edit it before you save it: later Turns will follow it.
    save_skill(draft, folder)

    agent.use(skills(folder, personal=False))
    turn = agent.run("Now June.")
    print(f"The system prompt:\n{model.requests[-1].system}\n")
    print(f"The skill call: {turn.steps[0].calls[0].result.status}. {turn.answer}")
