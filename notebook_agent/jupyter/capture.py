"""Collects all that agent code prints or displays, so that none of it lands in a user's cell."""

import base64
import contextlib
import functools
import io
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any

from IPython.core.displaypub import DisplayPublisher

from .variables import is_a

KEPT_BYTES = 1_500_000


def _with_png(formats: Callable[..., Any], value: Any, *args: Any, **kwargs: Any) -> Any:
    """A figure as PNG too, whichever format the person has chosen: SVG can hold scripts."""
    data, metadata = formats(value, *args, **kwargs)
    if is_a(value, "matplotlib.figure", "Figure") and not data.keys() & {"image/png", "image/jpeg"}:
        data["image/png"] = png_of(value)
    return data, metadata


def png_of(figure: Any) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")
    return picture.getvalue()


class Capture(DisplayPublisher):
    """Python's streams and the process's descriptors share one file, so output keeps its order."""

    def __init__(self, shell: Any, progress: Callable[[str], None]) -> None:
        super().__init__(shell=shell)  # type: ignore[no-untyped-call]
        self.text = ""
        self.displays: list[tuple[str, bytes]] = []
        self._progress = progress
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    def write(self, text: str) -> int:
        self._file.write(text.encode(errors="replace"))
        self._progress(text)
        return len(text)

    def publish(self, data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        picture = next((mime for mime in ("image/png", "image/jpeg") if mime in data), None)
        if picture:
            content = data[picture]
            self.displays.append(
                (picture, base64.b64decode(content) if isinstance(content, str) else content)
            )
            self.write("[figure shown]\n")
            return
        if "<table" in data.get("text/html", ""):
            self.displays.append(("text/html", data["text/html"].encode(errors="replace")))
        if text := data.get("text/markdown") or data.get("text/plain"):
            self.write(f"{text}\n")
        if rich := [
            mime
            for mime in data
            if mime.startswith(("image/", "application/vnd.plotly", "application/vnd.vega"))
        ]:
            self.write(
                f"[{rich[0]} output cannot be shown here. Assign it to a variable for the user to display.]\n"
            )

    def clear_output(self, wait: bool = False) -> None:
        """The model needs all of the output."""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        shell: Any = self.shell
        with contextlib.ExitStack() as undo:
            undo.callback(self._read)
            undo.callback(setattr, shell, "display_pub", shell.display_pub)
            shell.display_pub = self
            undo.callback(delattr, shell.display_formatter, "format")
            shell.display_formatter.format = functools.partial(_with_png, shell.display_formatter.format)
            others = set(threading.enumerate()) - {threading.current_thread()}
            for stream in (sys.stdout, sys.stderr):
                self._divert(stream, others, undo)
            for descriptor in (1, 2):
                saved = os.dup(descriptor)
                undo.callback(os.close, saved)
                undo.callback(os.dup2, saved, descriptor)
                os.dup2(self._file.fileno(), descriptor)
            yield

    def _divert(self, stream: Any, others: set[threading.Thread], undo: contextlib.ExitStack) -> None:
        """Patches the stream itself, as logging handlers hold on to it. The person's threads pass through."""
        stream.flush()
        original = stream.write
        if "write" in vars(stream):
            undo.callback(setattr, stream, "write", original)
        else:
            undo.callback(delattr, stream, "write")
        stream.write = lambda text: (original if threading.current_thread() in others else self.write)(text)

    def _read(self) -> None:
        with self._file as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            data = file.read(KEPT_BYTES)
            if skipped := max(size - 2 * KEPT_BYTES, 0):
                data += b"\n[%d bytes were not kept]\n" % skipped
                file.seek(skipped, os.SEEK_CUR)
            self.text = (data + file.read(KEPT_BYTES)).decode(errors="replace").replace("\r\n", "\n")
