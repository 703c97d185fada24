"""An agent that is killed at a named moment: `python -m tests.support.victim FOLDER KIND MOMENT`."""

import os
import signal
import sys
from pathlib import Path

from notebook_agent import Agent, ScriptedModel, call, current_call, tool


def effects(folder):
    """The attempt number and idempotency key of each payment."""
    file = folder / "effects"
    return (
        [(int(n), key) for n, key in map(str.split, file.read_text().splitlines())] if file.exists() else []
    )


def payments(folder, kind, afterwards=lambda: None):
    def pay():
        with (folder / "effects").open("a") as file:
            print(current_call().attempt, current_call().key, file=file)
        afterwards()

    def reconcile():
        return "paid earlier" if current_call().key in dict(effects(folder)).values() else None

    declared = {"unsafe": {}, "repeatable": {"repeatable": True}, "reconciled": {"reconcile": reconcile}}
    return tool(pay, **declared[kind])


def main(folder, kind, moment):
    def reach(now):
        if now == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def reply(request):
        agent.steer("steer")
        agent.follow_up("follow-up")
        agent.inject("note")
        return call("pay")

    pay = payments(folder, kind, lambda: reach("effect"))
    agent = Agent(
        ScriptedModel([reply]), [pay], session=folder / "log", approval=lambda a: not reach("approval")
    )
    agent.use(lambda scope: scope.observe(lambda event: reach(getattr(event, "type", None))), "killer")
    agent.run("go")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
