"""Turns a prompt cell into a Turn, shows it, and holds or blocks the cell until it ends."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..errors import SettingError, TurnError
from ..plugins.result_type import ResultType
from ..plugins.standard import owning
from ..plugins.stepping import stepping
from ..runtime import jobs
from ..runtime.live import UNKNOWN_WINDOW
from ..runtime.plugins import Scope
from ..runtime.redact import redact_known
from ..runtime.turn import Brief, Turn
from ..widgets import phrases, static
from .awareness import attachments
from .flags import Command
from .front import Front
from .gate import Held
from .rerun import Cell, plan
from .showing import Showing
from .workspace import NoModel, Workspace


def brief_of(command: Command, front: Front, work: Workspace) -> Brief:
    """All that the flags say about one Turn."""
    scope = Scope()
    brief = Brief(
        name=command.value("--name"), cell=front.cell, scope=scope, tools=command.tools, on_main=True
    )
    options = {flag: command.value(flag) for flag in ("-m", "--tools") if flag in command}
    if source := command.value("--as"):
        try:
            typed = ResultType(work.shell.ev(source))
        except SettingError:
            raise
        except Exception as error:
            raise SettingError(f"--as {source} is not a type ({error}). Define or import it first.") from None
        typed(scope)
        options["--as"] = typed.schema
        brief = replace(brief, parse=typed.parse)
    if spec := command.value("-m"):
        owning(work.model(spec))(scope)
    if "--step" in command:
        stepping(scope)
    if "--plan" in command:
        from ..plugins.plan import planning

        planning(scope)
        options["--plan"] = ""
        brief = replace(brief, tools=None if brief.tools is None else (*brief.tools, "plan"))
    if check := command.value("--verify"):
        from ..plugins.verify import verifying

        # The check is no part of the options: a changed one replays the Turn and judges it anew.
        verifying(_check(check, work), folder=work.location.folder, label=check, parse=brief.parse)(scope)
    options_text = json.dumps(options, ensure_ascii=False) if options else ""
    return replace(brief, options=options_text, asking=front.asking(blocks(command, front)))


def _check(source: str, work: Workspace) -> str | Callable[[Any], object]:
    """A shell command after `!`, or else Python: a function to call with the Turn, or a condition."""
    if source.startswith("!"):
        return source
    try:
        code = compile(source.strip(), "<verify>", "eval")
    except SyntaxError:
        raise SettingError(
            f'--verify {source!r} is not a Python expression. Quote it, or write a command as "!pytest -q".'
        ) from None

    def judge(candidate: Any) -> object:
        value = eval(code, work.shell.user_global_ns, work.shell.user_ns)
        return value(candidate) if callable(value) else bool(value)

    return judge


def blocks(command: Command, front: Front) -> bool:
    """Code after the magic must see the Turn's results, and only a cell's end can be held."""
    if not (front.gate and front.arrival):
        return True
    return "--bg" not in command and (not front.alone or "--code" in command)


def start_of(command: Command, front: Front, work: Workspace) -> str | None:
    """Where the conversation stands for this cell, if not at the head."""
    if label := command.value("--from"):
        return work.session.find(label)[1]
    at_top = (front.arrival and front.arrival.from_top) or (not front.interactive and not work.has_run)
    return work.session.root or None if "--new" in command or at_top else None


def take_place(front: Front, work: Workspace) -> None:
    """From now on, the head says where the conversation stands."""
    work.has_run = True
    if front.gate:
        front.gate.arrivals.leave_top()


def ask(command: Command, front: Front, work: Workspace) -> Turn:
    engine, session = work.engine, work.session
    [prompt] = redact_known(command.text)
    brief, why = brief_of(command, front, work), ""
    work.awareness.check_attachments(prompt)
    if command.verb == "--resume":
        brief = engine.resumption(brief)
    elif not engine.turn:
        cell = Cell(
            prompt, start_of(command, front, work), front.queued, not work.has_run, "--fresh" in command
        )
        brief, why = plan(cell, brief, session, engine.shared.journal, work.awareness.difference)
    model = (engine.registry.parts | brief.scope.parts).model
    if not brief.records and isinstance(model, NoModel):
        raise SettingError(f"{why} {model.error}".strip())
    if "--bg" in command and brief.parent is not None and model:
        # The cells that follow must neither delay this Turn nor leak into what it is told.
        window = engine.shared.settings.context_window or model.context_window or UNKNOWN_WINDOW
        briefing = work.awareness.brief(prompt, session.branch(brief.parent), window, attachments(prompt))
        work.awareness.prepared = (prompt, briefing)
    front.say(*work.remarks, *filter(None, [why]))
    work.remarks.clear()
    with jobs.main_thread.waiting() if blocks(command, front) else contextlib.nullcontext():
        held = Showing(command, front, work, brief).held
        take_place(front, work)
        if name := command.value("-o"):
            work.shell.user_ns[name] = held.turn
        if blocks(command, front):
            _block(held, front)
        elif front.gate:
            front.gate.held.append(held)
    return held.turn


def _block(held: Held, front: Front) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        held.turn.wait()
    held.shown.result()
    if held.failure:
        raise TurnError(held.failure)
    if not front.has_widgets and front.interactive and (log := held.turn.log):
        turn = held.turn
        facts = [phrases.state(turn.status), *static.facts(log, f"Turn {turn.label}")]
        print(f"[{' · '.join(facts)}]")
        if turn.replayed:
            print(phrases.replayed(turn.replayed, turn.brief.rebuild))
