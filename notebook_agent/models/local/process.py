"""Starting and ending the server's process."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from ...errors import SettingError


class Process:
    """A running `child.py` that has loaded its model and listens on `port`."""

    def __init__(self, path: Path, template: str, context_window: int, key: str) -> None:
        settings = {
            "path": str(path),
            "template": template,
            "context_window": context_window,
            "key": key,
            "parent": os.getpid(),
        }
        with tempfile.TemporaryFile() as output:
            self._child = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                # Threads that spin for long while they wait would take the cores from the notebook's work.
                env={"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "10000", **os.environ},
                # Jupyter interrupts a kernel's whole process group. These are for POSIX and for Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            try:
                self.port = self._introduce(json.dumps(settings))
            except (EOFError, OSError):
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(5)  # It may not have written its last words yet.
                self.close()
                output.seek(0)
                lines = output.read().decode(errors="replace").splitlines()[-10:]
                raise SettingError(
                    f"The local server could not load {path} (exit code {self._child.returncode}). "
                    "If the file is damaged, delete it and fetch it again; if memory ran out, lower "
                    "context_window or choose a smaller model. The server said:\n"
                    + ("\n".join(lines) or "nothing")
                ) from None
            except BaseException:
                self.close()
                raise

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        for pipe in filter(None, [self._child.stdin, self._child.stdout]):
            with suppress(OSError):
                pipe.close()

    def _introduce(self, settings: str) -> int:
        assert self._child.stdin and self._child.stdout
        self._child.stdin.write(f"{settings}\n".encode())
        self._child.stdin.flush()
        for line in self._child.stdout:
            if line.startswith(b"port "):
                return int(line.split()[1])
        raise EOFError
