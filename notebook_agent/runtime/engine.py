"""Runs Turns one at a time on a Session. Every public method is safe to call from any thread."""

import asyncio
import concurrent.futures
import contextvars
import logging
from collections import deque
from dataclasses import replace
from typing import Self

from ..errors import AgentError, SessionError, SettingError
from ..session.entries import Extent, Queued, State, StopReason, Transition
from ..session.moving import check_related, move
from ..session.tree import Session
from ..session.turns import TurnLog
from .approval import Approval, Approver, Decision
from .background import is_current, there
from .driver import CHECKED_MARK, TOOLS_MARK, Driver, as_stop, chosen_tools, ending, note_crash
from .events import Event
from .inbox import Inbox
from .journal import Restored
from .live import Shared, Stop
from .pause import Pause
from .plugins import Plugin, Registry, Scope, installed, load
from .settings import Settings
from .turn import Brief, Turn, check_may_wait

CLEANUP_SECONDS = 10
PARKED = "The Turn before this one did not complete. The message is parked, and goes with the next Turn."


class Engine:
    def __init__(self, session: Session, settings: Settings, approver: Approver | None = None) -> None:
        self.session = session
        self.inbox = Inbox(session)
        self.shared = Shared(session, self.inbox, settings, approver, self._emit)
        self.registry = Registry()
        self._own_store = session.store
        self._driver: Driver | None = None
        self._waiting: deque[Turn] = deque()
        self._left: set[TurnLog] = set()
        self._task: asyncio.Task[None] | None = None
        self._cancelled: Driver | None = None
        self._closed = False
        session.on_entry = self._emit

    @property
    def turn(self) -> Turn | None:
        """The Turn that is running."""
        driver = self._driver
        return driver.turn if driver else None

    @property
    def approval(self) -> Approval | None:
        """The question that the running Turn waits on."""
        turn = self.turn
        return turn.approval if turn else None

    @there
    def submit(self, prompt: str, brief: Brief) -> Turn:
        """Queue a Turn. A replay or a resume brings its own prompt."""
        self._check_open()
        chosen_tools(self.registry.parts | brief.scope.parts, brief.tools)
        if record := brief.resume or next(iter(brief.records), None):
            return self._queue(record.prompt, brief)
        return self._queue(self.inbox.accept("follow_up", prompt, brief.cell), brief)

    @there
    def interject(self, text: str, brief: Brief) -> tuple[Queued, Turn]:
        """Steer the running Turn, or open one as `brief` says. Returns the message and its Turn."""
        self._check_open()
        message, driver = self.inbox.accept("steer", text, brief.cell), self._driver
        if driver is None or driver.live.stopping:
            return message, self._waiting[0] if self._waiting else self._queue(message, brief)
        if approval := driver.live.approval:
            driver.live.decide(approval, Decision(isinstance(approval, Pause), message.text, by="steer"))
        return message, driver.turn

    def steer(self, text: str) -> Turn:
        """Reach the running Turn before its next request. If none runs, this opens one."""
        return self.interject(text, Brief())[1]

    @there
    def inject(self, text: str, *, pinned: bool = False, cell: str | None = None) -> Queued:
        """Add a note to the next request that happens anyway. A pinned one survives compaction."""
        self._check_open()
        return self.inbox.accept("inject", text, cell, pinned)

    @there
    def withdraw(self, message: Queued) -> bool:
        """Take back a message. False if it was already delivered."""
        self._check_open()
        withdrawn = self.inbox.withdraw(message.id)
        for turn in [turn for turn in self._waiting if turn.message.id == message.id]:
            self._drop(turn, Stop(StopReason.CANCELLED, "The message was withdrawn.", "person"))
        return withdrawn

    @there
    def cancel(self, by: str = "person") -> None:
        """Stop the running Turn, and park whatever is queued."""
        self._park()
        for cancel in list(self.shared.on_cancel):
            cancel()
        if self._driver:
            self._cancelled = self._driver
            why = "Interrupted." if by == "interrupt" else "Stopped."
            self._driver.stop(Stop(StopReason.CANCELLED, why, by))

    def approve(self, extent: Extent = "call") -> bool:
        """Approve the call that is waiting. False if none is."""
        return self.decide(self.approval, Decision(True, extent=extent))

    def deny(self, reason: str = "") -> bool:
        """Deny the call that is waiting. False if none is."""
        return self.decide(self.approval, Decision(False, reason))

    @there
    def decide(self, approval: Approval | None, decision: Decision) -> bool:
        """Answer this question and no later one."""
        return bool(approval and self._driver and self._driver.live.decide(approval, decision))

    @there
    def resumption(self, brief: Brief) -> Brief:
        """The Brief that goes on from the head. From a Step inside a Turn, that is a new branch."""
        self._check_idle("resume")
        log, head = self.session.last_turn, self.session.head
        if log and brief.tools is None and TOOLS_MARK in log.marks:
            brief = replace(brief, tools=tuple(log.marks[TOOLS_MARK].split()))
        if log is None or (head == log.end and log.stop_reason is StopReason.COMPLETED):
            raise AgentError("There is nothing to resume: no Turn was left unfinished here.")
        if CHECKED_MARK in log.marks and not (self.registry.parts | brief.scope.parts).checks:
            raise SettingError(
                "This Turn has a check, and none is ever taken from a log. "
                "Give it again, with resume(verify=...) or --resume --verify."
            )
        return replace(brief, resume=log) if head == log.end else replace(brief, records=(log,), until=head)

    def branch(self, label: str | None, *, restore: bool = False, force: bool = False) -> Restored | None:
        """Continue after the Turn with this name or id (`NAME:N` for its Step N; None for a new start).

        With `restore`, variables and files are put back too; `force` overwrites later changes to them.
        """
        entered = self._move(self.session.find(label)[1] if label else self.session.root)
        if not restore:
            return None
        here = set(self.session.branch())
        left = sorted(self._left - here, key=lambda turn: turn.opened.time)
        return self.shared.journal.restore(left, entered, force)

    def undo(self, *, force: bool = False) -> Restored:
        """Take back the last Turn, and what it changed. `branch(label, restore=True)` brings it back."""
        if not (last := self.session.last_turn):
            raise AgentError("There is nothing to undo: no Turn leads to the head.")
        self._move(last.opened.parent or "")
        return self.shared.journal.restore([last], [], force)

    def use(self, plugin: Plugin | str, name: str | None = None) -> Plugin:
        """Load a plugin, in place of any with its name. It takes effect at the next Step.

        A string names a plugin that an installed package offers.
        """
        if isinstance(plugin, str):
            return self.use(installed(plugin), name or plugin)
        name = name or getattr(plugin, "__name__", None)
        if not name or name == "<lambda>":
            raise SettingError("A plugin needs a name. Use a def, or call use(plugin, name=...).")
        self._check_open()
        self._install(name, load(plugin))
        return plugin

    def unload(self, name: str) -> None:
        """Undo all that a plugin registered."""
        self._install(name, None)

    def close(self) -> None:
        """Stop the running Turn, unload the plugins and release the log."""
        check_may_wait(self.session, blocking=self.turn is not None)
        if turn := self._shut():
            turn.wait()
        self._release()
        if not is_current():
            concurrent.futures.wait(self.registry.closing, CLEANUP_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @there
    def _install(self, name: str, scope: Scope | None) -> None:
        store = self.registry.storage_after(name, scope)
        try:
            if store is not self.registry.parts.storage:
                (check_related if self._driver else move)(self.session, store or self._own_store)
        except Exception:
            if scope:
                scope.close()
            raise
        if scope:
            self.registry.put(name, scope)
        else:
            self.registry.remove(name)
        if not self._driver:
            self.registry.clean_up(self.session.store)

    def _settle_storage(self) -> None:
        """Nobody waits for this move. If it fails, the session stays whole where it is."""
        try:
            move(self.session, self.registry.parts.storage or self._own_store)
        except Exception as error:
            logging.getLogger("notebook_agent").error("The session's storage did not change. %s", error)

    @there
    def _shut(self) -> Turn | None:
        self._closed = True
        self.cancel("close")
        return self.turn

    @there
    def _release(self) -> None:
        for name in reversed(list(self.registry.scopes)):
            self.registry.remove(name)
            self.registry.clean_up(self.session.store)
        self._settle_storage()
        self.registry.clean_up(None)
        self._own_store.close()

    @there
    def _move(self, entry: str) -> list[TurnLog]:
        """Returns the Turns that lead to the new head and did not lead to the old one."""
        self._check_idle("branch")
        old = self._leave()
        self.session.move(entry)
        return [turn for turn in self.session.branch() if turn not in old]

    def _leave(self) -> set[TurnLog]:
        branch = set(self.session.branch())
        self._left |= branch
        return branch

    def _check_open(self) -> None:
        if self._closed:
            raise AgentError("This agent is closed. Make a new one on the same session to go on.")

    def _check_idle(self, verb: str) -> None:
        self._check_open()
        if self._driver:
            raise AgentError(f"Cannot {verb} while a Turn is running. Wait for it, or stop it first.")
        note_crash(self.session)

    def _queue(self, message: Queued, brief: Brief) -> Turn:
        turn = Turn(message, brief, self.session, self._stop)
        turn.ahead = self._waiting[-1] if self._waiting else self.turn
        self.inbox.reserved.add(message.id)
        self._waiting.append(turn)
        self._advance()
        return turn

    @there
    def _stop(self, turn: Turn, by: str) -> None:
        if turn is self.turn or (by == "interrupt" and not turn.done):
            self.cancel(by)
        elif turn in self._waiting:
            self.withdraw(turn.message)

    def _drop(self, turn: Turn, stop: Stop) -> None:
        self._waiting.remove(turn)
        self._end(turn, ending(stop))

    def _end(self, turn: Turn, end: Transition) -> None:
        self.inbox.reserved.discard(turn.message.id)
        turn.ended.set_result(end)
        turn.brief.scope.close()

    def _park(self) -> None:
        for turn in list(self._waiting):
            self._drop(turn, Stop(StopReason.CANCELLED, PARKED))

    def _advance(self) -> None:
        if self._driver or not self._waiting:
            return
        turn = self._waiting[0]
        self.shared.journal.limit = self.shared.settings.undo_megabytes * 2**20
        try:
            note_crash(self.session)
            if start := turn.brief.resume.end if turn.brief.resume else turn.brief.parent:
                self._move(start)
            elif turn.brief.records:
                self._leave()
            self._driver = Driver(turn, self.shared, self.registry, self._left)
        except SessionError as error:
            self._drop(turn, as_stop(error))
            self._park()
        else:
            self._waiting.popleft().ahead = None
            self._task = asyncio.create_task(self._drive(self._driver), context=contextvars.Context())

    async def _drive(self, driver: Driver) -> None:
        end = await driver.drive()
        self._driver = None
        self._settle_storage()
        self.registry.clean_up(self.session.store)
        # A cancel has parked the queue already, and what came after it is meant to run.
        if end.state is not State.SUCCEEDED and driver is not self._cancelled:
            self._park()
        self._end(driver.turn, end)
        self._advance()

    def _emit(self, event: Event) -> None:
        for observer in (self._driver or self.registry).parts.observers:
            try:
                observer(event)
            except (Exception, SystemExit):
                logging.getLogger("notebook_agent").exception("An observer failed, and was ignored.")
