"""From a model's name to a `Model`. Nothing here uses the network or imports an SDK."""

from .names import choose, resolve

__all__ = ["choose", "resolve"]
