"""A ticket service for the lesson on crashes, and an agent that is killed while it uses the service."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from notebook_agent import Agent, ScriptedModel, call, current_call, tool

PROMPT = "Report the broken printer."
FILE = Path("tickets.json")


def tickets():
    """Every ticket that the service holds."""
    return json.loads(FILE.read_text()) if FILE.exists() else []


def find(key):
    """The ticket that was made with this key, or None."""
    return next(
        (f"Ticket {t['number']}" for t in tickets() if key and t["key"] == key), None
    )


def create(title, key=None):
    """Open a ticket. Each call opens another, whatever its key."""
    number = len(tickets()) + 1
    FILE.write_text(
        json.dumps([*tickets(), {"number": number, "title": title, "key": key}])
    )
    return f"Ticket {number}"


def create_once(title, key):
    """Open a ticket, unless one has this key already."""
    return find(key) or create(title, key)


def titles():
    return [ticket["title"] for ticket in tickets()]


def doomed(log, moment, repeatable):
    def reach(now):
        if now == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def approve(approval):
        reach("before the intent")
        return True

    @tool(repeatable=repeatable)
    def open_ticket(title: str) -> str:
        """Open a ticket."""
        reach("before the effect")
        ticket = create(title, current_call().key)
        reach("after the effect")
        return ticket

    model = ScriptedModel([call("open_ticket", title="Printer jams"), "Reported."])
    Agent(model, [open_ticket], session=log, approval=approve).run(PROMPT)


def crash(moment, repeatable=False):
    """Empty the service, run `doomed` in a process of its own, and return the log that it leaves."""
    FILE.unlink(missing_ok=True)
    log = next(
        path
        for n in itertools.count(1)
        if not (path := Path(f"crash-{n}.agent.jsonl")).exists()
    )
    command = [sys.executable, __file__, str(log), moment, str(repeatable)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != -signal.SIGKILL:
        raise RuntimeError(f"The process was not killed {moment}. {process.stderr}")
    return log


if __name__ == "__main__":
    doomed(sys.argv[1], sys.argv[2], sys.argv[3] == "True")
