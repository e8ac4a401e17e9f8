"""What happens to the rows that point at merged records.

Folding one child into its twin is a small merge of its own: the twin inherits its children. So the
survey takes any rows that become one row, and calls itself for those that it folds or re-keys.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.merge import bookkeeping, collisions, database_objects, subclasses, validation
from crm_merge.merge.related_plan import Collision, RelatedPlan, RowGroup
from crm_merge.merge.reversibility import unrestorable_values
from crm_merge.registry import schemas
from crm_merge.schema.constraints import check_constraints
from crm_merge.schema.relations import Relation, relations_of
from crm_merge.schema.roles.relations import HISTORY
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table, part_of, stored_as
from crm_merge.storage import catalog, hooks, reads
from crm_merge.storage.child_rows import Drop, Move

__all__ = ["DEEPEST", "Collision", "RelatedPlan", "RelatedRowPlanner", "RowGroup"]

DEEPEST = 8
_BULK = 100


#: For one relation: by the value that children hold, its union, its place there, and the new value.
Pointers = dict[Any, tuple[RowGroup, int, Any]]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Child:
    row: Row
    after: Row
    #: The relations by which it points into the union, and at which of the union's rows.
    links: list[tuple[Relation, int]]


@dataclass(frozen=True, slots=True)
class RelatedRowPlanner:
    schema: Schema
    lock: bool
    depth: int = 0

    def run(self, parent: Table, unions: Sequence[RowGroup]) -> None:
        """Plan all that merging these records does to other rows."""
        catalog.refresh(in_bulk=len(unions) >= _BULK)
        self._survey(parent, unions)
        bookkeeping.check_deleted_flags(parent, unions)
        if not self.lock:
            bookkeeping.describe_tree_moves(parent, unions)

    def _survey(self, parent: Table, unions: Sequence[RowGroup]) -> None:
        relations = relations_of(parent)
        inheriting = [r for r in relations if r.subclass and self.depth == 0]
        self.follow([relation for relation in relations if relation not in inheriting], unions)
        for relation in inheriting:
            self._survey_subclass(relation, unions)
        deleted = [(u, row) for u in unions for row in (u.rows[1:] if u.final else u.rows)]
        rows = [row for _union, row in deleted]
        for at, problem in (
            *database_objects.unseen_rows(parent, rows),
            *unrestorable_values(parent, rows),
        ):
            deleted[at][0].found.add_problem(problem)

    def follow(self, relations: Sequence[Relation], unions: Sequence[RowGroup]) -> None:
        """Plan the rows of just these relations."""
        by_table: dict[Table, list[Relation]] = defaultdict(list)
        for relation in relations:
            role = self.schema.role_of(relation)
            is_index = role.is_own_index and not _is_registered(relation.table)
            if database_objects.keeps_itself(relation):
                for union in unions:
                    union.found.staying.add(relation)
            elif self.depth == 0 and is_index and not self.schema.policy(relation):
                self._drop_index_rows(relation, unions)
            elif self.depth == 0 and self.schema.stays(relation):
                self._check_staying(relation, unions)
            elif role.name != HISTORY or role.is_own_index or self.schema.policy(relation):
                by_table[relation.table].append(relation)
        for table, own in by_table.items():
            pointers = {relation: _pointers(relation, unions) for relation in own}
            uniques = collisions.uniques_on(table, {relation.column for relation in own})
            if uniques or self._needs_whole_rows(table, own):
                self._plan_by_rows(table, pointers, uniques)
            else:
                for relation in own:
                    self._plan_by_keys(relation, pointers[relation])

    def _drop_index_rows(self, relation: Relation, unions: Sequence[RowGroup]) -> None:
        """A loser's entry in a search index describes the loser alone, and goes with it."""
        table, pointers = relation.table, _pointers(relation, unions)
        losers = [old for old, (_union, place, _new) in pointers.items() if place]
        gone = []
        for row in reads.read_rows(
            table, relation.query(), relation.column, losers, lock=self.lock
        ):
            found = pointers[row[relation.column]][0].found
            child = _Child(row=row, after=row, links=[(relation, 1)])
            found.drops.append(self._drop(table, child, None, "index"))
            gone.append(RowGroup([row], None, found))
        if gone:
            replace(self, depth=self.depth + 1)._survey(table, gone)

    def _survey_subclass(self, relation: Relation, unions: Sequence[RowGroup]) -> None:
        """A loser's row in a subclass's table is merged into the survivor's, or holds the set."""
        part, column = part_of(relation.table.model), relation.column
        pointers = _pointers(relation, unions)
        query = part.query()
        rows = {
            r[column]: r for r in reads.read_rows(part, query, column, pointers, lock=self.lock)
        }
        deeper = []
        for union in unions if rows else ():
            survivor, *losers = (rows.get(relation.value_for(row)) for row in union.rows)
            if not (own := [row for row in losers if row]):
                continue
            above = union.found.subclass or self.schema.table
            if (
                survivor
                and above in relation.table.lineage
                and subclasses.can_merge_through(relation, self.schema.table)
            ):
                choice = self._choice(union.found, [relation])
                deeper.append(subclasses.merge(relation, [survivor, *own], choice, union.found))
            else:
                subclasses.hold(union.found, relation, self.depth)
        if deeper:
            self._survey(part, deeper)
            for union in deeper:
                subclasses.describe_moves(part, union.found)

    def _needs_whole_rows(self, table: Table, relations: Sequence[Relation]) -> bool:
        many = any(relation.many_to_many for relation in relations)
        two_ends = len(relations) > 1 and (many or check_constraints(table))
        return bool(two_ends) or self._holds_records(table)

    def _holds_records(self, table: Table) -> bool:
        """Whether a row of this table can be, or be part of, a record of the merged model."""
        return not set(table.lineage).isdisjoint(self.schema.table.lineage)

    def _check_staying(self, relation: Relation, unions: Sequence[RowGroup]) -> None:
        if relation.constrained and not hooks.overrides_delete(self.schema.table):
            losers = [(union, row) for union in unions for row in union.rows[1:]]
            counts = reads.count_children(relation, [row for union, row in losers])
            sentence = _("%(rows)s are set to stay, but cannot outlive the record they point at.")
            for (union, _row), count in zip(losers, counts, strict=True):
                if count:
                    union.found.hold("blocked", relation, sentence)

    def _plan_by_keys(self, relation: Relation, pointers: Pointers) -> None:
        """The common case, in which no row can collide, needs nothing but keys."""
        table, column = relation.table, relation.column
        moving = [old for old, (_union, place, new) in pointers.items() if place or new != old]
        query = relation.query().select_for_update() if self.lock else relation.query()
        children: dict[Any, list[Any]] = defaultdict(list)
        for old, pk in reads.where_in(query.values_list(column, "pk"), column, moving):
            children[old].append(pk)
        for old, pks in children.items():
            union, _place, new = pointers[old]
            if new is None:
                _hold_without_parent(union, relation)
            else:
                union.found.moves.append(Move(table, column, old, new, pks, self.depth))

    def _plan_by_rows(
        self, table: Table, pointers: dict[Relation, Pointers], uniques: list[collisions.Unique]
    ) -> None:
        extra = {name: part for unique in uniques for name, part in unique.extra.items()}
        rows: dict[Any, Row] = {}
        for relation, values in pointers.items():
            query, column = relation.query(), relation.column
            found = reads.read_rows(table, query, column, values, lock=self.lock, extra=extra)
            rows |= {table.pk_of(row): row for row in found}
        # By set rather than by union, since one row can link two folded rows of one set.
        children: dict[int, tuple[RelatedPlan, list[_Child]]] = {}
        for row in rows.values():
            for related, child in self._follow(table, row, pointers):
                children.setdefault(id(related), (related, []))[1].append(child)
        deeper = [
            union
            for related, group in children.values()
            for union in self._settle(table, related, group, uniques)
        ]
        if deeper and self.depth < DEEPEST:
            replace(self, depth=self.depth + 1)._survey(table, deeper)
            return
        for union in deeper:
            sentence = _("%(rows)s are nested too deeply to be folded together.")
            union.found.hold("blocked", next(iter(pointers)), sentence)

    def _follow(
        self, table: Table, row: Row, pointers: dict[Relation, Pointers]
    ) -> list[tuple[RelatedPlan, _Child]]:
        """What the row becomes under each set that it points into."""
        children: dict[int, tuple[RelatedPlan, _Child]] = {}
        for relation, values in pointers.items():
            if (old := relation.value_in(row)) not in values:
                continue
            union, place, new = values[old]
            found, identities = union.found, table.identities(row)
            found.touched.update(identities)
            is_member = not found.members.isdisjoint(identities)
            if relation.subclass and (place or union.final is None):
                subclasses.hold(found, relation, self.depth)
                continue
            if is_member and table in self.schema.table.lineage:
                # The members' own columns are the plan's business.
                if self.depth:
                    found.repointed[relation.column, old] = new
                continue
            # A link to a loser from the survivor's subclass row is a link between two members.
            inner = is_member and self.depth == 0 and place > 0
            if (not relation.field.null) if inner else new is None:
                _hold_without_parent(union, relation)
                continue
            blank = _Child(row=row, after=dict(row), links=[])
            child = children.setdefault(id(found), (found, blank))[1]
            child.after[relation.column] = None if inner else new
            child.links.append((relation, place))
        return list(children.values())

    def _settle(
        self,
        table: Table,
        found: RelatedPlan,
        children: list[_Child],
        uniques: list[collisions.Unique],
    ) -> list[RowGroup]:
        """Decide each child's fate. Returns the rows whose own children must follow them."""
        inner = list(filter(_is_inner_link, children))
        if inner and _is_registered(table):
            sentence = _(
                "%(rows)s: one links two of these records, and is a record itself. "
                "Change or delete it first."
            )
            found.hold("blocked", inner[0].links[0][0], sentence)
        found.drops += [self._drop(table, child, None, "inner_link") for child in inner]
        deeper = [RowGroup([child.row], None, found) for child in inner]
        children = list(filterfalse(_is_inner_link, children))
        if not children:
            return deeper
        choice = self._choice(found, {r: None for child in children for r, _p in child.links})
        children.sort(key=lambda child: max(place for _relation, place in child.links))
        order = collisions.preferred_first(table, [child.row for child in children], choice)
        children = [children[at] for at in order]
        pairs = [(child.row, child.after) for child in children]
        lost = collisions.clashes(uniques, collisions.as_compared(table, uniques, pairs))
        folded: dict[int, list[Row]] = defaultdict(list)
        for at, rival in lost.items():
            if self._collapse(table, found, children[at], children[rival], choice):
                folded[rival].append(children[at].row)
        moves: dict[tuple[str, Any, Any], list[Any]] = defaultdict(list)
        for at, child in enumerate(children):
            if at in lost:
                continue
            row = dict(child.row)
            for relation, place in sorted(child.links, key=lambda link: link[0].column):
                column = relation.column
                if place or row[column] != child.after[column]:
                    moves[column, row[column], child.after[column]].append(table.pk_of(row))
                    row[column] = child.after[column]
            if len(child.links) > 1 and row != child.row:
                found.problems += validation.check_child(table, row, child.links[0][0])
            if folded[at] or table.pk_of(row) != table.pk_of(child.row):
                deeper.append(RowGroup([child.row, *folded[at]], child.after, found))
        found.moves += [Move(table, *change, pks, self.depth) for change, pks in moves.items()]
        return deeper

    def _choice(self, found: RelatedPlan, relations: Collection[Relation]) -> Any:
        """A person's choice for any of the table's relations, or else its policy."""
        for source in (found.choices, self.schema.policies):
            for name in (name for relation in relations for name in relation.names):
                if name in source:
                    return source[name]
        return None

    def _collapse(
        self, table: Table, found: RelatedPlan, child: _Child, kept: _Child, choice: Any
    ) -> bool:
        relation = child.links[0][0]
        if self._holds_records(table) or _is_registered(table):
            sentence = _(
                "%(rows)s: the merged record can have only one of two that are records themselves. "
                "Merge those two, or change one of them, first."
            )
            found.hold("blocked", relation, sentence)
            return False
        if table.tree:
            sentence = _(
                "%(rows)s: the merged record can have only one of two that are nodes of a tree. "
                "Change or delete one first."
            )
            found.hold("blocked", relation, sentence)
            return False
        differences = collisions.differences(table, child.after, kept.after)
        if database_objects.made_by_triggers(table, differences):
            differences = []
        if differences and not collisions.choice_resolves(table, choice, kept.row, child.row):
            rows = (_bare(table, kept.row), _bare(table, child.row))
            found.collisions.append(
                Collision(relation=relation.name, table=table, rows=rows, differences=differences)
            )
            sentence = _(
                "%(rows)s: two of them differ, and the merged record can have only one. "
                "Choose which to keep."
            )
            found.hold("collision", relation, sentence)
            return False
        loses, wins = table.identities(child.row)[0], table.identities(kept.row)[0]
        if loses in found.folds or not found.folds.get(wins, True):
            sentence = _(
                "%(rows)s collide through two different links. Change or delete one first."
            )
            found.hold("blocked", relation, sentence)
            return False
        found.folds |= {loses: False, wins: True}
        found.drops.append(self._drop(table, child, kept, _why(table, child, kept, differences)))
        return True

    def _drop(self, table: Table, child: _Child, kept: _Child | None, why: Any) -> Drop:
        return Drop(
            table=table,
            relation=child.links[0][0].name,
            row=_bare(table, child.row),
            kept=_bare(table, kept.row) if kept else None,
            why=why,
            depth=self.depth,
        )


def _pointers(relation: Relation, unions: Sequence[RowGroup]) -> Pointers:
    pointers: Pointers = {}
    value_for = relation.value_for
    for union in unions:
        new = value_for(union.final) if union.final else None
        for place, row in enumerate(union.rows):
            pointers[value_for(row)] = (union, place, new)
    pointers.pop(None, None)
    if relation.field.is_relation and catalog.current().compares_loosely(stored_as(relation.field)):
        # A child may spell its parent's key differently.
        links = relation.query().values_list(relation.column, flat=True)
        for value, pointer in list(pointers.items()):
            pointers |= dict.fromkeys(links.filter(**{relation.column: value}), pointer)
    return pointers


def _is_registered(table: Table) -> bool:
    """Whether a row of this table is a record of any registered model."""
    return any(schema.table.concrete is p.concrete for schema in schemas() for p in table.lineage)


def _why(table: Table, child: _Child, kept: _Child, differences: Sequence[str]) -> str:
    if differences:
        return "collision"
    return "index" if collisions.differences(table, child.after, kept.after) else "identical"


def _bare(table: Table, row: Row) -> Row:
    return {name: row[name] for name in table.fields}


def _is_inner_link(child: _Child) -> bool:
    """Whether it is a many-to-many link that would join the survivor to itself."""
    ends = [(relation, place) for relation, place in child.links if relation.many_to_many]
    return len(ends) == 2 and any(place for _relation, place in ends)


def _hold_without_parent(union: RowGroup, relation: Relation) -> None:
    sentence = _("%(rows)s would be left with nothing to point at. Move or delete them first.")
    union.found.hold("blocked", relation, sentence)
