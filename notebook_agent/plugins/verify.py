"""The model's answer is only a candidate: a check that the person wrote decides whether a Turn completes."""

import contextlib
import inspect
import json
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import AgentError, SettingError
from ..runtime import jobs
from ..runtime.execution import current_call
from ..runtime.live import LiveTurn, Stop, settled
from ..runtime.plugins import MakeCall, Scope
from ..runtime.tools import Output, Preview, Tool, tool
from ..session.entries import Result, StopReason, Usage
from ..session.turns import Step
from .notes import keep
from .paths import Folder, StrPath
from .sandbox import SystemSandbox
from .shell import Shell

SOURCE = "verify"
REVISE = (
    "The check failed, so the task is not done. Fix the cause that its output shows, "
    "without weakening the check. It runs again by itself when you answer."
)
REFLECT = " Once you know why it failed, call lesson."


@dataclass(frozen=True)
class Candidate:
    """The Turn as it would be if its answer were accepted. A check is called with this."""

    prompt: str
    answer: str = field(repr=False)
    steps: list[Step] = field(repr=False)
    usage: Usage = field(repr=False)
    parse: Callable[[str], Any] = field(repr=False)

    @property
    def result(self) -> Any:
        return self.parse(self.answer)


@dataclass(frozen=True)
class Verification:
    """Made by `verifying`."""

    check: str | Callable[[Candidate], object]
    label: str
    folder: Path
    revisions: int
    learn: bool
    parse: Callable[[str], Any]
    __name__ = SOURCE

    def __call__(self, scope: Scope) -> None:
        scope.check(_Judge(self, scope))
        if self.learn:
            scope.tool(lesson)


Verifier = str | Callable[[Candidate], object] | Verification


def verifying(
    check: str | Callable[[Candidate], object],
    *,
    folder: StrPath = ".",
    revisions: int = 3,
    learn: bool = False,
    label: str = "",
    parse: Callable[[str], Any] = str,
) -> Verification:
    """The plugin `verify`. Pass it as `verify=` for one Turn, or to `agent.use` for every Turn.

    check      a shell command, which runs in `folder` and in the sandbox, and passes with exit status 0;
               or a function of the candidate Turn, sync or async, which passes by returning True
    revisions  how often a failure goes back to the model, before the Turn ends as unverified
    learn      keep what the model learnt from a failure as a note, once the check has passed
    label      what the person and the model know the check by
    parse      makes `candidate.result` from the answer
    """
    if not isinstance(revisions, int) or revisions < 0:
        raise SettingError(f"`revisions` cannot be {revisions!r}. Give a whole number, 0 or more.")
    if isinstance(check, str):
        # IPython's mark goes. With a space after it, it is bash's negation.
        check = re.sub(r"^!(?=\S|$)", "", check.strip())
    if not (check.strip() if isinstance(check, str) else _takes_one_argument(check)):
        raise SettingError(
            f"{check!r:.60} is not a check. Give a shell command, or a function with one argument, the Turn."
        )
    name = check if isinstance(check, str) else getattr(check, "__name__", "<lambda>")
    label = label or name.replace("<lambda>", "a function")
    return Verification(check, label, Folder(folder).path, revisions, learn, parse)


@tool(read_only=True)
async def lesson(text: str) -> str:
    """After a failed check, say in one sentence what to do differently in later tasks."""
    return "It will be kept if the check passes."


class _Judge:
    def __init__(self, given: Verification, scope: Scope) -> None:
        self._given = given
        self._shell, self._sandbox = Shell(given.folder), SystemSandbox()
        self._turn: LiveTurn | None = None
        self._failures = 0
        scope.on_unload(self._sandbox.close)

    async def __call__(self, turn: LiveTurn, step: Step, call: MakeCall) -> str | None:
        if turn is not self._turn:
            self._turn, self._failures = turn, 0
        given, number = self._given, self._failures + 1
        turn.notice(SOURCE, f"Checking the answer: {given.label}")
        passed, result = await self._run(turn, step, call)
        if passed:
            turn.notice(SOURCE, f"Check {number} passed.")
            if given.learn:
                _keep_lessons(turn)
            return None
        evidence = " ".join(result.text.split())[-300:]
        if passed is None:
            why = f"The check gave no verdict. {evidence} Put that right, and resume the Turn with the check."
            raise Stop(StopReason.UNVERIFIED, why, SOURCE)
        self._failures = number
        turn.notice(SOURCE, f"Check {number} failed: {evidence}")
        if number > given.revisions:
            why = (
                f"The check ({given.label}) still fails, with no revision left: {evidence} "
                "Give a hint, or resume the Turn with the check."
            )
            raise Stop(StopReason.UNVERIFIED, why, SOURCE)
        return REVISE + REFLECT * (lesson.spec in turn.session.context.setup.tools)

    async def _run(self, turn: LiveTurn, step: Step, call: MakeCall) -> tuple[bool | None, Result]:
        """The verdict is kept apart from the Result, which a hook may have rewritten."""
        given, story = self._given, turn.log.story
        parse = turn.parse if given.parse is str else given.parse
        candidate = Candidate(turn.log.prompt.text, step.text, [*story.steps], story.usage, parse)
        passed: bool | None = None

        async def verify(check: str) -> Output:
            nonlocal passed
            # This stands if the time runs out: code that hangs is the model's to fix.
            passed = False
            try:
                if isinstance(given.check, str):
                    output = await self._shell.run(given.check)
                else:
                    output = await _evaluate(given.check, candidate)
            except Exception:
                passed = None
                raise
            passed = not output.failed
            return output

        # An agent without the shell tool has no sandbox, and the command may run what the model wrote.
        turn.sandbox = turn.sandbox or self._sandbox
        # Read-only in that the person asked for it, and it is meant to be repeated.
        checker = Tool(verify, read_only=True, preview=lambda arguments: self._preview())
        result = await call(checker, {"check": given.label})
        return passed, result

    def _preview(self) -> Preview:
        if isinstance(command := self._given.check, str):
            return self._shell.preview({"command": command, "background": False})
        return Preview(self._given.label)


async def _evaluate(check: Callable[[Candidate], object], candidate: Candidate) -> Output:
    try:
        if inspect.iscoroutinefunction(check):
            value = await check(candidate)
        else:
            value = await settled(await jobs.run(lambda: check(candidate), main=current_call().turn.on_main))
    except jobs.Interrupted:
        raise
    except Exception as error:
        return Output(_explain(error), failed=True)
    if isinstance(value, str) and value:
        return Output(value, failed=True)
    # NumPy's booleans are not bools. Other true values, such as an exit status, may well mean failure.
    if value is True or (type(value).__name__ in ("bool", "bool_") and value):
        return Output("Passed.")
    with contextlib.suppress(ValueError):
        if not value:
            return Output(f"The check returned {value!r}, and only True passes.", failed=True)
    raise AgentError(f"It returned {type(value).__name__}, and must return True, False or the fault as text.")


def _explain(error: Exception) -> str:
    """A bare `assert` has no message, so the line that raised is given too."""
    line = traceback.extract_tb(error.__traceback__)[-1].line
    return f"{type(error).__name__}: {error}".removesuffix(": ") + f"\nRaised by: {line}" * bool(line)


def _keep_lessons(turn: LiveTurn) -> None:
    for call in turn.log.story.calls.values():
        if call.call.name == lesson.name and call.ran:
            try:
                note = keep(turn, call.call.id, "lesson", json.loads(call.arguments)["text"])
                turn.notice(SOURCE, f"Kept for later Turns: {note.text}")
            except AgentError as error:
                turn.notice(SOURCE, f"A lesson was not kept. {error}")


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return True
