import os
import select

import pytest

from notebook_agent import Agent, ScriptedModel, call, file_tools, shell_tool
from notebook_agent.plugins.sandbox import SystemSandbox
from tests.support.needs import lacking


class Bench:
    """A real Agent with the file and shell tools. `asked` holds its questions; each gets `answer`."""

    def __init__(self, folder, **settings):
        self.asked, self.answer, self.script = [], True, []
        self.model = ScriptedModel(lambda request: self.script.pop(0) if self.script else "Done.")
        self.agent = Agent(self.model, **{"approval": self._ask, **settings})
        self.agent.use(file_tools(folder))
        self.agent.use(shell_tool(folder))

    def _ask(self, approval):
        self.asked.append(approval)
        return self.answer(approval) if callable(self.answer) else self.answer

    def start(self, *replies):
        self.script[:] = replies
        return self.agent.start("Go.")

    def run(self, *replies):
        """The results of a Turn with these replies, in call order."""
        self.script[:] = replies
        self.turn = self.agent.run("Go.")
        assert self.turn.answer == "Done."
        return [one.result for step in self.turn.steps for one in step.calls]

    def read(self, path, **options):
        return self.run(call("read", path=str(path), **options))[0]

    def edit(self, path, old, new):
        """Read, and edit in the next reply."""
        return self.run(call("read", path=path), call("edit", path=path, old=old, new=new))[1]

    def shell(self, command, **options):
        return self.run(call("shell", command=command, **options))[0]


class Lifeline:
    """A pipe called `alive` in the folder. It tells when a command has begun, and when all of it is gone."""

    held = "exec 3>alive; (sleep 300 &); echo >&3"

    def __init__(self, folder):
        os.mkfifo(folder / "alive")
        self.descriptor = os.open(folder / "alive", os.O_RDONLY | os.O_NONBLOCK)

    def _next(self):
        return os.read(self.descriptor, 1) if select.select([self.descriptor], [], [], 20)[0] else None

    def began(self):
        return self._next() == b"\n"

    def ended(self):
        return self._next() == b""


@pytest.fixture
def home(tmp_path, monkeypatch):
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture
def folder(home):
    path = home / "my project"
    path.mkdir()
    return path


@pytest.fixture
def make_bench(folder):
    made = []

    def make(folder=folder, **settings):
        made.append(Bench(folder, **settings))
        return made[-1]

    yield make
    for bench in made:
        bench.agent.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()


@pytest.fixture
def lifeline(folder):
    line = Lifeline(folder)
    yield line
    os.close(line.descriptor)


@pytest.fixture(scope="session")
def real_sandbox():
    if cause := SystemSandbox().unavailable():
        lacking(f"No sandbox: {cause}")


@pytest.fixture
def put(folder):
    """put(name, content) writes a file, by default in the folder."""

    def put(name, content=""):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return put
