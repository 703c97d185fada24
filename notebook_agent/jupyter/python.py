"""The `python` and `inspect` tools, which work on the notebook's live variables."""

import ast
import asyncio
import builtins
import contextlib
import functools
import inspect
import itertools
import linecache
import sys
import types
from collections.abc import Coroutine, Iterator
from typing import Any

from ..errors import AgentError
from ..runtime.execution import current_call
from ..runtime.journal import Change
from ..runtime.tools import Output, Tool, tool
from . import hints
from .capture import Capture, png_of
from .changes import describe, shape
from .checkpoints import ABSENT, Variable
from .history import short_trace
from .inputs import as_inputs, opened_files
from .names import Names, reachable
from .variables import detail, is_a, no_such_variable, user_variables

NO_OUTPUT = "Ran with no output. Print a value to see it."
_numbers = itertools.count(1)


def kernel_tools(shell: Any) -> list[Tool]:
    @tool(in_kernel=True, code=("code", "python"))
    def python(code: str) -> Output:
        """Run Python in the user's notebook, where their variables exist. Returns what it prints."""
        return run_code(shell, code)

    @tool(name="inspect", read_only=True, in_kernel=True)
    def look(name: str) -> Output:
        """Show a variable's type and first values."""
        if name not in shell.user_ns:
            raise AgentError(
                f"{no_such_variable(name, user_variables(shell))} For an expression, use python."
            )
        value = shell.user_ns[name]
        current_call().changed([Variable(shell.user_ns, name).looked_at()])
        if is_a(value, "matplotlib.figure", "Figure"):
            return Output("[figure shown]", (("image/png", png_of(value)),))
        return Output(detail(name, shell.user_ns))

    return [python, look]


def run_code(shell: Any, code: str) -> Output:
    call, space = current_call(), shell.user_ns
    try:
        source = shell.transform_cell(code)
        tree = ast.parse(source)
    except SyntaxError as error:
        call.changed([])
        return Output(short_trace(error), failed=True)
    (names := Names()).visit(tree)
    before = user_variables(shell)
    touched = (reachable(names.inputs | names.quoted, space) | names.written) & before.keys()
    checkpoints = {name: call.checkpoint(Variable(space, name)) for name in sorted(touched)}
    shapes = {name: shape(before[name]) for name in touched}
    capture, failure = Capture(shell, call.progress), []
    used = {name: before[name] for name in sorted(touched)}
    # Readers written in C open no Python file, but their paths are among the strings.
    paths = names.strings | {before[name] for name in touched if type(before[name]) is str}
    try:
        with capture.active(), _as_a_cell(shell, source), opened_files() as opened:
            try:
                _execute(shell, source, tree)
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                failure = [short_trace(error), *hints.about_error(error, used, before)]
            paths |= opened
    finally:
        after = user_variables(shell)
        for name in (before.keys() | after.keys()) - touched:
            if (old := before.get(name, ABSENT)) is not after.get(name, ABSENT):
                place = Variable(space, name)
                checkpoints[name], shapes[name] = Change(place, place.binding(old), id(old)), shape(old)
        changed = {id(change) for change in call.changed([*checkpoints.values(), *as_inputs(paths)])}
    differing = {name: shapes[name] for name, change in checkpoints.items() if id(change) in changed}
    intact = {name: used[name] for name in used.keys() - differing.keys()}
    warnings = hints.about_comparisons(tree, intact)
    if (inputs := names.inputs & used.keys()) <= intact.keys():
        warnings += hints.about_row_label(tree, capture.text, map(used.get, inputs))
    text = "\n".join(filter(None, [capture.text.rstrip("\n"), *failure, *warnings])) or NO_OUTPUT
    return Output(text, tuple(capture.displays), describe(differing, space), failed=bool(failure))


def _execute(shell: Any, source: str, tree: ast.Module) -> None:
    name = f"<agent-{next(_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    last = tree.body[-1] if tree.body else None
    shows = isinstance(last, ast.Expr) and not source.rstrip().endswith(";")
    parts: list[tuple[ast.Module | ast.Expression, str]] = [(tree, "exec")]
    if shows and isinstance(last, ast.Expr):
        parts = [(ast.Module(tree.body[:-1], []), "exec"), (ast.Expression(last.value), "eval")]
    compiled = [
        compile(part, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True) for part, mode in parts
    ]
    for code in compiled:
        value = eval(code, shell.user_global_ns, shell.user_ns)
        if code.co_flags & inspect.CO_COROUTINE:
            value = _await(value)
    if value is not None:
        data, metadata = shell.display_formatter.format(value)
        shell.display_pub.publish(data, metadata)


@functools.cache
def _own_loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


def _await(work: Coroutine[Any, Any, Any]) -> Any:
    """The kernel's loop is paused under this job, so top-level await gets a loop of its own."""
    outer, loop = asyncio._get_running_loop(), _own_loop()
    asyncio._set_running_loop(None)
    task = loop.create_task(work)
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=1))
        asyncio._set_running_loop(outer)


@contextlib.contextmanager
def _as_a_cell(shell: Any, source: str) -> Iterator[None]:
    """What a cell gets around it, apart from stdin and the power to end the kernel."""

    def refuse(prompt: object = "") -> str:
        raise EOFError("Agent code cannot read input. Ask the user in your reply.")

    with contextlib.ExitStack() as undo:
        for owner, name, stand_in in ((builtins, "input", refuse), (shell, "ask_exit", sys.exit)):
            undo.callback(setattr, owner, name, getattr(owner, name, None))
            setattr(owner, name, stand_in)
        undo.enter_context(shell.builtin_trap)
        if autoreload := shell.magics_manager.registry.get("AutoreloadMagics"):
            autoreload.pre_run_cell(types.SimpleNamespace(raw_cell=source, transformed_cell=source))
        # This is what makes matplotlib show its figures.
        undo.callback(shell.events.trigger, "post_execute")
        yield
