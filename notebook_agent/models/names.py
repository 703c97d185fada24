"""What a model's name can say, and which model is used when none is named."""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from ..errors import SettingError
from ..runtime.model import Model
from .providers import PROVIDERS, Wire, compatible, is_url

_WIRES: Mapping[str, Wire] = {"chat": "chat", "responses": "responses", "messages": "messages"}
_OTHER_NAMES = {"google": "gemini", "claude": "anthropic", "gpt": "openai", "llama.cpp": "llamacpp"}
_FORMS = "PROVIDER:NAME, NAME@URL, local or demo"


def resolve(
    spec: str | None, *, context_window: int | None = None, options: Mapping[str, Any] | None = None
) -> Model:
    """The model for `provider:name`, `name@url`, `local`, `local:source` or `demo`; for None, see `choose`.

    `options` are added to each request, such as `{"reasoning_effort": "low"}`.
    """
    spec = (spec or "").strip() or choose()[0]
    if context_window is not None and context_window < 1:
        raise SettingError(f"context_window is {context_window}. Give a number of tokens, or leave it unset.")
    if spec == "demo":
        from .scripted import demo

        return demo()

    from .wire import WireModel

    settings: dict[str, Any] = {"context_window": context_window, "options": options}
    if match := re.fullmatch(r"(.+?)@(https?://.*)", spec):
        return WireModel(spec, compatible(_plain_url(match[2])), match[1], **settings)
    if "://" in spec:
        raise SettingError("A URL needs a model's name before it, as in NAME@http://localhost:8000/v1.")

    prefix, _, name = spec.partition(":")
    if prefix == "local":
        from .embedded import LocalModel

        return LocalModel(name, **settings)

    stem, _, suffix = prefix.rpartition("-")
    wire = _WIRES.get(suffix)
    provider = PROVIDERS.get(stem if wire else prefix)
    if provider is None:
        raise _unknown(prefix, name)
    if not (name := name.strip() or provider.default):
        raise SettingError(f"{prefix} has no default model. Name one, as in {prefix}:NAME.")
    return WireModel(f"{prefix}:{name}", provider, name, wire=wire, **settings)


def choose() -> tuple[str, str]:
    """The model to use when none is set, and a sentence that says which and why."""
    hosted = [provider for provider in PROVIDERS.values() if provider.default]
    for provider in hosted:
        if os.environ.get(provider.key_variable, "").strip():
            spec = f"{provider.name}:{provider.default}"
            return spec, f"Using {spec}, because no model is set and {provider.key_variable} is."

    from . import local

    if local.is_fetched():
        return "local", "Using the local model, because no model and no provider's key is set."
    raise SettingError(
        "No model is set. Do one of these:\n"
        f"- Set a provider's key: {', '.join(provider.key_variable for provider in hosted)}.\n"
        "- Run `notebook-agent fetch` to get the local model, which needs no key (a 6.2 GB download).\n"
        '- Name a model, as in %config AgentMagics.model = "ollama:NAME" or Agent("NAME@URL").\n'
        '- Look around with the scripted model: %config AgentMagics.model = "demo".'
    )


def _plain_url(url: str) -> str:
    # The name is shown and logged, so the URL is kept out of these messages and may hold no secret.
    if not is_url(url):
        raise SettingError("The model's URL cannot be read. Write it like NAME@http://localhost:8000/v1.")
    if "@" in url or "?" in url:
        raise SettingError(
            "A model's URL is logged, so it cannot have a password or a query. "
            "Put the key in NOTEBOOK_AGENT_API_KEY, or the URL in OPENAI_BASE_URL with openai:NAME."
        )
    return url


def _unknown(prefix: str, name: str) -> SettingError:
    known = {word: word for word in (*PROVIDERS, "openai-responses", "local", "demo")} | _OTHER_NAMES
    family = known.get(prefix.lower().partition("-")[0]) if not name else None
    if family in PROVIDERS and "-" in prefix:
        guesses = [f"{family}:{prefix}"]
    else:
        near = dict.fromkeys(known[word] for word in get_close_matches(prefix.lower(), known, n=2))
        guesses = [f"{word}:{name}" if name and word != "demo" else word for word in near]
    hint = f" Did you mean {' or '.join(guesses)}?" if guesses else ""
    return SettingError(
        f"There is no provider called {prefix!r}.{hint} "
        f"A model is {_FORMS}; the providers are {', '.join(PROVIDERS)}."
    )
