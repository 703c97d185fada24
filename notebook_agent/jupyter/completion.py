"""Tab completion of flags, Turn names and attached variables."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

from .flags import FLAGS

_MAGIC = re.compile(r"\s*%%?agent\s")


def matcher(shell: Any, labels: Callable[[], Iterable[str]]) -> Any:
    def complete(context: CompletionContext) -> SimpleMatcherResult:
        before = context.text_until_cursor
        options: Iterable[str] = ()
        typed = re.split(r"[\s`]", before)[-1]
        on_magic_line = _MAGIC.match(before)
        if (on_magic_line or context.full_text.lstrip().startswith("%%agent")) and before.endswith(
            f"$`{typed}"
        ):
            from .variables import user_variables  # At the top, it would be most of what %load_ext costs.

            options = [f"{name}`" for name in user_variables(shell)]
        elif on_magic_line and re.search(r"(--from|--show|--diff( +\S+)?) +\S*$", before):
            options = labels()
        elif on_magic_line and typed.startswith("-"):
            options = FLAGS
        found = [SimpleCompletion(option, type="param") for option in options if option.startswith(typed)]
        return {"completions": found, "suppress": bool(found), "matched_fragment": typed}

    return context_matcher(identifier="notebook_agent")(complete)
