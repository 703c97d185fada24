"""Which global names a piece of code reads and writes."""

import ast
import re
import types
from collections.abc import Iterable, Mapping
from typing import Any


class Names(ast.NodeVisitor):
    """Visits in the order of evaluation, so `inputs` are the names that are read before they are written."""

    def __init__(self) -> None:
        self.inputs: set[str] = set()
        self.written: set[str] = set()
        self.strings: set[str] = set()
        self._local: set[str] = set()

    @property
    def quoted(self) -> set[str]:
        """Names that a string may refer to, as in df.query("a > @limit") or a magic's line."""
        return {word for text in self.strings for word in re.findall(r"[^\W\d]\w*", text)}

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self.strings.add(node.value)

    def visit_Name(self, node: ast.Name) -> None:
        if node.id in self._local:
            return
        if isinstance(node.ctx, ast.Store):
            self.written.add(node.id)
        elif node.id not in self.written:
            self.inputs.add(node.id)

    def visit_alias(self, node: ast.alias) -> None:
        self.written.add(node.asname or node.name.partition(".")[0])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self.visit_Name(ast.Name(node.target.id, ast.Load()))
        self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> None:
        outer = self._local
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            self.written.add(node.name)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) or hasattr(
            node, "generators"
        ):
            inner = list(ast.walk(node))
            stored = {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            shared = {name for n in inner if isinstance(n, ast.Global) for name in n.names}
            self._local = (outer | stored | {n.arg for n in inner if isinstance(n, ast.arg)}) - shared
        first = getattr(node, "iter", None) or getattr(node, "value", None)
        for child in sorted(ast.iter_child_nodes(node), key=lambda child: child is not first):
            self.visit(child)
        self._local = outer


def reachable(names: Iterable[str], space: Mapping[str, Any]) -> set[str]:
    """The names, and the globals of the notebook's own functions among them."""
    found, todo = set(), list(names)
    while todo:
        name = todo.pop()
        if name not in found:
            found.add(name)
            value = space.get(name)
            if type(value) is types.FunctionType and value.__globals__ is space:
                todo += [used for used in _globals_of(value.__code__) if used in space]
    return found


def _globals_of(code: types.CodeType) -> list[str]:
    nested = [
        name for const in code.co_consts if isinstance(const, types.CodeType) for name in _globals_of(const)
    ]
    return [*code.co_names, *nested]
