"""The live timeline. Finished Steps are drawn once and never rewritten, so what is open stays open."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import ipywidgets

from ..errors import AgentError
from ..runtime import background
from ..runtime.engine import Engine
from ..runtime.events import Event, Requesting, Running
from ..runtime.model import Delta
from ..runtime.redact import redact
from ..runtime.turn import Brief, Turn
from ..session.entries import Queued, Reply, State, Told
from ..session.turns import Step, TurnLog
from . import phrases, static
from .card import Card, card_html
from .controls import Controls, Listen, live
from .markup import STYLE, markdown, output, words
from .static import Bundle, frame, soft

TICK = 0.2
BATCH_SECONDS = 1.0
GROUP = 20
TAIL = 3000
NO_WIDGETS = (
    "This is a snapshot. While the Turn runs, answer with %agent --approve, --deny or --stop in a new cell. "
    "Afterwards, %agent --show draws it."
)


class Stream:
    """The reply that is arriving, and the output of the calls that are running."""

    def __init__(self) -> None:
        self.request: Requesting | None = None
        self.since: float | None = None
        self.pieces: dict[str, list[str]] = {}
        self.outputs: dict[str, deque[str]] = {}
        self.plan_changed = True

    def observe(self, event: Event) -> None:
        if type(event) is Delta:
            self.pieces.setdefault(event.kind, []).append(event.text)
        elif isinstance(event, Requesting):
            self.request, self.since, self.pieces, self.outputs = event, time.time(), {}, {}
        elif isinstance(event, Reply):
            self.since, self.pieces = None, {}
        elif isinstance(event, Running):
            self.outputs[event.call] = event.output
        elif type(event) is Told and event.source == "node":
            self.plan_changed = True

    def tail(self, kind: str) -> str:
        pieces = self.pieces.get(kind, [])
        text = redact("".join(pieces)[-2 * TAIL :])
        pieces[:] = ["".join(pieces)[-2 * TAIL :]]
        return text if len(text) <= TAIL else "…" + text[-TAIL:]


class Timeline:
    """Redrawn a few times a second on the background thread, at a cost that does not grow with the Turn."""

    def __init__(
        self, engine: Engine, turn: Turn, stream: Stream, listen: Listen, show: Callable[[Bundle], None]
    ) -> None:
        self.drawn: dict[int, str] = {}
        self._engine, self._turn, self._stream, self._show = engine, turn, stream, show
        self._controls = make = Controls(listen)
        self._log: TurnLog | None = None
        self._done = 0
        self._batched = -BATCH_SECONDS
        self._card: Card | None = None
        self._queue: dict[str, Any] = {}
        self._groups, self._plan = make.column(), make.html()
        self._thoughts = make.html()
        self._reasoning = make.make(ipywidgets.Accordion, [self._thoughts], titles=["Reasoning"])
        self._thinking, self._asking, self._queued = make.column(), make.column(), make.column()
        self._now, self._status, self._fault = make.html(), make.html(), make.html()
        self._box = make.entry("Steer this Turn, then press Enter", self._steer)
        self._root = make.column(
            make.html(STYLE),
            make.column(self._groups, css="na-past"),
            self._plan,
            self._thinking,
            self._now,
            self._asking,
            self._queued,
            self._status,
            make.row(self._box, make.button("Stop", turn.cancel, "danger")),
            self._fault,
            css="na-box",
            _view_count=0,
        )
        self._viewed = False
        self._root.observe(lambda _: setattr(self, "_viewed", True), "_view_count")
        self._publish()
        background.event_loop().call_soon_threadsafe(self._tick)

    def move(self, show: Callable[[Bundle], None]) -> None:
        """Running a cell again clears its output, so the timeline goes to the new one."""
        self._show, self._viewed = show, False
        self._publish()

    def finish(self, final: Bundle) -> None:
        if self._card:
            self._card.close()
        if (self._root._view_count or 0) > 1:
            # A page that was reloaded hears only the widget, so that has to stay and hold the result.
            kept = Controls(self._controls.listen).html(final["text/html"])
            self._root.children = [kept]
            self._controls.spare(self._root, self._root.layout)
        self._controls.close()

    def _publish(self) -> None:
        """Keeps the fallback current. Once a browser shows the widget, that would only reset it."""
        if self._viewed:
            return
        approval = self._turn.approval
        state = phrases.state(self._turn.status, approval)
        body = f"<p>{state}</p>{card_html(approval) if approval else ''}<p>{soft(NO_WIDGETS)}</p>"
        self._show(live(self._root, static.bundle(body, state)))

    def _tick(self) -> None:
        if self._turn.done:
            return
        background.event_loop().call_later(TICK, self._tick)
        if not self._may_wait():
            self._draw_steps()
        self._draw_card()
        self._draw_queue()

    def _may_wait(self) -> bool:
        """Steps that finish faster than anyone reads are drawn in batches, unless the person is asked."""
        log = self._turn.log
        if not log or self._turn.approval or self._card or time.monotonic() - self._batched >= BATCH_SECONDS:
            return False
        later = log.story.items[self._done : self._done + 1] if log is self._log else []
        return any(isinstance(item, Step) and item.state is not State.RUNNING for item in later)

    def _draw_steps(self) -> None:
        step = self._draw_finished()
        self._now.value = frame(self._running(step) if step else self._arriving())
        self._status.value = frame(self._status_html())
        if self._log and self._stream.plan_changed:
            self._plan.value, self._stream.plan_changed = frame(static.plan_html(self._log)), False
        self._draw_reasoning(step)

    def _draw_finished(self) -> Step | None:
        """Returns the Step whose calls are still running, if there is one."""
        log = self._turn.log
        if log is not self._log:
            self._log, self._done, self._groups.children = log, 0, []
            self.drawn.clear()
        fresh, running = [], None
        for item in log.story.items[self._done :] if log else ():
            if isinstance(item, Step) and item.state is State.RUNNING:
                running = item
                break
            self.drawn[id(item)] = html = static.item_html(item, self._engine.session.store)
            if isinstance(item, Step) and item.reply.reasoning and self._reasoning.selected_index == 0:
                html = html.replace("<details>", "<details open>", 2)
            fresh.append(html)
        if fresh:
            self._done += len(fresh)
            self._batched = time.monotonic()
            groups = self._groups.children
            if not groups or len(groups[-1].children) >= GROUP:
                groups = self._groups.children = (*groups, self._controls.column())
            groups[-1].children += (self._controls.html(frame("".join(fresh))),)
        return running

    def _running(self, step: Step) -> str:
        approval = self._turn.approval
        parts = [markdown(step.text[-TAIL:])]
        for call in step.calls:
            if not (call.intent or call.result):
                continue
            parts.append(static.call_heading(call, soft(phrases.sign(call) if call.result else "running…")))
            printed = "".join(self._stream.outputs.get(call.call.id, deque()).copy())
            if text := call.result.text if call.result else redact(printed[-2 * TAIL :]):
                parts.append(output("\n".join(text[-TAIL:].splitlines()[-12:])))
        asked = approval.call if approval else None
        if rest := [c.call.name for c in step.calls if not (c.intent or c.result or c.call.id == asked)]:
            parts.append(f"<p>{soft('Still to come in this Step: ' + ', '.join(rest))}</p>")
        if self._log:
            later = self._log.story.items[self._done + 1 :]
            parts += [static.item_html(item, self._engine.session.store) for item in later]
        return "".join(parts)

    def _arriving(self) -> str:
        stream = self._stream
        status = stream.pieces.get("status", [""])[-1]
        text, arguments = stream.tail("text"), stream.tail("arguments")
        written = output(arguments.replace("\\n", "\n")) if arguments else ""
        return (markdown(text) if text else "") + written or (f"<p>{soft(status)}</p>" if status else "")

    def _status_html(self) -> str:
        turn, request = self._turn, self._stream.request
        facts = []
        if request:
            facts += [f"Step {request.step}", request.model]
            if window := turn.live and (turn.live.settings.context_window or request.window):
                facts.append(f"context {request.tokens / int(window):.0%} full")
        elif self._engine.session.drafting and turn.log:
            facts.append("replaying")
        facts.append(phrases.spending(turn.usage))
        if turn.live and not turn.approval:
            facts.append(f"{turn.live.seconds:.0f} s")
        state = phrases.state(turn.status, turn.approval)
        return f'<p><b role="status">{state}</b> {soft(" · ".join(filter(None, facts)))}</p>'

    def _draw_reasoning(self, step: Step | None) -> None:
        text = step.reply.reasoning[-TAIL:] if step else self._stream.tail("reasoning")
        self._thinking.children = [self._reasoning] if text else []
        if text:
            self._thoughts.value = frame(output(text))

    def _draw_card(self) -> None:
        approval, old = self._turn.approval, self._card
        if approval is (old.approval if old else None):
            return
        self._card = Card(approval, self._engine.decide, self._controls.listen) if approval else None
        self._asking.children = [self._card.widget] if self._card else []
        if old:
            old.close()
        self._publish()

    def _draw_queue(self) -> None:
        waiting = self._engine.inbox.waiting if self._turn.log else []
        for message in waiting:
            if message.id not in self._queue:
                self._queue[message.id] = self._queued_row(message)
        self._queued.children = [self._queue[message.id] for message in waiting]

    def _queued_row(self, message: Queued) -> Any:
        make = self._controls
        text = make.html(frame(static.said(f"{phrases.kind(message)}, queued: {message.text}")))
        withdraw = make.button("Withdraw", lambda: self._engine.withdraw(message))
        return make.row(make.column(text, css="na-grow"), withdraw)

    @background.there
    def _steer(self, text: str) -> None:
        if not text.strip():
            return
        try:
            if self._engine.turn is self._turn and self._turn.stopping_since == float("inf"):
                self._engine.interject(text, Brief())
            else:
                self._engine.inbox.accept("steer" if self._turn.log else "inject", text)
        except AgentError as error:
            self._fault.value = frame(f'<div class="na-bad">{words(str(error))}</div>')
        else:
            self._box.value = self._fault.value = ""
