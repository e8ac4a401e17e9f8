"""Finding the rows that point at merged records, and planning what happens to them.

Dropping a child in favour of its twin is a small merge of its own: the twin inherits its children.
So the planner takes any group of rows that become one row, and calls itself for the children that
it drops or gives a new key.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.merge import bookkeeping, collisions, database_objects, subclasses
from crm_merge.merge.child_plans import (
    ChildPlanner,
    ChildRow,
    collision_choice,
    holds_records,
    is_registered,
)
from crm_merge.merge.related_plan import RelatedPlan, RowGroup
from crm_merge.merge.reversibility import unrestorable_values
from crm_merge.schema.constraints import check_constraints
from crm_merge.schema.relations import Relation, relations_of
from crm_merge.schema.roles.relations import HISTORY
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table, part_of, stored_as
from crm_merge.storage import catalog, model_code, reads
from crm_merge.storage.child_rows import Move

DEEPEST = 8
_BULK = 100


#: For one relation: by the value that children hold, its group, its place there, and the new value.
Pointers = dict[Any, tuple[RowGroup, int, Any]]


@dataclass(frozen=True, slots=True)
class RelatedRowPlanner:
    schema: Schema
    lock: bool
    depth: int = 0

    def run(self, parent: Table, groups: Sequence[RowGroup]) -> None:
        """Plan everything that merging these records does to other rows."""
        catalog.refresh(in_bulk=len(groups) >= _BULK)
        self.plan_table(parent, groups)
        bookkeeping.check_deleted_flags(parent, groups)
        if not self.lock:
            bookkeeping.describe_tree_moves(parent, groups)

    def plan_table(self, parent: Table, groups: Sequence[RowGroup]) -> None:
        relations = relations_of(parent)
        inheriting = [r for r in relations if r.subclass and self.depth == 0]
        self.follow([relation for relation in relations if relation not in inheriting], groups)
        for relation in inheriting:
            self._plan_subclass(relation, groups)
        self.check_deleted(parent, groups)

    def check_deleted(self, parent: Table, groups: Sequence[RowGroup]) -> None:
        """Add a problem for each row that would be deleted and could not be restored."""
        deleted = [(u, row) for u in groups for row in (u.rows[1:] if u.final else u.rows)]
        rows = [row for _group, row in deleted]
        for at, problem in (
            *database_objects.unseen_rows(parent, rows),
            *unrestorable_values(parent, rows),
        ):
            deleted[at][0].found.add_problem(problem)

    def follow(self, relations: Sequence[Relation], groups: Sequence[RowGroup]) -> None:
        """Plan the rows of just these relations."""
        shared: dict[str, Pointers] = {}
        for table, own in self.plan_unmoving(relations, groups).items():
            pointers = {relation: _shared_pointers(relation, groups, shared) for relation in own}
            uniques = collisions.uniques_on(table, {relation.column for relation in own})
            if uniques or self._needs_whole_rows(table, own):
                self._plan_by_rows(table, pointers, uniques)
            else:
                for relation in own:
                    self._plan_by_keys(relation, pointers[relation])

    def plan_unmoving(
        self, relations: Sequence[Relation], groups: Sequence[RowGroup]
    ) -> dict[Table, list[Relation]]:
        """Plan the relations whose rows stay or go with a loser. Returns the others, by table."""
        by_table: dict[Table, list[Relation]] = defaultdict(list)
        for relation in relations:
            role = self.schema.role_of(relation)
            is_index = role.is_own_index and not is_registered(relation.table)
            if database_objects.is_database_maintained(relation):
                for group in groups:
                    group.found.staying.add(relation)
            elif self.depth == 0 and is_index and not self.schema.policy(relation):
                self._drop_index_rows(relation, groups)
            elif self.depth == 0 and self.schema.stays(relation):
                self._check_staying(relation, groups)
            elif role.name != HISTORY or role.is_own_index or self.schema.policy(relation):
                by_table[relation.table].append(relation)
        return by_table

    def _drop_index_rows(self, relation: Relation, groups: Sequence[RowGroup]) -> None:
        """Drop each loser's entry in a search index, which describes only that loser."""
        table, pointers = relation.table, _pointers(relation, groups)
        losers = [old for old, (_group, place, _new) in pointers.items() if place]
        gone = []
        for row in reads.read_rows(
            table, relation.query(), relation.column, losers, lock=self.lock
        ):
            found = pointers[row[relation.column]][0].found
            child = ChildRow(row=row, after=row, links=[(relation, 1)])
            found.drops.append(
                ChildPlanner(self.schema, table, found, self.depth).drop(child, None, "index")
            )
            gone.append(RowGroup([row], None, found))
        if gone:
            replace(self, depth=self.depth + 1).plan_table(table, gone)

    def _plan_subclass(self, relation: Relation, groups: Sequence[RowGroup]) -> None:
        """Merge each loser's row in a subclass's table into the survivor's, or hold the set."""
        part, column = part_of(relation.table.model), relation.column
        pointers = _pointers(relation, groups)
        query = part.query()
        rows = {
            r[column]: r for r in reads.read_rows(part, query, column, pointers, lock=self.lock)
        }
        deeper = []
        for group in groups if rows else ():
            survivor, *losers = (rows.get(relation.value_for(row)) for row in group.rows)
            if not (own := [row for row in losers if row]):
                continue
            above = group.found.subclass or self.schema.table
            if (
                survivor
                and above in relation.table.lineage
                and subclasses.can_merge_through(relation, self.schema.table)
            ):
                choice = collision_choice(self.schema, group.found, [relation])
                deeper.append(subclasses.merge(relation, [survivor, *own], choice, group.found))
            else:
                subclasses.hold(group.found, relation, self.depth)
        if deeper:
            self.plan_table(part, deeper)
            for group in deeper:
                subclasses.describe_moves(part, group.found)

    def _needs_whole_rows(self, table: Table, relations: Sequence[Relation]) -> bool:
        many = any(relation.many_to_many for relation in relations)
        two_ends = len(relations) > 1 and (many or check_constraints(table))
        return bool(two_ends) or holds_records(self.schema, table)

    def _check_staying(self, relation: Relation, groups: Sequence[RowGroup]) -> None:
        """Hold a set if rows that must stay with a loser would be left pointing at nothing."""
        if relation.constrained and not model_code.overrides_delete(self.schema.table):
            losers = [(group, row) for group in groups for row in group.rows[1:]]
            counts = reads.count_children(relation, [row for group, row in losers])
            sentence = _("%(rows)s are set to stay, but cannot outlive the record they point at.")
            for (group, _row), count in zip(losers, counts, strict=True):
                if count:
                    group.found.hold("blocked", relation, sentence)

    def _plan_by_keys(self, relation: Relation, pointers: Pointers) -> None:
        """Plan the common case, in which no row can collide and only keys are read."""
        table, column = relation.table, relation.column
        moving = [old for old, (_group, place, new) in pointers.items() if place or new != old]
        query = relation.query().select_for_update() if self.lock else relation.query()
        children: dict[Any, list[Any]] = defaultdict(list)
        for old, pk in reads.where_in(query.values_list(column, "pk"), column, moving):
            children[old].append(pk)
        for old, pks in children.items():
            group, _place, new = pointers[old]
            if new is None:
                _hold_without_parent(group, relation)
            else:
                group.found.moves.append(Move(table, column, old, new, pks, self.depth))

    def _plan_by_rows(
        self, table: Table, pointers: dict[Relation, Pointers], uniques: list[collisions.Unique]
    ) -> None:
        extra = collisions.extra_of(uniques)
        rows: dict[Any, Row] = {}
        for relation, values in pointers.items():
            query, column = relation.query(), relation.column
            found = reads.read_rows(table, query, column, values, lock=self.lock, extra=extra)
            rows |= {table.pk_of(row): row for row in found}
        # By set rather than by group, since one row can link two dropped rows of one set.
        children: dict[int, tuple[RelatedPlan, list[ChildRow]]] = {}
        for row in rows.values():
            for related, child in self._after_merge(table, row, pointers, uniques):
                children.setdefault(id(related), (related, []))[1].append(child)
        deeper = [
            group
            for related, own in children.values()
            for group in ChildPlanner(self.schema, table, related, self.depth).plan(own, uniques)
        ]
        if deeper and self.depth < DEEPEST:
            replace(self, depth=self.depth + 1).plan_table(table, deeper)
            return
        for group in deeper:
            sentence = _("%(rows)s are nested too deeply to be folded together.")
            group.found.hold("blocked", next(iter(pointers)), sentence)

    def _after_merge(
        self,
        table: Table,
        row: Row,
        pointers: dict[Relation, Pointers],
        uniques: list[collisions.Unique],
    ) -> list[tuple[RelatedPlan, ChildRow]]:
        """Return what the row becomes under each set that it points into."""
        children: dict[int, tuple[RelatedPlan, ChildRow]] = {}
        for relation, values in pointers.items():
            if (old := relation.value_in(row)) not in values:
                continue
            group, place, new = values[old]
            found, identities = group.found, table.identities(row)
            # A record that stays under the survivor may be merged by another set of the batch.
            stays = not place and new == old and table in self.schema.table.lineage
            if not stays or table.tree or any(relation.column in u.columns for u in uniques):
                found.touched.update(identities)
            is_member = not found.members.isdisjoint(identities)
            if relation.subclass and (place or group.final is None):
                subclasses.hold(found, relation, self.depth)
                continue
            if is_member and table in self.schema.table.lineage:
                # The planner decides the members' own columns.
                if self.depth:
                    found.repointed[relation.column, old] = new
                continue
            # A link to a loser from the survivor's subclass row is a link between two members.
            inner = is_member and self.depth == 0 and place > 0
            if (not relation.field.null) if inner else new is None:
                _hold_without_parent(group, relation)
                continue
            blank = ChildRow(row=row, after=dict(row), links=[])
            child = children.setdefault(id(found), (found, blank))[1]
            child.after[relation.column] = None if inner else new
            child.links.append((relation, place))
        return list(children.values())


def _shared_pointers(
    relation: Relation, groups: Sequence[RowGroup], by_target: dict[str, Pointers]
) -> Pointers:
    """`_pointers()`, worked out once for all the plain foreign keys to one column."""
    if relation.type_column or _compares_loosely(relation):
        return _pointers(relation, groups)
    if relation.target not in by_target:
        by_target[relation.target] = _pointers(relation, groups)
    return by_target[relation.target]


def _compares_loosely(relation: Relation) -> bool:
    field = relation.field
    return field.is_relation and catalog.current().compares_loosely(stored_as(field))


def _pointers(relation: Relation, groups: Sequence[RowGroup]) -> Pointers:
    pointers: Pointers = {}
    value_for = relation.value_for
    for group in groups:
        new = value_for(group.final) if group.final else None
        for place, row in enumerate(group.rows):
            pointers[value_for(row)] = (group, place, new)
    pointers.pop(None, None)
    if _compares_loosely(relation):
        # A child may spell its parent's key differently.
        links = relation.query().values_list(relation.column, flat=True)
        for value, pointer in list(pointers.items()):
            pointers |= dict.fromkeys(links.filter(**{relation.column: value}), pointer)
    return pointers


def _hold_without_parent(group: RowGroup, relation: Relation) -> None:
    sentence = _("%(rows)s would be left with nothing to point at. Move or delete them first.")
    group.found.hold("blocked", relation, sentence)
