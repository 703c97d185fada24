"""Turns a prompt cell into a Turn, shows it, and holds or blocks the cell until it ends."""

import contextlib
import json
import logging
from dataclasses import replace

from ..errors import SettingError, TurnError
from ..plugins.result_type import ResultType
from ..plugins.standard import owning
from ..plugins.stepping import stepping
from ..runtime import background, jobs
from ..runtime.events import Event
from ..runtime.live import UNKNOWN_WINDOW
from ..runtime.plugins import Scope
from ..runtime.redact import redact_known
from ..runtime.turn import Brief, Turn
from ..session.entries import Queued
from ..widgets import phrases, static
from ..widgets.terminal import Printer
from ..widgets.timeline import Stream, Timeline
from .awareness import attachments
from .flags import Command
from .front import Front
from .gate import Held
from .rerun import Cell, plan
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
    options_text = json.dumps(options, ensure_ascii=False) if options else ""
    return replace(brief, options=options_text, asking=front.asking(blocks(command, front)))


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
    if command.verb == "--resume":
        brief = engine.resumption(brief)
    elif not engine.turn:
        work.awareness.check_attachments(prompt)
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
        print(
            f"[{' · '.join(facts)}]", *([phrases.replayed(turn.replayed)] if turn.replayed else []), sep="\n"
        )


class Showing:
    """Starts a Turn and shows it: live while it runs, then static for good."""

    def __init__(self, command: Command, front: Front, work: Workspace, brief: Brief) -> None:
        self._engine = engine = work.engine
        self._history = work.awareness.history
        self._show = front.outlet() if front.arrival else None
        self._timeline: Timeline | None = None
        self._messages: list[Queued] = []
        stream = Stream()
        brief.scope.observe(self._observe)
        if front.has_widgets:
            brief.scope.observe(stream.observe)
        elif not front.arrival:
            brief.scope.observe(Printer())
        turn = engine.submit(command.text, brief)
        request = front.arrival.request if front.arrival else None
        self.held = Held(turn, request, "--bg" in command, "--wait" in command)
        if front.gate and self._show and front.has_widgets:
            self._timeline = Timeline(engine, turn, stream, front.gate.kernel.listen, self._show)
        elif self._show and "--bg" in command:
            self._show(static.line("The Turn is running in the background."))
        turn.ended.add_done_callback(lambda _: self._finish())

    def _observe(self, event: Event) -> None:
        if isinstance(event, Queued) and event.kind != "follow_up":
            self._messages.append(event)

    @background.there
    def _finish(self) -> None:
        turn, session = self.held.turn, self._engine.session
        if turn.replayed and not turn.brief.stay:
            # The recorded Turn has told the model about the cells above this one.
            self._history.told()
        try:
            left = [(message, "withdrawn") for message in self._messages if message.id in session.withdrawn]
            left += [(message, "parked for the next Turn") for message in self._engine.inbox.waiting]
            drawn = self._timeline.drawn if self._timeline else None
            if self._show:
                self._show(static.draw(turn.log, turn.status, session.store, turn.replayed, left, drawn))
            if self._timeline:
                self._timeline.close()
        except Exception:
            logging.getLogger("notebook_agent").exception("The Turn ended, and could not be drawn.")
        finally:
            self.held.shown.set_result(None)
