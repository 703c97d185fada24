"""A calculator whose `add` subtracts. The verifier, not the model, decides when it is fixed.

The model is scripted, so no key is needed. To try a real one: python examples/calculator.py local
"""

import sys
import tempfile
from pathlib import Path

from notebook_agent import Agent, Scope, ScriptedModel, call, file_tools, shell_tool
from notebook_agent.plugins.verify import verifying
from notebook_agent.session.entries import Result

CODE = "def add(a, b):\n    return a - b\n"
TEST = "from calculator import add\n\nassert add(2, 3) == 5, add(2, 3)\nassert add(-2, 3) == 1, add(-2, 3)\n"
# Without -B, an edit in the same second that keeps the file's size would be hidden by its .pyc.
CHECK = "python -B test_calculator.py"

script = ScriptedModel(
    [
        call("shell", command=CHECK),
        call("read", path="calculator.py"),
        call("edit", path="calculator.py", old="a - b", new="abs(a) + b"),
        "Fixed.",
        call("edit", path="calculator.py", old="abs(a) + b", new="a + b"),
        [call("shell", command=CHECK), call("lesson", text="Run the tests before saying that a fix works.")],
        "add subtracted. It now adds, and the tests pass.",
    ]
)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "calculator.py").write_text(CODE)
    Path(folder, "test_calculator.py").write_text(TEST)

    with Agent(sys.argv[1] if sys.argv[1:] else script, approval="allow", max_steps=20) as agent:

        @agent.use
        def person(scope: Scope) -> None:
            """Stands in for someone who speaks up after the first result."""
            steers = ["Do not touch test_calculator.py."]
            scope.observe(lambda event: isinstance(event, Result) and steers and agent.steer(steers.pop()))

        agent.use(file_tools(folder))
        agent.use(shell_tool(folder))
        check = verifying(CHECK, folder=folder, learn=True)
        turn = agent.run(f"`{CHECK}` fails. Find the bug in calculator.py and fix it.", verify=check)

    for step in turn.steps:
        print(f"Step {step.number}:", ", ".join(each.call.name for each in step.calls) or step.text)
        for each in step.checks:
            print("  check:", each.result and each.result.status)
    print("The test file is untouched:", Path(folder, "test_calculator.py").read_text() == TEST)
    print("The Turn:", turn.stop_reason, turn.status.why)
