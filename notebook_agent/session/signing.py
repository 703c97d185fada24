"""Signs what this user let run, so that a downloaded or altered log carries no permission."""

import contextlib
import functools
import hmac
import json
import os
import secrets
import tempfile
from pathlib import Path

from platformdirs import user_data_path

from .turns import CallLog, TurnLog


def secret_path() -> Path:
    return Path(os.environ.get("NOTEBOOK_AGENT_DATA") or user_data_path("notebook-agent")) / "secret"


@functools.cache
def _secret(folder: str | None) -> bytes:
    """Read once per folder. Where none can be kept, it lasts for this process: later replays ask again."""
    path = secret_path()
    fresh = secrets.token_bytes(32)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not path.exists():
            # A link appears whole or not at all, so two first runs agree on one secret.
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:
                file.write(fresh)
                os.fsync(file.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(file.name, path)
        return path.read_bytes() or fresh
    return fresh


def sign(turn: TurnLog, call: CallLog) -> str:
    secret = _secret(os.environ.get("NOTEBOOK_AGENT_DATA"))
    subject = json.dumps([turn.id, turn.prompt.text, call.call.id, call.call.name, call.arguments])
    return hmac.digest(secret, subject.encode(), "sha256")[:16].hex()


def signature_mark(call: CallLog) -> str:
    """The mark that holds an approval given during a replay."""
    return f"signature:{call.call.id}"


def is_signed(turn: TurnLog, call: CallLog) -> bool:
    return sign(turn, call) in (call.intent and call.intent.signature, turn.marks.get(signature_mark(call)))
