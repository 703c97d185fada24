"""Every setting, once: a keyword, a `%config AgentMagics` option and a NOTEBOOK_AGENT_ variable."""

import difflib
import json
import os
from typing import Any

from traitlets import Dict, Enum, Float, Int, TraitError, Unicode
from traitlets.config import Configurable

from ..errors import SettingError


class Options(Configurable):
    """The names, types and defaults."""

    model = Unicode(None, allow_none=True, help="provider:name, local or demo. Unset, one is chosen.")
    model_options = Dict(help="Extra request options, such as reasoning_effort or temperature.")
    session = Unicode(None, allow_none=True, help="The log's path. Unset, it is beside the notebook.")
    approval = Enum(["ask", "allow", "read-only"], "ask", help="What happens to a call with effects.")
    max_steps = Int(50, min=1, help="Model requests in one Turn.")
    max_seconds = Float(3600, min=0, help="A Turn's running time, without waits for the person.")
    max_total_tokens = Int(5_000_000, min=1, help="Input and output tokens in one Turn.")
    max_cost = Float(10, min=0, help="US dollars in one Turn, where the price is known.")
    context_window = Int(None, min=256, allow_none=True, help="In tokens. Unset, the model's own.")
    tool_timeout = Float(900, min=0, help="Seconds that a call may run, unless its tool says otherwise.")
    sandbox = Enum(["on", "off"], "on", help="Whether shell commands are confined.")
    undo_megabytes = Int(1024, min=0, help="Memory for the copies that undo needs.")


for _trait in Options.class_own_traits().values():
    _trait.tag(config=True)

NAMES = tuple(Options.class_trait_names(config=True))


class Settings(Options):
    """Values in force: those given, else the environment's, else the defaults. None means not given."""

    def __init__(self, **given: Any) -> None:
        super().__init__()
        for name in given.keys() - NAMES:
            close = difflib.get_close_matches(name, NAMES) or NAMES
            raise SettingError(f"There is no setting {name!r}. Try: {', '.join(close)}.")
        for name in NAMES:
            source, value = name, given.get(name)
            try:
                if value is None:
                    source = f"NOTEBOOK_AGENT_{name.upper()}"
                    if not (value := os.environ.get(source)):
                        continue
                    trait = self.traits()[name]
                    value = json.loads(value) if isinstance(trait, Dict) else trait.from_string(value)
                setattr(self, name, value)
            except (TraitError, ValueError):
                raise SettingError(f"{source} cannot be {value!r}. Give it {_expected(name)}.") from None


def _expected(name: str) -> str:
    trait = Options.class_traits()[name]
    least = getattr(trait, "min", None)
    return str(trait.info()) + ("" if least is None else f" of at least {least}")
