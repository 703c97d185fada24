"""An agent harness that lives in a Jupyter kernel. Start with `%load_ext notebook_agent`, or `Agent`."""

from typing import Any

import lazy_loader

# The stub beside this file lists the public names. Each is imported when first used, so loading is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def load_ipython_extension(shell: Any) -> None:
    from .jupyter import extension

    extension.load(shell, lambda *args, **kwargs: __getattr__("Agent")(*args, **kwargs))


def unload_ipython_extension(shell: Any) -> None:
    from .jupyter import extension

    extension.unload()
