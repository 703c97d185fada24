"""The check for the packages of the `local` extra."""

from importlib.util import find_spec

from ...errors import SettingError


def require(*modules: str) -> None:
    """Raise unless all of the modules are installed. None of them is imported."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise SettingError(
            f"The local model needs packages that are not installed: {', '.join(missing)}. "
            'Run pip install ".[local]" in a checkout of notebook-agent.'
        )
