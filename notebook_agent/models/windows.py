"""Asking a server how many tokens it will read."""

import json
from typing import TYPE_CHECKING, Any

from .failures import Complaint
from .providers import Endpoint

if TYPE_CHECKING:
    from .transport import Transport

_FIELDS = ("context_length", "context_window", "max_context_length", "max_model_len", "max_input_tokens")
OLLAMA_LOAD_SECONDS = 300.0


async def ask_window(transport: "Transport", endpoint: Endpoint, model: str) -> int | None:
    """The window that the model is loaded with, which can be far less than it was trained for."""
    if endpoint.ollama:
        await _load_in_ollama(transport, model)
        loaded = _find(_dig(await transport.get("/api/ps"), "models"), model, f"{model}:latest")
        return _size(loaded.get("context_length"))
    if endpoint.provider.name == "lmstudio":
        listed = _find(_dig(await transport.get("/api/v1/models"), "models"), model)
        return _size(_dig(listed, "loaded_instances", 0, "config", "context_length"))

    models = _dig(await transport.get("models"), "data")
    listed = _find(models, model)
    if window := next(filter(None, (_size(listed.get(name)) for name in _FIELDS)), None):
        return window
    if endpoint.provider.name == "llamacpp" or _dig(models, 0, "owned_by") == "llamacpp":
        return _size(_dig(await transport.get("/props"), "default_generation_settings", "n_ctx"))
    return None


async def _load_in_ollama(transport: "Transport", model: str) -> None:
    """Only a loaded model has a window to report. A request with no prompt loads it."""
    body = json.dumps({"model": model, "stream": False}).encode()
    try:
        await transport.stream("/api/generate", body, lambda event: True, OLLAMA_LOAD_SECONDS)
    except Complaint as complaint:
        # A complaint that does not name the model is from a proxy that passes on /v1 alone.
        if model.lower() in complaint.said:
            raise


def _find(models: Any, *names: str) -> dict[str, Any]:
    for model in models if isinstance(models, list) else ():
        if any(_dig(model, field) in names for field in ("id", "name", "key")):
            return dict(model)
    return {}


def _dig(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _size(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
