import sys
from pathlib import Path

import pytest

from notebook_agent import Agent, ScriptedModel
from notebook_agent.session.entries import Notice


class Rig:
    """A real Agent with one plugin. `asked` holds its questions; each gets `answer`."""

    def __init__(self, plugin, **settings):
        self.asked, self.answer, self.script = [], True, []
        self.model = ScriptedModel(lambda request: self.script.pop(0) if self.script else "Done.")
        self.agent = Agent(self.model, **{"approval": self._ask, **settings})
        self.agent.use(plugin)

    def _ask(self, approval):
        self.asked.append(approval)
        return self.answer(approval) if callable(self.answer) else self.answer

    def start(self, *replies):
        self.script[:] = replies
        self.turn = self.agent.start("Go.")
        return self.turn

    def run(self, *replies):
        assert self.start(*replies).wait().answer == "Done."
        return self.results

    @property
    def results(self):
        return [one.result for step in self.turn.steps for one in step.calls]

    @property
    def tools(self):
        return [spec.name for spec in self.model.requests[-1].tools]

    @property
    def notices(self):
        return [item.text for item in self.turn.log.story.items if isinstance(item, Notice)]


class Plain:
    """The settings of plain_server.py, and what it recorded."""

    def __init__(self, folder):
        self.folder = folder

    def entry(self, *args, **more):
        script = str(Path(__file__).with_name("plain_server.py"))
        return {"command": sys.executable, "args": ["-S", script, *args], **more}

    def _lines(self):
        path = self.folder / "events"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def events(self):
        return [line[0] for line in self._lines()]

    @property
    def pids(self):
        return [int(line[1]) for line in self._lines() if line[0] == "start"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (path := tmp_path / "home" / "my project").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(path.parent))
    monkeypatch.setenv("NOTEBOOK_AGENT_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def plain(folder):
    return Plain(folder)


@pytest.fixture
def make_rig():
    made = []

    def make(plugin, **settings):
        made.append(Rig(plugin, **settings))
        return made[-1]

    yield make
    for rig in made:
        rig.agent.close()
