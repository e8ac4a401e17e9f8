"""Keeping a library's tree positions right through a merge and its undo.

The trees concerned are read and locked, rearranged in memory, and numbered again. That happens
before anything else is written, so the host's code only ever sees a valid tree.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from django.db.models import Case, F, Q, Value, When
from django.utils.translation import gettext as _

from crm_merge import libraries
from crm_merge.errors import MergeRefused
from crm_merge.libraries.trees import Tree
from crm_merge.schema.tables import Row, Table, table_of
from crm_merge.storage import reads, writes
from crm_merge.storage.child_rows import Move
from crm_merge.storage.chunking import chunks


class TreePosition(NamedTuple):
    """Where a node was before a merge, and the parent under which the merge left it."""

    pk: Any
    parent: Any
    #: The siblings that it came after and before.
    after: Any
    before: Any
    left_under: Any
    step: Any

    def encode(self, table: Table) -> list[Any]:
        return [*(None if pk is None else table.key(pk) for pk in self[:5]), self.step]

    @classmethod
    def decode(cls, table: Table, stored: Sequence[Any]) -> "TreePosition":
        return cls._make([*(key and table.pk(key) for key in stored[:5]), stored[5]])


def parent_moves(tree: Tree, moves: Iterable[Move]) -> Iterator[Move]:
    """Those moves that give nodes another parent."""
    return (m for m in moves if m.table.concrete is tree.model and m.column == tree.parent)


def _with_neighbours(pks: Sequence[Any]) -> Iterator[tuple[Any, Any, Any]]:
    return zip([None, *pks], pks, [*pks[1:], None], strict=False)


class Forest:
    """The whole trees that some nodes are in."""

    def __init__(self, tree: Tree, pks: Iterable[Any], *, lock: bool) -> None:
        self.tree, self.table = tree, table_of(tree.model)
        self.stored = self._read(set(pks) - {None}, lock)
        self.steps = {pk: tree.step(row) for pk, row in self.stored.items()}
        self.parents: dict[Any, Any] = {}
        self.children: dict[Any, list[Any]] = defaultdict(list)
        #: Losers, which stay as leaves until the library's own `delete()` takes them out.
        self._leaving: set[Any] = set()
        #: The nodes that have been given a parent.
        self._moved: set[Any] = set()
        #: Restored nodes whose siblings have changed, which a sorted tree must sort again.
        self._unsorted: set[Any] = set()
        above: list[tuple[Any, int]] = []
        for pk, row in self.stored.items():
            if tree.parent:
                self.parents[pk] = row[tree.parent]
            else:
                while above and above[-1][1] >= tree.depth(row):
                    above.pop()
                self.parents[pk] = above[-1][0] if above else None
                above.append((pk, tree.depth(row)))
            self.children[self.parents[pk]].append(pk)

    def _read(self, pks: set[Any], lock: bool) -> dict[Any, Row]:
        tree, table = self.tree, self.table
        names = [*table.pk_names, *tree.columns, *filter(None, [tree.parent])]
        query = table.query().order_by(*table.pk_names).values(*names)
        query = query.select_for_update() if lock else query
        rows: list[Row] = []
        for conditions in chunks(tree.around(reads.where_in(query, "pk", pks)), 200):
            rows += query.filter(Q(*conditions, _connector=Q.OR))
        return {table.pk_of(row): row for row in sorted(rows, key=tree.order)}

    def ancestors(self, pk: Any) -> list[Any]:
        """Return the node's ancestors, from its parent up."""
        found: dict[Any, None] = {}
        while (pk := self.parents.get(pk)) is not None and pk not in found:
            found[pk] = None
        return list(found)

    def links_for_merge(self, survivor: Any, losers: Collection[Any]) -> dict[Any, Any]:
        """New parents in a tree that has no link to move. The survivor gets the losers' children,
        and if it is below a loser, that loser's parent."""
        links = {pk: survivor for loser in losers for pk in self.children.get(loser, ())}
        if above := [pk for pk in self.ancestors(survivor) if pk in losers]:
            links[survivor] = self.parents[above[-1]]
        return links

    def merge(
        self, survivor: Any, losers: Collection[Any], links: Mapping[Any, Any], changes: Row
    ) -> list[TreePosition]:
        """Give nodes the parents in `links`. `changes` are those to the survivor's values."""
        touched = {*links.values(), *(self.parents.get(pk) for pk in (survivor, *losers, *links))}
        before = [
            TreePosition(pk, parent, after, following, None, self.steps[pk])
            for parent in sorted(touched, key=lambda pk: (pk is not None, len(self.ancestors(pk))))
            for present in [[pk for pk in self.children[parent] if pk not in self._leaving]]
            for after, pk, following in _with_neighbours(present)
        ]
        self._leaving.update(losers)
        order = {place.pk: at for at, place in enumerate(before)}
        moved = [pk for pk in links if pk in self.parents and self.parents[pk] != links[pk]]
        for pk in sorted(moved, key=lambda pk: order.get(pk, len(order))):
            self._put(pk, links[pk])
        if self.tree.sorted_by:
            if not changes.keys().isdisjoint(self._sort_columns()):
                moved.append(survivor)
            self._sort_in(moved, survivor, changes)
        for parent in touched:
            self._number(parent)
        placed = {*moved, *losers}
        return [
            place._replace(left_under=self.parents[place.pk])
            for place in before
            if place.pk in placed or place.step != self.steps[place.pk]
        ]

    def restore(
        self,
        survivor: Any,
        losers: Mapping[Any, Row],
        places: Sequence[TreePosition],
        links: Mapping[Any, Any],
        forwards: Mapping[Any, Any],
    ) -> None:
        """Put nodes back where they were, unless they have been moved since.

        In a tree with a parent link, `links` has the parents that the undo gives, which decide.
        """
        recorded = {place.pk for place in places}
        # Rows that the sweep moved later have no place, nor have those of an early snapshot.
        unknown = [pk for pk in dict.fromkeys([*losers, *links]) if pk not in recorded]
        guessed = [
            TreePosition(pk, self._guess_parent(losers.get(pk)), pk, None, None, None)
            for pk in unknown
        ]
        touched = set()
        for place in [*places, *guessed]:
            pk, parent = place.pk, place.parent
            if pk not in losers and pk not in self.parents:
                continue
            if self.tree.parent:
                parent = links.get(pk, self.parents.get(pk))
            elif pk not in losers and self.parents[pk] != place.left_under:
                continue
            else:
                if parent is not None and parent not in self.parents:
                    parent = forwards.get(parent, self.parents.get(survivor))
                if pk in (parent, *self.ancestors(parent)):
                    continue
            if parent == place.parent and place.after != pk:
                self._put_back(place)
            elif pk not in self.parents or self.parents[pk] != parent:
                self._put(pk, parent)
            touched.add(parent)
        was = {place.pk: (place.after, place.pk, place.before) for place in [*places, *guessed]}
        for parent in touched:
            self._number(parent)
            now = [trio for trio in _with_neighbours(self.children[parent]) if trio[1] in was]
            if any(trio != was[trio[1]] for trio in now):
                self._unsorted.update(trio[1] for trio in now)

    def sort_restored(self) -> None:
        """Call once the restored nodes are stored, since the database compares their values."""
        if self.tree.sorted_by and self._unsorted:
            stored = Forest(self.tree, self._unsorted, lock=True)
            stored._sort_in(list(self._unsorted), None, {})
            for parent in {stored.parents[pk] for pk in self._unsorted}:
                stored._number(parent)
            stored.write()

    def _guess_parent(self, row: Row | None) -> Any:
        """The node that is now just above the position which the row had."""
        tree = self.tree
        if row is None or tree.parent:
            return None
        level = [pk for pk, r in self.stored.items() if tree.depth(r) == tree.depth(row) - 1]
        earlier = [pk for pk in level if tree.order(self.stored[pk]) < tree.order(row)]
        return earlier[-1] if earlier else None

    def _put(self, pk: Any, parent: Any, step: Any = None) -> None:
        """Make the node the parent's last child."""
        was_root = pk in self.parents and self.parents[pk] is None
        if pk in self.parents:
            self.children[self.parents[pk]].remove(pk)
        if parent is None and was_root:
            step = self.steps[pk]
        elif parent is None:
            taken = {self.steps[root] for root in self.children[None]}
            step = self.tree.root_step(self.table.query(), step, taken)
        self.parents[pk], self.steps[pk] = parent, step
        self.children[parent].append(pk)
        self._moved.add(pk)

    def _put_back(self, place: TreePosition) -> None:
        self._put(place.pk, place.parent, place.step)
        siblings = self.children[place.parent]
        if place.after is None or place.after in siblings:
            siblings.insert(0 if place.after is None else siblings.index(place.after) + 1, place.pk)
            siblings.pop()

    def _sort_columns(self) -> dict[str, bool]:
        """The columns that sort siblings, each with whether it does so in descending order."""
        field: Any = self.table.concrete._meta.get_field
        names = [name for name in self.tree.sorted_by if "__" not in name and name != "pk"]
        return {field(name.lstrip("-")).attname: name.startswith("-") for name in names}

    def _sort_in(self, pks: Sequence[Any], survivor: Any, changes: Row) -> None:
        """Move these nodes in among their siblings, in the database's order."""
        keys = []
        for name, descending in self._sort_columns().items():
            key: Any = F(name)
            if name in changes:
                value = Value(changes[name], field := self.table.fields[name])
                key = Case(When(pk=survivor, then=value), default=key, output_field=field)
            keys.append(key.desc() if descending else key.asc())
        for parent in {self.parents[pk] for pk in pks} - {None}:
            siblings, new = self.children[parent], set(pks)
            ordered = self.table.query().filter(pk__in=siblings).order_by(*keys, "pk")
            ranks = {pk: at for at, pk in enumerate(ordered.values_list("pk", flat=True))}
            staying = [pk for pk in siblings if pk not in new]
            arriving = sorted(new.intersection(siblings), key=ranks.__getitem__)
            self.steps |= dict.fromkeys(arriving)
            self.children[parent] = list(heapq.merge(staying, arriving, key=ranks.__getitem__))

    def _number(self, parent: Any) -> None:
        """Give the children rising steps, changing as few as possible."""
        last = None
        for pk in self.children[parent] if parent is not None and self.tree.has_steps else ():
            if self.steps[pk] is None or (last is not None and self.steps[pk] <= last):
                self.steps[pk] = self.tree.step_after(last)
            last = self.steps[pk]

    def positions(self) -> dict[Any, Row]:
        try:
            return self.tree.positions(self.children, self.steps)
        except OverflowError:
            sentence = _("The tree's paths have no room for so many levels or children.")
            raise MergeRefused(sentence, code="blocked") from None

    def tell_libraries(self) -> None:
        """Call once all nodes are stored. Parents come before their children."""
        for pk in sorted(self._moved - self._leaving, key=lambda pk: len(self.ancestors(pk))):
            for row in reads.rows_by_pk(self.table, [pk]).values():
                libraries.after_move(self.table.instance(row))

    def write(self) -> dict[Any, Row]:
        """Store the positions that have changed. Returns those of all nodes."""
        positions = self.positions()
        edits = [
            (row, positions[pk])
            for pk, row in self.stored.items()
            if pk in positions and any(row[name] != new for name, new in positions[pk].items())
        ]
        if unique := self.tree.unique:
            # One node's new path may be another's old one.
            aside = [row for row, new in edits if row[unique] != new[unique]]
            names = (self.table.key(self.table.pk_of(row)).replace("-", "") for row in aside)
            spare = [(row, {unique: f"_{name}"}) for row, name in zip(aside, names, strict=True)]
            writes.write_exactly(self.table, spare)
        writes.write_exactly(self.table, edits)
        return positions
