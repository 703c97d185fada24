"""Says how to install what a command lacks."""

from importlib.util import find_spec

from ..errors import SettingError


def require(*modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise SettingError(
                f'{module} is not installed. Add the extra: pip install ".[lab]" in a checkout.'
            )
