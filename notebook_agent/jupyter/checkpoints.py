"""A notebook variable as a place that undo can put back."""

import copy
import os
import pickle
import sys
import types
import zlib
from dataclasses import dataclass
from typing import Any

from ..runtime.journal import Change, Copy
from .inputs import LIBRARIES
from .variables import is_a, is_array, is_frame

ABSENT = object()
MAX_BYTES = 256 * 2**20
_BY_IDENTITY = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)
_IMMUTABLE = (int, float, complex, bool, str, bytes, types.NoneType)


class _TooLarge(Exception):
    pass


class _Checksum:
    """A file for pickle to write to. What is written is only summed, and never loaded."""

    def __init__(self) -> None:
        self.size = self.value = 0

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.size += view.nbytes
        if self.size > MAX_BYTES:
            raise _TooLarge
        self.value = zlib.crc32(view, self.value)


class _TablePickler(pickle.Pickler):
    """Hashes a column of text. Pickle would remember each string, which takes many times as long."""

    def __init__(self, checksum: _Checksum, *args: Any, **options: Any) -> None:
        super().__init__(checksum, *args, **options)
        self._checksum = checksum

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not sys.modules["numpy"].ndarray or value.dtype != object:
            return NotImplemented
        cells = value.ravel()
        if sys.modules["pandas"].api.types.infer_dtype(cells) != "string":
            return NotImplemented
        texts = tuple(cells.tolist())
        self._checksum.size += cells.nbytes + sum(len(text) for text in set(texts) if type(text) is str)
        return tuple, ((value.shape, hash(texts)),)


@dataclass(frozen=True)
class Content:
    """Equal for equal content. With a `caveat`, only the object's identity is known."""

    size: int
    checksum: int
    caveat: str = ""


def _buffer_bytes(value: Any) -> int:
    if is_a(value, "pandas", "DataFrame"):
        return int(value.shape[0] * value.shape[1] * 4)
    if is_a(value, "polars", "DataFrame", "Series"):
        return int(value.estimated_size())
    return int(value.nbytes) if is_array(value) else 0


def _by_identity(value: object) -> bool:
    kind = type(value)
    return (
        value is ABSENT
        or issubclass(kind, _BY_IDENTITY)
        or kind.__module__.startswith(("matplotlib", "notebook_agent"))
    )


def content(value: Any) -> Content:
    if type(value) is types.ModuleType and not (
        vars(value).get("__file__") or sys.prefix + os.sep
    ).startswith(LIBRARIES):
        # The person's own module, whose settings a cell can change and whose functions a reload replaces.
        return Content(0, hash((id(value), *map(id, vars(value).values()))))
    if _by_identity(value):
        return Content(0, id(value))
    checksum = _Checksum()
    try:
        if _buffer_bytes(value) > MAX_BYTES:
            raise _TooLarge
        pickler = _TablePickler if is_a(value, "pandas", "DataFrame", "Series") else pickle.Pickler
        pickler(checksum, 5, buffer_callback=checksum.write).dump(value)
    except _TooLarge:
        return Content(0, id(value), "too large to copy")
    except Exception:
        return Content(0, id(value), "it cannot be copied")
    return Content(checksum.size, checksum.value)


class Variable:
    def __init__(self, space: dict[str, Any], name: str) -> None:
        self.label = f"`{name}`"
        self.name = name
        self._space = space
        self._latest: Content | None = None

    def fingerprint(self) -> Content:
        self._latest = content(self._space.get(self.name, ABSENT))
        return self._latest

    def copy(self, limit: int) -> Copy | str:
        value, fingerprint = self._space.get(self.name, ABSENT), self._latest or self.fingerprint()
        if fingerprint.caveat or _by_identity(value) or type(value) in _IMMUTABLE:
            return self.binding(value, fingerprint.size, fingerprint.caveat)
        if fingerprint.size > limit:
            return "too large for undo_megabytes"
        try:
            kept = _duplicate(value)
        except Exception:
            return self.binding(value, 0, "it cannot be copied")

        def restore() -> None:
            self._space[self.name] = value
            if content(value) != fingerprint:
                self._refill(value, kept)

        return Copy(fingerprint.size, restore)

    def looked_at(self) -> Change:
        fingerprint = self.fingerprint()
        unseen = self.binding(self._space[self.name], 0, fingerprint.caveat)
        return Change(self, unseen if fingerprint.caveat else "unchanged", fingerprint)

    def binding(self, value: object, size: int = 0, caveat: str = "") -> Copy:
        """A copy of the name's binding alone."""

        def restore() -> None:
            if value is ABSENT:
                self._space.pop(self.name, None)
            else:
                self._space[self.name] = value

        return Copy(size, restore, caveat)

    def _refill(self, value: Any, kept: Any) -> None:
        """Undo a change in place, so that other names for the object see it undone too."""
        if type(value) in (dict, set):
            value.clear()
            value.update(kept)
        elif type(value) is list or (
            is_a(value, "numpy", "ndarray") and value.shape == kept.shape and value.ndim
        ):
            value[:] = kept
        elif is_a(value, "pandas", "DataFrame", "Series"):
            type(value).__init__(value, kept)
        else:
            self._space.update({name: kept for name, other in self._space.items() if other is value})


def _duplicate(value: Any) -> Any:
    if is_a(value, "pandas", "DataFrame", "Series"):
        # From pandas 3 on, a shallow copy is safe from later edits and costs nothing.
        return value.copy(deep=int(sys.modules["pandas"].__version__.partition(".")[0]) < 3)
    return value.clone() if is_frame(value) else copy.deepcopy(value)
