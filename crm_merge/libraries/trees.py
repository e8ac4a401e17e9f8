"""The ways in which tree libraries store each node's position, behind one interface."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from django.db.models import Max, Model, Q, QuerySet

Row = dict[str, Any]
#: Each node's children in order, by key. The roots are under None.
Children = Mapping[Any, Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Tree:
    """How one model stores a tree.

    A node's *step* is the number that orders it among its siblings, if it has one.
    """

    #: The model whose table holds the positions.
    model: type[Model]
    #: The columns that the library works out, which no merge may copy.
    columns: tuple[str, ...]
    #: The column of the link to the parent, if there is one.
    parent: str | None = None
    #: The fields by which the library keeps siblings sorted.
    sorted_by: tuple[str, ...] = ()
    #: The position column that is unique, if any.
    unique: str | None = None
    #: False where only roots have steps.
    has_steps: bool = True

    def around(self, rows: Iterable[Row]) -> list[Q]:
        """Return filters that together select every node of the trees that contain these rows."""
        raise NotImplementedError

    def order(self, row: Row) -> Any:
        """A sort key. Without a parent link, it also puts each node after its parent."""
        raise NotImplementedError

    def depth(self, row: Row) -> int:
        """Return the node's depth. Called only for a tree without a parent link."""
        raise NotImplementedError

    def step(self, row: Row) -> Any:
        raise NotImplementedError

    def step_after(self, step: Any) -> Any:
        """The step that follows this one, or the first after None."""
        return (step or 0) + 1

    def root_step(self, nodes: QuerySet[Any], wanted: Any, taken: set[Any]) -> Any:
        """A step for a new root: the wanted one if it is free, or else one after all others."""
        raise NotImplementedError

    def positions(self, children: Children, steps: Mapping[Any, Any]) -> dict[Any, Row]:
        """The position columns of every node. Raises OverflowError if they cannot hold them."""
        raise NotImplementedError

    def paused(self) -> AbstractContextManager[Any]:
        """Stop the library's `save()` from moving nodes that have their positions already."""
        return nullcontext()


def walk(children: Children) -> Iterator[tuple[Any, Any]]:
    """Each node with its parent, depth first."""
    waiting = [(key, None) for key in reversed(children.get(None, ()))]
    while waiting:
        key, parent = waiting.pop()
        yield key, parent
        waiting += [(child, key) for child in reversed(children.get(key, ()))]


@dataclass(frozen=True, kw_only=True)
class NestedSets(Tree):
    """`columns` are the tree's number, the left and right edges, and the depth."""

    root_depth: int
    has_steps: bool = False

    def around(self, rows: Iterable[Row]) -> list[Q]:
        number = self.columns[0]
        return [Q(**{number: value}) for value in sorted({row[number] for row in rows})]

    def order(self, row: Row) -> Any:
        return row[self.columns[0]], row[self.columns[1]]

    def depth(self, row: Row) -> int:
        return int(row[self.columns[3]])

    def step(self, row: Row) -> Any:
        return row[self.columns[0]]

    def root_step(self, nodes: QuerySet[Any], wanted: Any, taken: set[Any]) -> Any:
        number = self.columns[0]
        if wanted is None or wanted in taken or nodes.filter(**{number: wanted}).exists():
            return max([nodes.aggregate(last=Max(number))["last"] or 0, *taken]) + 1
        return wanted

    def positions(self, children: Children, steps: Mapping[Any, Any]) -> dict[Any, Row]:
        number, left, right, depth = self.columns
        nodes, found = list(walk(children)), dict[Any, Row]()
        widths = {key: 2 for key, _parent in nodes}
        for key, parent in reversed(nodes):
            if parent is not None:
                widths[parent] += widths[key]
        free: dict[Any, int] = {}
        for key, parent in nodes:
            if parent is None:
                row = {number: steps[key], left: 1, depth: self.root_depth}
            else:
                above = found[parent]
                row = {number: above[number], left: free[parent], depth: above[depth] + 1}
                free[parent] += widths[key]
            found[key], free[key] = row | {right: row[left] + widths[key] - 1}, row[left] + 1
        return found
