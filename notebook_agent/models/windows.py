"""Asking a server how many tokens it will read."""

from typing import TYPE_CHECKING, Any

from .providers import Endpoint

if TYPE_CHECKING:
    from .transport import Transport

_FIELDS = ("context_length", "context_window", "max_context_length", "max_model_len", "max_input_tokens")
OLLAMA_LOAD_SECONDS = 300.0


async def ask_window(transport: "Transport", endpoint: Endpoint, model: str) -> int | None:
    """The window that the model is loaded with, which can be far less than it was trained for."""
    if endpoint.ollama:
        # Only a loaded model is listed. A request with no prompt loads it.
        await transport.ask("/api/generate", {"model": model, "stream": False}, seconds=OLLAMA_LOAD_SECONDS)
        loaded = _find(_dig(await transport.ask("/api/ps"), "models"), model, f"{model}:latest")
        return _size(loaded.get("context_length"))
    if endpoint.provider.name == "lmstudio":
        listed = _find(_dig(await transport.ask("/api/v1/models"), "models"), model)
        return _size(_dig(listed, "loaded_instances", 0, "config", "context_length"))

    models = _dig(await transport.ask("models"), "data")
    listed = _find(models, model)
    if window := next(filter(None, (_size(listed.get(name)) for name in _FIELDS)), None):
        return window
    if endpoint.provider.name == "llamacpp" or _dig(models, 0, "owned_by") == "llamacpp":
        return _size(_dig(await transport.ask("/props"), "default_generation_settings", "n_ctx"))
    return None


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
