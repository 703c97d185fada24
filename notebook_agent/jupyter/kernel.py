"""All that touches ipykernel's internals. `Kernel.find` checks for them, and `remove` undoes it all."""

import logging
import threading
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Message = dict[str, Any]
Reply = dict[str, Any]
_THIS_KERNEL = uuid.uuid4().hex[:8]


@dataclass
class Request:
    """One cell that the front end asked to run. `date` is by the clock of the client `client`."""

    message: Message = field(repr=False)
    id: str
    client: str
    date: float
    code: str
    cell: str | None
    interactive: bool

    @classmethod
    def of(cls, message: Message) -> "Request":
        header, content = message["header"], message["content"]
        date = header["date"]
        cell = (message.get("metadata") or {}).get("cellId")
        if cell and cell.startswith("vscode-notebook-cell:"):
            # VS Code numbers cells anew whenever a file is opened, so its ids hold for one kernel at most.
            cell = f"{cell.rpartition('#')[2]}-{_THIS_KERNEL}"
        return cls(
            message,
            header["msg_id"],
            header["session"],
            (datetime.fromisoformat(date) if isinstance(date, str) else date).timestamp(),
            content["code"],
            cell,
            content.get("allow_stdin", False),
        )


Arrived = Callable[[Request], None]
Execute = Callable[[Request, Callable[[], Awaitable[Reply]]], Awaitable[Reply]]


class Outlet:
    """One output of one cell, which any thread can replace, even before the cell's turn has come."""

    def __init__(self, kernel: "Kernel", request: Request) -> None:
        self._kernel, self._request = kernel, request
        self._id: str | None = None
        self._lock = threading.Lock()

    def show(self, bundle: dict[str, Any]) -> None:
        with self._lock:
            kind = "update_display_data" if self._id else "display_data"
            self._id = self._id or uuid.uuid4().hex
            content = {"data": bundle, "metadata": {}, "transient": {"display_id": self._id}}
            if kind == "display_data" or self._request.interactive:
                self._kernel.send(kind, content, self._request.message)
            else:
                self._kernel.update_headless(content)

    def clear_cell(self) -> None:
        self._kernel.send("clear_output", {"wait": False}, self._request.message)


class Kernel:
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._stream = kernel.shell_stream
        self._ours: set[str] = set()
        self._busy_with: Message | None = None
        self._updates: list[dict[str, Any]] = []
        self._lock = threading.Lock()
        self._undo: list[Callable[[], object]] = []

    @classmethod
    def find(cls, shell: Any) -> "Kernel | None":
        kernel = getattr(shell, "kernel", None)
        needed = (
            "do_execute",
            "get_parent",
            "session",
            "iopub_socket",
            "comm_manager",
            "saved_sigint_handler",
        )
        stream = getattr(kernel, "shell_stream", None)
        complete = all(hasattr(kernel, name) for name in needed) and getattr(stream, "_recv_callback", None)
        return cls(kernel) if complete and threading.current_thread() is threading.main_thread() else None

    @property
    def hears_while_blocked(self) -> bool:
        """From ipykernel 7 on, requests and clicks arrive on a thread of their own."""
        return getattr(self._kernel, "shell_channel_thread", None) is not None

    def current(self) -> Request | None:
        message = self._kernel.get_parent("shell")
        return Request.of(message) if message.get("header", {}).get("msg_type") == "execute_request" else None

    def outlet(self, request: Request) -> Outlet:
        return Outlet(self, request)

    def send(self, kind: str, content: dict[str, Any], parent: Message) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, kind, content, parent=parent["header"])

    def update_headless(self, content: dict[str, Any] | None = None) -> None:
        """A headless runner hears only the cell that it is running, so updates go with that or the next."""
        with self._lock:
            self._updates += [content] if content else []
            while self._updates and self._busy_with:
                self.send("update_display_data", self._updates.pop(0), self._busy_with)

    def listen(self, comm: str) -> None:
        """For good, so that a message which is on its way when the widget closes is dropped quietly."""
        self._ours.add(comm)

    def fail(self, request: Request, name: str, text: str, reply: Reply | None = None) -> Reply:
        """Fail a cell with no traceback. Without a `reply` the cell never ran, and gets no number."""
        error = {"ename": name, "evalue": text, "traceback": [f"{name}: {text}"]}
        self.send("error", error, request.message)
        return {"execution_count": None, "payload": [], **(reply or {}), "status": "error", **error}

    def install(self, arrived: Arrived, execute: Execute, interrupted: Callable[..., None]) -> None:
        self._wrap_execute(execute)
        self._tap(arrived)
        # The kernel puts this handler back after each request, in place of ignoring SIGINT while idle.
        idle = self._kernel.saved_sigint_handler
        self._kernel.saved_sigint_handler = interrupted
        self._undo.append(lambda: setattr(self._kernel, "saved_sigint_handler", idle))

    def remove(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _wrap_execute(self, execute: Execute) -> None:
        kernel, original = self._kernel, self._kernel.do_execute
        shadowed = "do_execute" in vars(kernel)

        async def do_execute(code: str, silent: bool, *args: Any, **kwargs: Any) -> Reply:
            def run() -> Awaitable[Reply]:
                return original(code, silent, *args, **kwargs)  # type: ignore[no-any-return]

            request = self.current()
            if silent or not request or threading.current_thread() is not threading.main_thread():
                return await run()
            self._busy_with = request.message
            self.update_headless()
            try:
                return await execute(request, run)
            finally:
                with self._lock:
                    self._busy_with = None

        kernel.do_execute = do_execute
        self._undo.append(
            lambda: setattr(kernel, "do_execute", original) if shadowed else delattr(kernel, "do_execute")
        )

    def _tap(self, arrived: Arrived) -> None:
        stream, original = self._stream, self._stream._recv_callback

        def tap(frames: list[Any]) -> Any:
            try:
                if self._take(frames, arrived):
                    return None
            except Exception:
                logging.getLogger("notebook_agent").exception("A request could not be read on arrival.")
            return original(frames)

        # Only the callback changes, so this is safe from another thread than the stream's.
        stream._recv_callback = tap
        self._undo.append(lambda: setattr(stream, "_recv_callback", original))

    def _take(self, frames: list[Any], arrived: Arrived) -> bool:
        """True for a message to one of our widgets, which is handled here and not passed on."""
        session = self._kernel.session
        _, parts = session.feed_identities(frames, copy=False)
        # Without the content, this checks the signature and does not use it up.
        message = session.deserialize(parts, content=False, copy=False)
        header = message["header"]
        if header["msg_type"] not in ("execute_request", "comm_msg"):
            return False
        content = message["content"] = session.unpack(message["content"])
        if header["msg_type"] == "execute_request":
            if not content.get("silent") and not header.get("subshell_id"):
                arrived(Request.of(message))
            return False
        if content.get("comm_id") not in self._ours:
            return False
        try:
            # The comm's own handle_msg would fire IPython's execute events on this thread.
            comm = self._kernel.comm_manager.comms.get(content["comm_id"])
            if comm and comm._msg_callback:
                comm._msg_callback(session.deserialize(parts, content=True, copy=False))
        finally:
            # The browser holds back a widget's next update until it hears idle for this one.
            self.send("status", {"execution_state": "idle"}, message)
            with self._lock:
                if self._busy_with:
                    self.send("status", {"execution_state": "busy"}, self._busy_with)
        return True
