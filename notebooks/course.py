"""What the lessons share: a scratch folder, scripts that are tied to prompts, and a few printers."""

import asyncio
import concurrent.futures
import contextlib
import os
import tempfile
import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path

from IPython import get_ipython
from notebook_agent import ScriptedModel, Tool, current_agent

UNSCRIPTED = (
    "This prompt is unscripted, and I am a scripted model, so I have no answer. "
    "Give it a script with `script(prompt, reply)`, or name a real model in the lesson's first cell."
)
SPENT = "My script for this prompt has ended. I am a scripted model, so I have nothing to add."
DAY = 86_400

_scripts = {}
_lesson = {}


def start(model="scripted", *, python=False):
    """Begin a lesson afresh, in an empty folder that goes with the kernel. Returns the agent behind %agent.

    It has the lesson's `@tool` functions, and with `python` it can work on the notebook's variables.
    A scripted model's calls run unasked. A real model's need approval.
    """
    shell = get_ipython()
    shell.extension_manager.load_extension("notebook_agent")
    if _lesson:
        _lesson["agent"].close()
    for name in [
        name for name, value in shell.user_ns.items() if isinstance(value, Tool)
    ]:
        del shell.user_ns[name]
    _scripts.clear()
    scratch = tempfile.TemporaryDirectory(prefix="lesson-", ignore_cleanup_errors=True)
    os.chdir(scratch.name)
    _lesson.update(scratch=scratch, scripted=model == "scripted", python=python)
    _configure(
        model="demo" if model == "scripted" else model,
        approval="allow" if model == "scripted" else "ask",
        max_steps=50,
        context_window=None,
        # A Turn that a lesson has paused waits for as long as the reader takes.
        max_seconds=DAY,
        tool_timeout=DAY,
    )
    print(
        "The model is scripted."
        if model == "scripted"
        else f"%agent cells go to {model}."
    )
    return open_log("lesson.agent.jsonl")


def open_log(path):
    """Point %agent at a log, and return the agent that has it open."""
    _configure(session=str(Path(path).resolve()))
    agent = _lesson["agent"] = current_agent()
    # %agent works beside its notebook, and has no setting for another folder. Its remarks name this one.
    work = get_ipython().magics_manager.registry["AgentMagics"].desk.work
    work.location = replace(work.location, folder=Path.cwd())
    work.awareness.folder = Path.cwd()
    work.remarks.clear()
    for name in ("folder_mcp", "files", "shell"):
        agent.unload(name)
    if not _lesson["python"]:
        agent.unload("notebook")
    if _lesson["scripted"]:
        model = ScriptedModel(_prompter(agent), delay=0.02 if _person_is_here() else 0)
        agent.use(lambda scope: scope.model(model), "script")
        if not _person_is_here():
            # A headless run has nobody to click, and the script's calls are the lesson's own.
            agent.shared.approver = lambda approval: True
    return agent


def script(prompt, *replies):
    """Give the scripted model its replies to one prompt, one for each request.

    They are those of ScriptedModel. A function in last place answers all further requests.
    """
    _scripts[prompt] = replies


def _prompter(agent):
    failures = Counter()

    def reply(request):
        turn = agent.turn
        if not (replies := _scripts.get(turn.prompt.strip())):
            return UNSCRIPTED
        # Counting Steps, and not requests, lets a Turn be resumed or asked again.
        place = len(turn.steps) + failures[turn]
        if place >= len(replies) and not callable(replies[-1]):
            return SPENT
        line = replies[min(place, len(replies) - 1)]
        failures[turn] += isinstance(line, Exception)
        return line(request) if callable(line) else line

    return reply


def _person_is_here():
    return get_ipython().kernel.get_parent()["content"].get("allow_stdin", False)


def _configure(**settings):
    for name, value in settings.items():
        get_ipython().run_line_magic("config", f"AgentMagics.{name} = {value!r}")


class Pause:
    """Holds a Turn inside a tool, so that a lesson does not depend on how fast anyone types."""

    def __init__(self):
        self._reached = threading.Event()
        self._released = concurrent.futures.Future()

    async def here(self):
        self._reached.set()
        await asyncio.shield(asyncio.wrap_future(self._released))

    def wait_until_reached(self, seconds=180):
        if not self._reached.wait(seconds):
            raise TimeoutError(
                "No Turn reached the pause. Run the cell that starts the Turn first."
            )

    def release(self):
        if not self._released.done():
            self._released.set_result(None)


def last(request):
    """The text of a request's newest message."""
    return request.messages[-1].text


def last_result(request):
    """The text of a request's newest tool result."""
    return next(
        m.text for m in reversed(request.messages) if getattr(m, "type", "") == "result"
    )


def show_messages(messages, width=100):
    """Print messages as the model gets them, one to a line."""
    for message in messages:
        role = {"reply": "model", "result": "tool"}.get(
            getattr(message, "type", ""), "user"
        )
        calls = [
            f"{call.name} {call.arguments}" for call in getattr(message, "calls", ())
        ]
        print(f"{role:>5} | {_line(' '.join([message.text, *calls]), width)}")


def show_calls(turn=None, width=110):
    """Print each call of a Turn, by default the last of %agent, and the result that the model was given."""
    for step in (turn or current_agent().session.last_turn.story).steps:
        for each in step.calls:
            print(
                f"Step {step.number}: {each.call.name} {_line(each.arguments, width)}"
            )
            print(f"    {each.result.status}: {_line(each.result.text, width)}")


def _line(text, width):
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "…"


@contextlib.contextmanager
def exercise():
    """Report whether the assertions inside hold. An unsolved exercise does not stop Run All."""
    try:
        yield
    except AssertionError as error:
        print(f"✗ Not yet. {error}")
    except Exception as error:
        print(f"✗ Not yet. It raised {type(error).__name__}: {error}")
    else:
        print("✓ Solved.")
