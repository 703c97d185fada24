"""Takes credentials out of text before it is logged, shown or sent."""

import functools
import json
import os
import re

MARK = "[redacted]"
_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(_|$)|PASSWORD$", re.IGNORECASE
)
_NOT_THE_SECRET = re.compile(r"_(FILE|PATH|DIR|URL|URI|NAME|TYPE)$", re.IGNORECASE)
# Each starts with a literal, which the regex engine finds at memchr speed in large output.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"()sk-(?<![\w-]sk-)[\w-]{20,}",
        r"()gh[pousr]_[A-Za-z0-9]{30,}",
        r"()github_pat_\w{30,}",
        r"()gsk_[A-Za-z0-9]{30,}",
        r"()hf_[A-Za-z0-9]{30,}",
        r"()xox[abprs]-[\w-]{10,}",
        r"()AKIA[A-Z0-9]{16}",
        r"()AIza[\w-]{35}",
        r"()eyJ(?<![\w-]eyJ)[\w-]{10,}+\.[\w-]{10,}+\.[\w-]{10,}",
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
        r"(Bearer )[\w.~+/=-]{20,}",
        r"(://[^\s:/@]{1,100}:)[^\s/@{]{1,200}(?=@)",
    )
]
_ASSIGNED = re.compile(
    r"""((?:password|passwd|secret|api_?key|access_?key|token)["']?\]?\s{0,3}[=:]\s{0,3}["'])[^"'\s{]{6,200}(?=["'])""",
    re.IGNORECASE,
)


@functools.cache
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET.search(name)


def _secrets() -> list[str]:
    # Decoding the environment took a sixth of a Step, and its raw form shows whether it has changed.
    return _secrets_in(tuple(getattr(os.environ, "_data", os.environ).items()))


@functools.lru_cache(1)
def _secrets_in(environment: object) -> list[str]:
    """Short values, plain words and paths are left alone: hiding each "postgres" would corrupt code."""
    values = (os.environ.get(name, "").strip() for name in filter(is_secret_name, os.environ))
    kept = [v for v in values if len(v) >= (16 if v.isalpha() else 8) and not v.startswith(("/", "~/"))]
    escaped = (json.dumps(value, ensure_ascii=False)[1:-1] for value in kept)
    return sorted({*kept, *escaped}, key=len, reverse=True)


def redact_known(*texts: str) -> list[str]:
    """Hide the values of secret environment variables. For words that must otherwise stay exact."""
    # A lone surrogate can be neither logged nor sent.
    cleaned = [text.encode(errors="replace").decode() for text in texts]
    for secret in _secrets():
        cleaned = [text.replace(secret, MARK) for text in cleaned]
    return cleaned


def redact(text: str) -> str:
    """Hide those, and whatever has the shape of a credential."""
    [text] = redact_known(text)
    for secret in _secrets():
        # A table or a repr cuts long text short, and most of a key is still a leak.
        if len(secret) >= 20 and secret[:12] in text:
            rest = "".join(f"(?:{re.escape(c)}" for c in secret[12:100]) + ")?" * len(secret[12:100])
            text = re.sub(re.escape(secret[:12]) + rest, MARK, text)
    for shape in _SHAPES:
        text = shape.sub(_hidden, text)
    lower = text.lower()
    if any(word in lower for word in ("passw", "secret", "key", "token")):
        text = _ASSIGNED.sub(_hidden, text)
    return text


def _hidden(match: re.Match[str]) -> str:
    return match[1] + MARK
