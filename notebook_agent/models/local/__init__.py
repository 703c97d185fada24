"""The embedded model: fetched once, then served by llama.cpp in a child process."""

from .cache import fetch, is_fetched
from .server import Server, serve

__all__ = ["Server", "fetch", "is_fetched", "serve"]
