"""Ollama drops the oldest messages of a long request and says nothing. So such a request is never sent."""

import re

from ..runtime.model import ModelError

SMALLEST_WINDOW = 4096
"""What Ollama gives a model on a small machine, and so what to assume when it does not say."""

_PICTURE = re.compile(r"data:image/\w+;base64,[A-Za-z0-9+/=]+")
_PICTURE_TOKENS = 1000
# Errs high: tokenizers join most whole words and much punctuation, but many split every digit.
_TOKEN = re.compile(r' ?[A-Za-z]{1,6}| {2,8}|\\?[^"]')


class TruncationGuard:
    """Counts a request's tokens: the server's figure for the part it has seen, an estimate for the rest."""

    def __init__(self) -> None:
        self._seen = b""
        self._tokens = 0

    def check(self, body: bytes, window: int) -> None:
        seen, tokens = (len(self._seen), self._tokens) if body.startswith(self._seen) else (0, 0)
        text, pictures = _PICTURE.subn("", body[seen:].decode())
        tokens += len(_TOKEN.findall(text)) + pictures * _PICTURE_TOKENS
        if tokens >= window:
            raise ModelError(
                f"The request may be {tokens:,} tokens long, and Ollama would silently drop what exceeds "
                f"{window:,}. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH.",
                "overflow",
            )

    def record(self, body: bytes, tokens: int) -> None:
        # Some versions count only the tokens that were not cached. No real text is this dense.
        if tokens * 8 >= len(_PICTURE.sub("", body.decode())):
            self._seen, self._tokens = body.removesuffix(b"]}"), tokens
