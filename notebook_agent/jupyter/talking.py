"""Cells that talk to a running Turn: steers, notes, answers and Stop."""

from typing import cast

from ..errors import SettingError
from ..runtime import background
from ..runtime.approval import Decision, edited
from ..runtime.events import Event
from ..runtime.plugins import Scope
from ..runtime.turn import Brief
from ..session.entries import Delivered, Extent, Opened, Queued, Transition, Withdrawn
from ..widgets import phrases, static
from .flags import Command
from .front import Front, Show
from .workspace import Workspace

BY_HAND = "{} acts only when you submit it by hand, so it did nothing. Run this cell alone to use it."


class Talk:
    """Also a plugin, which keeps each message's cell up to date: queued, delivered or withdrawn."""

    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._engine = work.engine
        self._outlets: dict[str, Show] = {}

    def __call__(self, scope: Scope) -> None:
        scope.observe(self._observe)

    @background.there
    def steer(self, command: Command, front: Front) -> bool:
        """False if no Turn is there to take it."""
        turn = self._engine.turn
        if turn is None or turn.stopping_since != float("inf"):
            return False
        self._work.awareness.check_attachments(command.text)
        self._follow(self._engine.interject(command.text, Brief(cell=front.cell or ""))[0], front)
        return True

    @background.there
    def note(self, command: Command, front: Front) -> None:
        self._work.awareness.check_attachments(command.text)
        self._follow(
            self._engine.inject(command.text, pinned=command.verb == "--pin", cell=front.cell or ""), front
        )

    @background.there
    def control(self, command: Command, front: Front, on_arrival: bool) -> None:
        """In a kernel these count only on arrival, as later they would hit what was not yet showing."""
        engine, verb = self._engine, command.verb
        if front.arrival and not on_arrival and not (verb == "--withdraw" and front.arrival.by_hand):
            front.say(BY_HAND.format(verb))
        elif verb == "--withdraw":
            taken = [message for message in list(engine.session.pending.values()) if engine.withdraw(message)]
            front.say(*([f"Withdrawn: {phrases.brief(m.text)}" for m in taken] or ["Nothing is queued."]))
        elif verb == "--stop":
            front.say("Stopping the Turn." if engine.turn else "No Turn is running.")
            engine.cancel()
        elif not (approval := engine.approval) or not self._was_showing(front):
            front.say("Nothing was waiting for approval.")
        else:
            engine.decide(approval, self._decision(command))
            front.say(
                f"{'Approved' if verb == '--approve' else 'Denied'}: {phrases.brief(approval.preview.text)}"
            )

    def _was_showing(self, front: Front) -> bool:
        turn = self._engine.turn
        return not (front.arrival and turn) or turn.status.time <= front.arrival.time

    def _decision(self, command: Command) -> Decision:
        if command.verb == "--deny":
            return Decision(False, command.text.strip())
        word, _, replacement = command.text.partition("\n")
        approval = self._engine.approval
        if word.strip() == "edit" and replacement and approval and approval.tool:
            try:
                return edited(approval, replacement)
            except ValueError as error:
                raise SettingError(
                    f"The tool cannot take that edit, so the call still waits. {error}"
                ) from None
        if command.text.strip() not in ("", "once", "turn", "kernel"):
            raise SettingError(
                "After --approve, put nothing, once, turn, kernel, or edit with the new text below it."
            )
        return Decision(True, extent=cast(Extent, command.text.strip() or "call"))

    def _follow(self, message: Queued, front: Front) -> None:
        show = front.outlet()
        show(message_state(message, "queued"))
        if front.arrival:
            self._outlets[message.id] = show

    def _observe(self, event: Event) -> None:
        session = self._engine.session
        match event:
            case Delivered(messages=ids) | Opened(earlier=ids) if session.last_turn:
                self._settle(ids, f"delivered at Step {len(session.last_turn.story.steps) + 1}")
            case Withdrawn():
                self._settle((event.message,), "withdrawn")
            case Transition() if event.stop_reason:
                for id, show in self._outlets.items():
                    show(message_state(session.messages[id], "parked for the next Turn"))

    def _settle(self, ids: tuple[str, ...], state: str) -> None:
        for id in self._outlets.keys() & ids:
            self._outlets.pop(id)(message_state(self._engine.session.messages[id], state))


def message_state(message: Queued, state: str) -> static.Bundle:
    text = f"{phrases.kind(message)}, {state}."
    return static.bundle(static.soft(text), text)
