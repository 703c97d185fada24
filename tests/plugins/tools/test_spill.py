"""A result that is too long is cut, and names a file with all of it. The model here is scripted."""

import re

import pytest

from notebook_agent import call, tool
from notebook_agent.plugins.files import file_tools
from tests.support.agents import Scripted, results


@pytest.mark.parametrize(
    ("log", "start"), [("work/a.jsonl", "a.d/"), ("work/logs/a.jsonl", "logs/a.d/"), ("a.jsonl", "/")]
)
def test_the_model_can_read_the_file_wherever_the_log_is(tmp_path, log, start):
    (tmp_path / "work" / "logs").mkdir(parents=True)
    long = tool(lambda: "\n".join(f"line {n}" for n in range(9000)), name="long", read_only=True)
    named = []

    def follow(request):
        named.append(re.search(r"all is in (\S+)", request.messages[-1].text)[1])
        return call("read", path=named[0], start=4501, end=4501)

    with Scripted([call("long"), follow, "Done."], [long], session=tmp_path / log) as agent:
        agent.use(file_tools(tmp_path / "work"))
        cut, read = results(agent.run("go"))
    assert named[0].startswith(start)
    assert "line 4500" not in cut.text and "line 4500" in read.text
