import pytest

from notebook_agent import Agent, ScriptedModel
from notebook_agent.session.entries import Notice


class Trial:
    """A real Agent whose model gives the replies that `run` is handed, and then says "Done."."""

    def __init__(self, **options):
        self.script = []
        self.model = ScriptedModel(lambda request: self.script.pop(0) if self.script else "Done.")
        self.agent = Agent(self.model, **options)

    def run(self, *replies, prompt="Go."):
        self.script[:] = replies
        self.turn = self.agent.run(prompt)
        assert self.turn.answer == "Done."
        return [one.result for step in self.turn.steps for one in step.calls]

    @property
    def request(self):
        return self.model.requests[-1]

    @property
    def notices(self):
        return [item.text for item in self.turn.log.story.items if isinstance(item, Notice)]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (path := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture
def folder(home):
    (path := home / "repo" / "notebooks").mkdir(parents=True)
    (path.parent / ".git").mkdir()
    return path


@pytest.fixture
def put(folder):
    def put(name, content):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return put


@pytest.fixture
def trial():
    made = Trial(approval="allow")
    with made.agent:
        yield made
