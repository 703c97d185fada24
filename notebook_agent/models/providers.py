"""The table of providers, and where the environment says that each one is."""

import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal
from urllib.parse import urlsplit

from ..runtime.model import ModelError

Wire = Literal["chat", "responses", "messages"]


@dataclass(frozen=True, eq=False)
class Provider:
    name: str
    url: str = ""
    key_variable: str = ""
    url_variable: str = ""
    wire: Wire = "chat"
    default: str = ""
    """The model to use when none is set and this provider's key is."""
    catalog: str = ""
    """Its id in genai-prices."""
    url_suffix: str = ""
    """What people leave off the URL, because the provider's own clients add it."""
    self_hosted: bool = False
    images: bool = True
    cap_field: str = "max_tokens"
    """What its Chat Completions calls the output cap. The other name is refused or silently ignored."""


# fmt: off
_TABLE = (
    Provider("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", wire="responses",
             default="gpt-6.2-sol", catalog="openai", cap_field="max_completion_tokens"),
    Provider("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL",
             wire="messages", default="claude-sonnet-5-6", catalog="anthropic", url_suffix="/v1"),
    Provider("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL",
             default="deepseek-flash", catalog="deepseek", images=False),
    Provider("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY",
             "GEMINI_BASE_URL", default="gemini-3.8-flash", catalog="google"),
    Provider("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL",
             default="anthropic/claude-sonnet-5.6", catalog="openrouter"),
    Provider("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "GROQ_BASE_URL",
             default="openai/gpt-oss-120b", catalog="groq", url_suffix="/openai/v1"),
    Provider("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "MISTRAL_BASE_URL",
             default="mistral-medium-3-5", catalog="mistral", url_suffix="/v1"),
    Provider("azure", "", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", wire="responses",
             catalog="azure", url_suffix="/openai/v1", cap_field="max_completion_tokens"),
    Provider("ollama", "http://localhost:11434/v1", "OLLAMA_API_KEY", "OLLAMA_BASE_URL",
             url_suffix="/v1", self_hosted=True),
    Provider("vllm", "http://localhost:8000/v1", "VLLM_API_KEY", "VLLM_BASE_URL",
             url_suffix="/v1", self_hosted=True),
    Provider("llamacpp", "http://localhost:9931/v1", "LLAMA_API_KEY", "LLAMA_BASE_URL",
             url_suffix="/v1", self_hosted=True),
    Provider("lmstudio", "http://localhost:1234/v1", "LM_API_TOKEN", "LMSTUDIO_BASE_URL",
             url_suffix="/v1", self_hosted=True),
)
# fmt: on
PROVIDERS: Mapping[str, Provider] = {provider.name: provider for provider in _TABLE}


def compatible(url: str) -> Provider:
    """Any server that speaks Chat Completions. It is never sent another provider's key."""
    return Provider("compatible", url, "NOTEBOOK_AGENT_API_KEY")


@dataclass(frozen=True)
class Endpoint:
    """Where one request goes, and in which format."""

    provider: Provider
    url: str
    wire: Wire
    key: str = field(default="", repr=False)

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @cached_property
    def shown(self) -> str:
        """The URL without the parts that can hold a secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @cached_property
    def loopback(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost" or self.host.endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    @cached_property
    def ollama(self) -> bool:
        return self.provider.name == "ollama" or urlsplit(self.url).port == 11434

    def at(self, path: str) -> str:
        """The URL of `path`. A leading slash starts from above the API's `/v1`."""
        base, mark, query = self.url.partition("?")
        base = base.removesuffix("/v1") if path.startswith("/") else base + "/"
        return base + path + mark + query


def locate(provider: Provider, wire: Wire | None = None) -> Endpoint:
    """Read the environment afresh, so that a corrected key or URL needs no restart."""
    url = os.environ.get(provider.url_variable, "").strip() or provider.url
    return _endpoint(provider, wire, url, os.environ.get(provider.key_variable, "").strip())


@lru_cache(maxsize=16)
def _endpoint(provider: Provider, wire: Wire | None, url: str, key: str) -> Endpoint:
    if not is_url(url):
        example = provider.url or "https://NAME.openai.azure.com"
        raise ModelError(f"{provider.url_variable} does not hold a URL. Set it to one such as {example}.")
    base, mark, query = url.partition("?")
    url = base.rstrip("/").removesuffix(provider.url_suffix) + provider.url_suffix + mark + query

    host = urlsplit(url).hostname or ""
    at_home = not provider.url or f".{host}".endswith(f".{urlsplit(provider.url).hostname}")
    if provider.name == "openai" and not at_home:
        provider = _OPENAI_ELSEWHERE
    if not key and at_home and provider.catalog:
        raise ModelError(f"{provider.key_variable} is not set. Set it to your {provider.name} key.")
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{provider.key_variable} holds a character that no key has. Copy the key again.")
    return Endpoint(provider, url, wire or provider.wire, key)


# Other servers borrow OpenAI's variables, but not its Responses API, its prices or its field names.
_OPENAI_ELSEWHERE = Provider("openai", key_variable="OPENAI_API_KEY", url_variable="OPENAI_BASE_URL")


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
