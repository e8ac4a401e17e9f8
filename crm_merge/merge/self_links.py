"""Links from a record to another of its own model must not become self-links or loops."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from crm_merge.schema.relations import Relation
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row
from crm_merge.storage import link_chains
from merge_rules.matching import is_parent_field


class LinkChains:
    """The chains of such links that start at a batch's records."""

    def __init__(self, schema: Schema, rows: Sequence[Row], *, lock: bool) -> None:
        self._lock = lock
        self.relations = schema.own_relations
        self._next: dict[Relation, dict[Any, tuple[Any, Any]]] = {r: {} for r in self.relations}
        #: For each link, the keys of the members whose chains cannot lead back to their set.
        self._loop_free: dict[Relation, set[Any]] = {r: set() for r in self.relations}
        for relation in self.relations:
            self.load(relation, (relation.value_in(row) for row in rows))

    def load(self, relation: Relation, values: Iterable[Any]) -> None:
        """Read the chains that start at these values."""
        known, table = self._next[relation], relation.table
        if relation.target in table.fields and not relation.type_column:
            # Without the lock, two workers could each close half of one loop.
            wanted = set(values) - known.keys()
            known |= link_chains.read(
                table, relation.column, relation.target, wanted, lock=self._lock
            )

    def rule_out_loops(self, sets: Iterable[Sequence[Any]], rows: dict[Any, Row]) -> None:
        """Find the sets that are on no loop, whichever of these sets are merged.

        What happens to the records above such a set does not matter, so it need not wait for them.
        """
        groups = [tuple(pk for pk in pks if pk in rows) for pks in sets] if self.relations else []
        for relation in self.relations:
            group_of = {relation.value_for(rows[pk]): pks for pks in groups for pk in pks}
            group_of.pop(None, None)
            links = [(here, link) for here, (_pk, link) in self._next[relation].items()]
            links += [(pks, relation.value_in(rows[pk])) for pks in groups for pk in pks]
            looped = on_loops((group_of.get(a, a), group_of.get(b, b)) for a, b in links)
            self._loop_free[relation] = {pk for pks in groups if pks not in looped for pk in pks}

    def first_member(
        self, relation: Relation, value: Any, members: dict[Any, Row], passed: set[tuple[str, Any]]
    ) -> Row | None:
        """Return the first member on a link's chain. Adds the records on the way to `passed`."""
        known, seen = self._next[relation], set()
        while value not in members and value in known and value not in seen:
            seen.add(value)
            pk, value = known[value]
            passed.add((relation.table.label, pk))
        return members.get(value)

    def ancestors(self, relation: Relation, row: Row) -> list[Any]:
        """Return the link values on the way up from a row, nearest first. Links may form a loop."""
        known, value = self._next[relation], relation.value_in(row)
        path = {relation.value_for(row): None}
        while value in known and value not in path:
            path[value] = None
            value = known[value][1]
        return list(path)[1:]

    def members_by_value(self, relation: Relation, rows: Iterable[Row]) -> dict[Any, Row]:
        return {value: row for row in rows if (value := relation.value_for(row)) is not None}

    def cut(self, rows: dict[Any, Row], passed: set[tuple[str, Any]]) -> dict[Any, Row]:
        """Return the link columns that lead back into the set, emptied, by the member's key.

        A loop that one member already had through other records (two spouses) is kept.
        """
        cuts: dict[Any, Row] = {}
        for relation in self.relations:
            members = self.members_by_value(relation, rows.values())
            for pk, row in rows.items():
                value = relation.value_in(row)
                if pk in self._loop_free[relation]:
                    reached = members.get(value)
                else:
                    reached = self.first_member(relation, value, members, passed)
                if reached is not None and (reached is not row or value in members):
                    cut = cuts.setdefault(pk, {})
                    cut[relation.column] = None
                    if relation.type_column:
                        cut[relation.type_column] = None
        return cuts


def parent_relations(schema: Schema) -> list[Relation]:
    """Return the links from a record to its parent in a hierarchy."""
    tree = schema.table.tree
    return [
        relation
        for relation in schema.own_relations
        if not relation.type_column
        if "parent" in relation.column
        or is_parent_field(relation.field.name)
        or (tree and relation.column == tree.parent)
    ]


def on_loops(links: Iterable[tuple[Hashable, Hashable]]) -> set[Hashable]:
    """Return the nodes that are on a loop of these (from, to) links, or between two loops.

    A node's link to itself is no loop.
    """
    above: dict[Hashable, set[Hashable]] = defaultdict(set)
    below: dict[Hashable, set[Hashable]] = defaultdict(set)
    for start, end in links:
        if start != end and end is not None:
            above[start].add(end)
            below[end].add(start)
    left = above.keys() | below.keys()
    # Take away the ends of the chains, until no end is left.
    waiting = list(left)
    while waiting:
        if (node := waiting.pop()) in left and not (above[node] and below[node]):
            left.remove(node)
            for neighbours, back in ((above, below), (below, above)):
                for other in neighbours[node]:
                    back[other].discard(node)
                    waiting.append(other)
    return left
