"""Says how a call changed the variables, as in `clean: 1,204 → 1,187 rows`."""

import inspect
from collections.abc import Mapping
from typing import Any

from .checkpoints import ABSENT
from .variables import is_array, is_frame

MAX_LISTED = 12


def describe(before: Mapping[str, dict[str, int] | None], space: Mapping[str, Any]) -> tuple[str, ...]:
    """`before` has the earlier shape of each variable that differs."""
    names = [name for name in sorted(before) if not inspect.ismodule(space.get(name))]
    lines = [f"{name}: {_change(before[name], space.get(name, ABSENT))}" for name in names[:MAX_LISTED]]
    more = len(names) - len(lines)
    return (*lines, f"and {more:,} more variables") if more else tuple(lines)


def shape(value: Any) -> dict[str, int] | None:
    """Counts by unit; None for a name that is not bound."""
    if value is ABSENT:
        return None
    if is_frame(value):
        return dict(zip(("rows", "columns"), value.shape, strict=True))
    if is_array(value) and value.shape:
        return {"rows": value.shape[0]}
    return {"items": len(value)} if type(value) in (list, dict, set, tuple) else {}


def _change(old: dict[str, int] | None, value: Any) -> str:
    new = shape(value)
    if new is None:
        return "deleted"
    if old is None:
        sizes = ", ".join(f"{n:,} {unit}" for unit, n in new.items())
        return f"new {type(value).__name__}" + (f" ({sizes})" if sizes else "")
    moves = [f"{old[unit]:,} → {n:,} {unit}" for unit, n in new.items() if old.get(unit, n) != n]
    return ", ".join(moves) or "changed"
