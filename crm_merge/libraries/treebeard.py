"""django-treebeard: materialised paths, ltree paths, nested sets and adjacency lists."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import Max, Q, QuerySet

from crm_merge.libraries.trees import Children, NestedSets, Row, Tree, walk


@dataclass(frozen=True, kw_only=True)
class _MaterialisedPath(Tree):
    alphabet: str
    step_length: int
    longest: int

    def around(self, rows: Iterable[Row]) -> list[Q]:
        roots = {row["path"][: self.step_length] for row in rows}
        return [Q(path__startswith=root) for root in sorted(roots)]

    def order(self, row: Row) -> Any:
        return [self.alphabet.index(digit) for digit in row["path"]]

    def depth(self, row: Row) -> int:
        return len(row["path"]) // self.step_length

    def step(self, row: Row) -> int:
        number = 0
        for digit in row["path"][-self.step_length :]:
            number = number * len(self.alphabet) + self.alphabet.index(digit)
        return number

    def _digits(self, step: int) -> str:
        digits = ""
        for _place in range(self.step_length):
            step, digit = divmod(step, len(self.alphabet))
            digits = self.alphabet[digit] + digits
        if step:
            raise OverflowError
        return digits

    def root_step(self, nodes: QuerySet[Any], wanted: Any, taken: set[Any]) -> Any:
        if wanted is None or wanted in taken or nodes.filter(path=self._digits(wanted)).exists():
            last = nodes.filter(depth=1).order_by("-path").values("path")[:1]
            return max([0, *map(self.step, last), *taken]) + 1
        return wanted

    def positions(self, children: Children, steps: Mapping[Any, Any]) -> dict[Any, Row]:
        found: dict[Any, Row] = {}
        for key, parent in walk(children):
            path = ("" if parent is None else found[parent]["path"]) + self._digits(steps[key])
            if len(path) > self.longest:
                raise OverflowError
            depth = len(path) // self.step_length
            found[key] = {"path": path, "depth": depth, "numchild": len(children.get(key, ()))}
        return found


@dataclass(frozen=True, kw_only=True)
class _Ltree(Tree):
    def around(self, rows: Iterable[Row]) -> list[Q]:
        return [Q(path__descendants=root) for root in sorted({row["path"][0] for row in rows})]

    def order(self, row: Row) -> Any:
        return list(row["path"])

    def depth(self, row: Row) -> int:
        return len(row["path"])

    def step(self, row: Row) -> Any:
        return row["path"][-1]

    def step_after(self, step: Any) -> Any:
        if not step:
            return "A"
        return step[:-1] + chr(ord(step[-1]) + 1) if "A" <= step[-1] < "Z" else f"{step}A"

    def root_step(self, nodes: QuerySet[Any], wanted: Any, taken: set[Any]) -> Any:
        if wanted is None or wanted in taken or nodes.filter(path=wanted).exists():
            last = nodes.order_by("-path").values_list("path", flat=True)[:1]
            return self.step_after(max(["", *(path[0] for path in last), *taken]))
        return wanted

    def positions(self, children: Children, steps: Mapping[Any, Any]) -> dict[Any, Row]:
        field: Any = self.model._meta.get_field("path")
        found: dict[Any, Row] = {}
        for key, parent in walk(children):
            above = [] if parent is None else found[parent]["path"]
            found[key] = {"path": field.to_python([*above, steps[key]])}
        return found


@dataclass(frozen=True, kw_only=True)
class _AdjacencyList(Tree):
    def around(self, rows: Iterable[Row]) -> list[Q]:
        return [Q()]  # Every row, because no column says which tree a node is in.

    def order(self, row: Row) -> Any:
        return row["sib_order"]

    def step(self, row: Row) -> Any:
        return row["sib_order"]

    def root_step(self, nodes: QuerySet[Any], wanted: Any, taken: set[Any]) -> Any:
        if wanted is None or wanted in taken:
            last = nodes.filter(parent=None).aggregate(last=Max("sib_order"))["last"]
            return max([last or 0, *taken]) + 1
        return wanted

    def positions(self, children: Children, steps: Mapping[Any, Any]) -> dict[Any, Row]:
        return {key: {"sib_order": steps[key]} for key, _parent in walk(children)}


def tree_of(model: Any) -> Tree | None:
    # By name, because importing the ltree classes needs a PostgreSQL driver.
    kinds = {base.__name__ for base in model.__mro__ if base.__module__.startswith("treebeard.")}
    if not kinds:
        return None
    fields = {field.name: field for field in model._meta.concrete_fields}
    sorted_by = tuple(getattr(model, "node_order_by", None) or ())
    if "MP_Node" in kinds:
        return _MaterialisedPath(
            model=fields["path"].model,
            columns=("path", "depth", "numchild"),
            sorted_by=sorted_by,
            unique="path",
            alphabet=model.alphabet,
            step_length=model.steplen,
            longest=fields["path"].max_length,
        )
    if "LT_Node" in kinds:
        return _Ltree(
            model=fields["path"].model, columns=("path",), sorted_by=sorted_by, unique="path"
        )
    if "NS_Node" in kinds:
        columns = ("tree_id", "lft", "rgt", "depth")
        return NestedSets(
            model=fields["lft"].model, columns=columns, sorted_by=sorted_by, root_depth=1
        )
    # A sorted adjacency list stores nothing but its links, like any model with a parent.
    if "AL_Node" in kinds and "sib_order" in fields:
        return _AdjacencyList(
            model=fields["sib_order"].model, columns=("sib_order",), parent="parent_id"
        )
    return None
