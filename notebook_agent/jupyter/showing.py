"""Shows one Turn in its cell: live while it runs, then static for good."""

import logging

from ..runtime import background
from ..runtime.events import Event
from ..runtime.turn import Brief
from ..session.entries import Queued
from ..session.turns import TurnLog
from ..widgets import phrases, static
from ..widgets.controls import Listen
from ..widgets.terminal import Printer
from ..widgets.timeline import TICK, Stream, Timeline
from .flags import Command
from .front import Front, Show
from .gate import Held
from .rerun import AS_CODE
from .workspace import Workspace


class Showing:
    """Making one starts the Turn."""

    def __init__(self, command: Command, front: Front, work: Workspace, brief: Brief) -> None:
        self._engine = engine = work.engine
        self._history = work.awareness.history
        self._show = front.outlet() if front.arrival else None
        self._timeline: Timeline | None = None
        self._has_widgets = front.has_widgets
        self._messages: list[Queued] = []
        stream = Stream()
        brief.scope.observe(self._observe)
        if front.has_widgets:
            brief.scope.observe(stream.observe)
        elif not front.arrival:
            brief.scope.observe(Printer())
        turn = engine.submit(command.text, brief)
        request = front.arrival.request if front.arrival else None
        self.held = Held(turn, request, "--bg" in command, "--wait" in command, self._move)
        if front.gate and self._show and front.has_widgets:
            if brief.records:
                # Most replays end before the first redraw, and making widgets would be a third of their cost.
                loop = background.event_loop()
                loop.call_soon_threadsafe(
                    loop.call_later, TICK, self._go_live, stream, front.gate.kernel.listen
                )
            else:
                self._go_live(stream, front.gate.kernel.listen)
        elif self._show and "--bg" in command:
            self._show(static.line("The Turn is running in the background."))
        turn.ended.add_done_callback(lambda _: self._finish())

    def _go_live(self, stream: Stream, listen: Listen) -> None:
        if self._show and not self.held.shown.done():
            self._timeline = Timeline(self._engine, self.held.turn, stream, listen, self._show)

    @background.there
    def _move(self, show: Show) -> None:
        if self._has_widgets and not self.held.shown.done():
            self._show = show
            if self._timeline:
                self._timeline.move(show)

    def _observe(self, event: Event) -> None:
        if isinstance(event, Queued) and event.kind != "follow_up":
            self._messages.append(event)

    @background.there
    def _finish(self) -> None:
        turn = self.held.turn
        if turn.replayed and not turn.brief.stay:
            # The recorded Turn has told the model about the cells above this one.
            self._history.told()
        try:
            if self._show:
                self._show(bundle := self._draw())
                if self._timeline:
                    self._timeline.finish(bundle)
        except Exception:
            logging.getLogger("notebook_agent").exception("The Turn ended, and could not be drawn.")
        finally:
            self.held.shown.set_result(None)

    def _draw(self) -> static.Bundle:
        turn, session = self.held.turn, self._engine.session
        record = turn.replayed
        left = [(message, "withdrawn") for message in self._messages if message.id in session.withdrawn]
        left += [(message, "parked for the next Turn") for message in self._engine.inbox.waiting]
        notes = [f"{phrases.kind(m)}, {state}: {phrases.brief(m.text, 200)}" for m, state in left]
        if record and AS_CODE in record.marks:
            return _now_a_cell(record, static.draw(record, record.story.status, session.store))
        if record:
            notes.insert(0, phrases.replayed(record, turn.brief.rebuild))
        drawn = self._timeline.drawn if self._timeline else None
        return static.draw(turn.log, turn.status, session.store, notes, turn.label, drawn)


def _now_a_cell(record: TurnLog, old: static.Bundle) -> static.Bundle:
    """Its Python is not replayed, so nothing says that the answer still holds."""
    text = "This Turn became a code cell, which runs in its place. If that cell is gone, add --fresh."
    title = static.soft(f"The answer of {phrases.date(record.opened.time)}, not rechecked")
    return static.bundle(f"<p>{static.soft(text)}</p>{static.fold(title, static.body_of(old))}", text)
