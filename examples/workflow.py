"""A release that fails, is taken back, and then goes on from what had finished. The model is scripted."""

from notebook_agent import Agent, ScriptedModel
from notebook_agent.widgets.graph import Workflow

shelf, outages = [], ["the mirror is down"]
release = Workflow("release")
release.add("version", lambda: "1.2.0")
release.add("notes", "Write one line of release notes.", check=lambda text: len(text) < 80)


@release.task(undo=shelf.remove)
def upload(version, notes):
    shelf.append(version)
    return version


@release.task()
def announce(upload):
    if outages:
        raise ConnectionError(outages.pop())
    return f"{upload} is out"


with Agent(ScriptedModel(["Faster start-up."])) as agent:
    print(release.run(agent).board, f"Uploaded: {shelf}\n", sep="\n")
    print(release.run(agent)["announce"], f"Uploaded: {shelf}", sep="\n")
