from tests.support.server import python

RUN = """
from notebook_agent import current_agent
from notebook_agent.widgets.graph import Workflow
flow = Workflow("w")
flow.add("make", "Set y.")
flow.add("use", lambda make: y + 1, resources="kernel")
print(flow.run(current_agent())["use"], current_agent().map(["a", "b"], tools=[]).results)
"""


def test_a_workflow_and_a_fan_out_draw_their_progress_in_the_cell(allowed, server):
    server.say(python("y = 1"), "Set.", "ok", "ok")
    cell = allowed.run(RUN)
    assert "2 ['ok', 'ok']" in cell.text
    assert "2 tasks: 1 done, 1 unchecked" in cell.html and 'max="2" value="2"' in cell.html
