"""A graph of tasks and its progress, as HTML that needs no script."""

import html
from collections import Counter
from collections.abc import Callable

from ..plugins.workflow import api
from ..plugins.workflow.board import Board, Node, TaskState
from ..runtime.approval import visible
from ..session.turns import TurnLog
from . import phrases
from .markup import words
from .progress import Spot
from .static import Bundle, bundle, fold, soft

GREY, BLUE = "var(--jp-border-color1,#999)", "var(--jp-brand-color1,#1976d2)"
GREEN, AMBER = "var(--jp-success-color1,#388e3c)", "var(--jp-warn-color1,#f57c00)"
RED = "var(--jp-error-color1,#d32f2f)"
# A sign and a word go with each colour, so that none depends on it.
LOOKS: dict[TaskState, tuple[str, str]] = {
    "pending": ("○ pending", GREY),
    "asking": ("◆ waiting for you", AMBER),
    "running": ("● running", BLUE),
    "done": ("✓ done", GREEN),
    "unchecked": ("? unchecked", AMBER),
    "skipped": ("» skipped", GREY),
    "failed": ("✗ failed", RED),
    "stopped": ("■ stopped", RED),
    "undoing": ("↶ not yet undone", AMBER),
    "undone": ("↶ undone", GREY),
}
WIDTH, HEIGHT, ACROSS, DOWN = 136, 44, 176, 60


def graph_html(board: Board) -> str:
    """The picture, the causes of any failure, and the same facts as a list. Empty if there is no graph."""
    if not board.after:
        return ""
    counts = Counter(node.state for node in board.shown)
    summary = ", ".join(f"{counts[state]} {state}" for state in LOOKS if counts[state])
    summary = f"{phrases.count(len(board.after), 'task')}: {summary}"
    faults = [n for n in board.shown if n.state in ("failed", "undoing") and n.detail]
    lines = "".join(f"<li>{words(_line(board, node))}</li>" for node in board.shown)
    return (
        f'<div class="na-scroll" tabindex="0">{_svg(board, summary)}</div>'
        + "".join(f'<div class="na-bad">{words(visible(f"{n.name}: {n.detail}"))}</div>' for n in faults)
        + fold(soft(summary), f"<ul>{lines}</ul>")
    )


def turn_html(turn: TurnLog) -> str:
    return graph_html(Board(turn.entries))


def graph_bundle(board: Board) -> Bundle:
    return bundle(graph_html(board), "\n".join(_line(board, node) for node in board.shown))


class Workflow(api.Workflow):
    """A graph of tasks, each a prompt or a function. In a notebook it draws itself, also as it runs.

    Its `name` is how a later run finds the tasks that have finished.
    """

    def watcher(self) -> Callable[[Board], object]:
        spot = Spot()
        return lambda board: spot.show(graph_bundle(board)) if spot else None

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return graph_bundle(self.board())


def _line(board: Board, node: Node) -> str:
    after = ", ".join(board.after[node.name])
    facts = [f"{node.name}: {LOOKS[node.state][0]}", after and f"after {after}", node.detail]
    return visible(" · ".join(filter(None, facts)))


def _layout(board: Board) -> tuple[dict[str, tuple[int, int]], list[list[tuple[int, int]]]]:
    """Columns and rows for the tasks, and for each edge the cells that it runs through.

    An edge that spans columns gets a free cell in each, so that it never crosses a task.
    """
    columns: dict[str, int] = {}
    for name, after in board.after.items():
        columns[name] = max((columns[other] + 1 for other in after if other in columns), default=0)
    filled: Counter[int] = Counter()

    def take(column: int) -> tuple[int, int]:
        filled[column] += 1
        return column, filled[column] - 1

    places = {name: take(column) for name, column in columns.items()}
    edges = [
        [places[other], *map(take, range(columns[other] + 1, columns[name])), places[name]]
        for name, after in board.after.items()
        for other in after
        if other in places
    ]
    return places, edges


def _svg(board: Board, summary: str) -> str:
    places, edges = _layout(board)
    cells = [*places.values(), *(cell for edge in edges for cell in edge)]
    width = max(column for column, _ in cells) * ACROSS + WIDTH + 4
    height = max(row for _, row in cells) * DOWN + HEIGHT + 4
    shapes = [*map(_edge, edges), *(_box(board, board[name], *place) for name, place in places.items())]
    return (
        f'<svg role="img" aria-label="{html.escape(summary)}" width="{width}" height="{height}" '
        f'viewBox="-2 -2 {width} {height}" fill="currentColor" style="max-width:none">{"".join(shapes)}</svg>'
    )


def _edge(cells: list[tuple[int, int]]) -> str:
    (x, y), *rest = [(column * ACROSS, row * DOWN + HEIGHT // 2) for column, row in cells]
    path, bend = f"M{x + WIDTH} {y}", (ACROSS - WIDTH) // 2
    for to_x, to_y in rest:
        path += f"H{to_x - 2 * bend}C{to_x - bend} {y} {to_x - bend} {to_y} {to_x - 5} {to_y}"
        x, y = to_x, to_y
    return f'<path d="{path}H{x}m-6 -4l6 4l-6 4" fill="none" stroke="currentColor" opacity=".55"/>'


def _box(board: Board, node: Node, column: int, row: int) -> str:
    label, colour = LOOKS[node.state]
    dashes = ' stroke-dasharray="4 3"' * (node.state in ("skipped", "undone"))
    # MathJax would take these for delimiters, and a span cannot part them inside a picture.
    name = html.escape(phrases.brief(visible(node.name), 15)).replace("$", "＄").replace("\\", "⧵")
    # The loose punctuation is not drawn. Where a sanitiser strips the picture, it keeps the words apart.
    return (
        f'<g transform="translate({column * ACROSS} {row * DOWN})">'
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="5" fill-opacity=".12" stroke-width="1.5"{dashes} '
        f'style="fill:{colour};stroke:{colour}"/>'
        f'<text x="9" y="18" font-size="13" font-weight="600">{name}</text>: '
        f'<text x="9" y="35" font-size="12">{label}</text>. </g>'
    )
