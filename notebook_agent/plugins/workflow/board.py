"""A graph's progress, as a view of the log."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from ..delegate import logs

TaskState = Literal[
    "pending", "asking", "running", "done", "unchecked", "skipped", "failed", "stopped", "undoing", "undone"
]


class Graph(BaseModel):
    """Each task, with those that it comes after. A task is listed after all of them."""

    after: dict[str, tuple[str, ...]]


class Node(BaseModel):
    """Where a task stands. `detail` is its evidence, or the cause of its failure.

    `key` stands for its definition and inputs. `run` names the attempt, which a crash does not end.
    `begun` says that its function was called; `stored`, that `value` is all that it left behind.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    state: TaskState = "pending"
    detail: str = ""
    key: str = ""
    run: str = ""
    begun: bool = False
    stored: bool = False
    value: JsonValue = None

    @property
    def finished(self) -> bool:
        return self.state in ("done", "unchecked")


class Board:
    """`nodes` holds every task that was ever logged, in the order of their last changes."""

    def __init__(self, entries: Iterable[object] = ()) -> None:
        self.after: dict[str, tuple[str, ...]] = {}
        self.nodes: dict[str, Node] = {}
        for entry in entries:
            self.observe(entry)

    def observe(self, event: object) -> bool:
        """True if the event changed the board."""
        if graph := logs.read(event, Graph):
            self.after = graph.after
        if node := logs.read(event, Node):
            self.nodes.pop(node.name, None)
            self.nodes[node.name] = node
        return bool(graph or node)

    def __getitem__(self, name: str) -> Node:
        return self.nodes.get(name) or Node(name=name)

    @property
    def shown(self) -> list[Node]:
        return [self[name] for name in self.after]

    @property
    def complete(self) -> bool:
        return all(node.finished or node.state == "skipped" for node in self.shown)

    def __str__(self) -> str:
        return "\n".join(f"{n.name}: {n.state}" + f" ({n.detail})" * bool(n.detail) for n in self.shown)
