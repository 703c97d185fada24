"""Sends each command to the code that carries it out."""

from ..errors import AgentError
from ..runtime import background
from ..runtime.redact import redact_known
from . import looking
from .arrivals import Arrival
from .asking import ask, start_of, take_place
from .flags import Command
from .front import Front
from .gate import Gate
from .rerun import recorded_message
from .talking import Talk, message_state
from .workspace import Workspace

CONTROLS = {"--stop", "--approve", "--deny", "--withdraw"}
NOTES = {"--note", "--pin"}
LOOKS = {
    "--show": looking.show,
    "--status": looking.status,
    "--tree": looking.draw_tree,
    "--diff": looking.diff,
    "--context": looking.context,
    "--export": looking.save,
    "--code": looking.insert_code,
    "--save-skill": looking.insert_skill,
}
UNDONE = "undone"


class Desk:
    def __init__(self, work: Workspace, gate: Gate | None) -> None:
        self.work = work
        self._gate = gate
        self._engine = work.engine
        self._talk = Talk(work)
        self._engine.use(self._talk, "message cells")

    def run(self, command: Command, front: Front) -> None:
        """Carry out a command whose cell's turn has come."""
        verb, work = command.verb, self.work
        if self._show_if_recorded(command, front):
            return
        if verb in CONTROLS:
            self._talk.control(command, front, on_arrival=False)
        elif verb in NOTES:
            self._talk.note(command, front)
        elif verb in LOOKS:
            if work.session.turns:
                front.say(*work.remarks)
                work.remarks.clear()
            LOOKS[verb](command, front, work)
        elif verb == "--undo":
            self._undo(command, front)
        elif verb in ("--from", "--new"):
            self._move(command, front)
        elif verb == "--resume":
            self._resume(command, front)
        elif not (verb == "--steer" and self._talk.steer(command, front)):
            self._ask(command, front)

    def on_arrival(self, command: Command, arrival: Arrival) -> bool:
        turn, verb = self._engine.turn, command.verb
        front = Front(self.work.shell, self._gate, arrival, True, arrival.request.cell)
        if verb in CONTROLS:
            self._talk.control(command, front, on_arrival=True)
            return True
        if not (turn and turn.log) or arrival.time < turn.began:
            return False
        if self._show_if_recorded(command, front):
            return True
        if verb in NOTES:
            self._talk.note(command, front)
        elif verb == "--status":
            looking.status(command, front, self.work)
        elif verb == "--next" and self.may_queue(command, front.cell) and "--as" not in command:
            ask(command, front, self.work)
        else:
            is_steer = verb == "--steer" or (not command.flags and not self._has_turn(front.cell))
            return is_steer and self._talk.steer(command, front)
        return True

    def may_queue(self, command: Command, cell: str | None) -> bool:
        if command.verb not in ("", "--next") or not ("--bg" in command or "--next" in command):
            return False
        moves = command.flags.keys() & {"--from", "--new"}
        return (
            not moves
            and not self._has_turn(cell)
            and all(turn.prompt.text != command.text for turn in list(self.work.session.turns.values()))
        )

    def stop(self, by: str) -> None:
        self._engine.cancel(by)

    def _has_turn(self, cell: str | None) -> bool:
        """Running such a cell again is about its own Turn, even one that is still queued."""
        session = self.work.session
        queued = [message.cell for message in list(session.pending.values()) if message.kind == "follow_up"]
        return cell is not None and cell in (*queued, *(turn.cell for turn in list(session.turns.values())))

    def _show_if_recorded(self, command: Command, front: Front) -> bool:
        """A cell that once steered a Turn shows as delivered, and is not sent again."""
        plain = not command.flags or command.verb in {"--steer", *NOTES}
        if not plain or not (front.cell or front.queued):
            return False
        session, [text] = self.work.session, redact_known(command.text)
        start = start_of(command, front, self.work) or session.head
        if delivery := background.there(recorded_message)(session, text, front.cell, start):
            again = "" if front.queued else ". To send it again, use a new cell"
            front.show(message_state(delivery.message, f"delivered at Step {delivery.step}{again}"))
        return delivery is not None

    def _ask(self, command: Command, front: Front) -> None:
        # A magic inside a larger cell was not held by the gate.
        while (turn := self._engine.turn) and not self.may_queue(command, front.cell):
            turn.wait()
        if "--restore" in command:
            self._move(command, front)
        ask(command, front, self.work)
        if "--code" in command:
            looking.insert_code(command, front, self.work)

    def _move(self, command: Command, front: Front) -> None:
        label = command.value("--from")
        restored = self._engine.branch(label, restore="--restore" in command, force="--force" in command)
        take_place(front, self.work)
        where = (
            f"The conversation goes on after {label}."
            if label
            else "The next Turn starts a new conversation."
        )
        front.say(
            where,
            str(restored) if restored else "Variables and files stay as they are; --restore puts them back.",
        )

    def _resume(self, command: Command, front: Front) -> None:
        if label := command.value("--from"):
            self._engine.branch(label)
        last = self.work.session.last_turn
        self.work.remarks[:] = [remark for remark in self.work.remarks if "--resume" not in remark]
        if last is None or (last.answer is not None and last.end == self.work.session.head):
            front.say("There is nothing to resume: no Turn was left unfinished here.")
        else:
            ask(command, front, self.work)

    def _undo(self, command: Command, front: Front) -> None:
        session, cell = self.work.session, front.cell or ""
        last = session.last_turn
        undone = [turn for turn in session.turns.values() if turn.marks.get(UNDONE) == cell]
        if undone and last not in undone and (cell or front.queued):
            front.say(
                f"This cell undid Turn {undone[-1].label}, and undoes no other. Use a new cell for that."
            )
            return
        if last is None:
            raise AgentError("There is nothing to undo: no Turn leads to the head.")
        restored = self._engine.undo(force="--force" in command)
        background.there(session.mark)(last, UNDONE, cell)
        take_place(front, self.work)
        front.say(
            f"Undid Turn {last.label}. To bring it back: %agent --from {last.label} --restore", str(restored)
        )
