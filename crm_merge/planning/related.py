"""What happens to the rows that point at merged records.

Folding one child into its twin is a small merge of its own: the twin inherits its children. So the
survey takes any rows that become one row, and calls itself for those that it folds or re-keys.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, Self

from django.utils.translation import gettext as _

from crm_merge.planning import collisions, validation
from crm_merge.schema.constraints import check_constraints
from crm_merge.schema.relations import KEEP_LATEST, KEEP_SURVIVOR, Relation, relations_of
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table
from crm_merge.storage import hooks, reads
from crm_merge.storage.steps import Drop, Move
from merge_rules import Problem

_DEEPEST = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Collision:
    """Two differing rows of which the survivor can have one, and nobody has said which."""

    relation: str
    table: Table
    rows: tuple[Row, Row]
    differences: list[str]


@dataclass(slots=True, kw_only=True)
class Related:
    """The survey's findings for one set."""

    #: A policy, or {"keep": [row keys]}, by relation name.
    choices: Mapping[str, Any]
    #: The identities of the set's own records.
    members: set[tuple[str, Any]]
    moves: list[Move] = field(default_factory=list)
    drops: list[Drop] = field(default_factory=list)
    collisions: list[Collision] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    #: New values for the members' own links to rows that are folded, by column and old value.
    repointed: dict[tuple[str, Any], Any] = field(default_factory=dict)
    #: The rows of each fold so far, and whether each was the one kept.
    folds: dict[tuple[str, Any], bool] = field(default_factory=dict)
    #: Rows that another set must not change in the same batch.
    touched: set[tuple[str, Any]] = field(default_factory=set)

    @classmethod
    def of(cls, table: Table, rows: Iterable[Row], choices: Mapping[str, Any]) -> Self:
        members = {identity for row in rows for identity in table.identities(row)}
        return cls(choices=choices, members=members)

    def hold(self, code: str, relation: Relation, sentence: str) -> None:
        message = sentence % {"rows": relation.label}
        problem = Problem(code=code, field=relation.name, message=message)
        if problem not in self.problems:
            self.problems.append(problem)


@dataclass(frozen=True, slots=True, eq=False)
class Union:
    """Rows that become the one row `final`. The first is kept, unless `final` is None."""

    rows: Sequence[Row]
    final: Row | None
    found: Related


#: For one relation: by the value that children hold, its union, its place there, and the new value.
Pointers = dict[Any, tuple[Union, int, Any]]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Child:
    row: Row
    after: Row
    #: The relations by which it points into the union, and at which of the union's rows.
    links: list[tuple[Relation, int]]


@dataclass(frozen=True, slots=True)
class Survey:
    schema: Schema
    lock: bool
    depth: int = 0

    def run(self, parent: Table, unions: Sequence[Union]) -> None:
        by_table: dict[Table, list[Relation]] = defaultdict(list)
        for relation in relations_of(parent):
            if self.depth == 0 and self.schema.stays(relation):
                self._check_staying(relation, unions)
            else:
                by_table[relation.table].append(relation)
        for table, relations in by_table.items():
            pointers = {relation: _pointers(relation, unions) for relation in relations}
            uniques = collisions.uniques_on(table, {relation.column for relation in relations})
            if uniques or self._needs_whole_rows(table, relations):
                self._survey_rows(table, pointers, uniques)
            else:
                for relation in relations:
                    self._survey_keys(relation, pointers[relation])

    def _needs_whole_rows(self, table: Table, relations: Sequence[Relation]) -> bool:
        many = any(relation.many_to_many for relation in relations)
        two_ends = len(relations) > 1 and (many or check_constraints(table))
        return bool(two_ends) or self._holds_records(table)

    def _holds_records(self, table: Table) -> bool:
        """Whether a row of this table can be, or be part of, a record of the merged model."""
        return not set(table.lineage).isdisjoint(self.schema.table.lineage)

    def _check_staying(self, relation: Relation, unions: Sequence[Union]) -> None:
        if relation.constrained and not hooks.overrides_delete(self.schema.table):
            losers = [(union, row) for union in unions for row in union.rows[1:]]
            counts = reads.count_children(relation, [row for union, row in losers])
            sentence = _("%(rows)s are set to stay, but cannot outlive the record they point at.")
            for (union, _row), count in zip(losers, counts, strict=True):
                if count:
                    union.found.hold("blocked", relation, sentence)

    def _survey_keys(self, relation: Relation, pointers: Pointers) -> None:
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
                _hold_homeless(union, relation)
            else:
                union.found.moves.append(Move(table, column, old, new, pks, self.depth))

    def _survey_rows(
        self, table: Table, pointers: dict[Relation, Pointers], uniques: list[collisions.Unique]
    ) -> None:
        extra = {name: part for unique in uniques for name, part in unique.extra.items()}
        rows: dict[Any, Row] = {}
        for relation, values in pointers.items():
            query, column = relation.query(), relation.column
            found = reads.read_rows(table, query, column, values, lock=self.lock, extra=extra)
            rows |= {table.pk_of(row): row for row in found}
        # By set rather than by union, since one row can link two folded rows of one set.
        children: dict[int, tuple[Related, list[_Child]]] = {}
        for row in rows.values():
            for related, child in self._follow(table, row, pointers):
                children.setdefault(id(related), (related, []))[1].append(child)
        deeper = [
            union
            for related, group in children.values()
            for union in self._settle(table, related, group, uniques)
        ]
        if deeper and self.depth < _DEEPEST:
            Survey(self.schema, self.lock, self.depth + 1).run(table, deeper)
            return
        for union in deeper:
            sentence = _("%(rows)s are nested too deeply to be folded together.")
            union.found.hold("blocked", next(iter(pointers)), sentence)

    def _follow(
        self, table: Table, row: Row, pointers: dict[Relation, Pointers]
    ) -> list[tuple[Related, _Child]]:
        """What the row becomes under each set that it points into."""
        children: dict[int, tuple[Related, _Child]] = {}
        for relation, values in pointers.items():
            if (old := relation.value_in(row)) not in values:
                continue
            union, place, new = values[old]
            found, identities = union.found, table.identities(row)
            found.touched.update(identities)
            is_member = not found.members.isdisjoint(identities)
            if relation.subclass and (place or union.final is None):
                _hold_subclass(found, relation, self.depth)
                continue
            if is_member and table in self.schema.table.lineage:
                # The members' own columns are the plan's business.
                if self.depth:
                    found.repointed[relation.column, old] = new
                continue
            # A link to a loser from the survivor's subclass row is a link between two members.
            inner = is_member and self.depth == 0 and place > 0
            if (not relation.field.null) if inner else new is None:
                _hold_homeless(union, relation)
                continue
            blank = _Child(row=row, after=dict(row), links=[])
            child = children.setdefault(id(found), (found, blank))[1]
            child.after[relation.column] = None if inner else new
            child.links.append((relation, place))
        return list(children.values())

    def _settle(
        self, table: Table, found: Related, children: list[_Child], uniques: list[collisions.Unique]
    ) -> list[Union]:
        """Decide each child's fate. Returns the rows whose own children must follow them."""
        inner = list(filter(_is_inner_link, children))
        found.drops += [self._drop(table, child, None, "inner_link") for child in inner]
        deeper = [Union([child.row], None, found) for child in inner]
        children = list(filterfalse(_is_inner_link, children))
        if not children:
            return deeper
        choice = self._choice(found, children)
        children = _in_order_of_preference(table, children, choice)
        lost = collisions.clashes(uniques, [child.after for child in children])
        folded: dict[int, list[Row]] = defaultdict(list)
        for at, rival in lost.items():
            if self._fold(table, found, children[at], children[rival], choice):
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
                deeper.append(Union([child.row, *folded[at]], child.after, found))
        found.moves += [Move(table, *change, pks, self.depth) for change, pks in moves.items()]
        return deeper

    def _choice(self, found: Related, children: Sequence[_Child]) -> Any:
        """A person's choice for any of the table's relations, or else its policy."""
        relations = list({relation: None for child in children for relation, _p in child.links})
        for source in (found.choices, self.schema.policies):
            for name in (name for relation in relations for name in relation.names):
                if name in source:
                    return source[name]
        return None

    def _fold(self, table: Table, found: Related, child: _Child, kept: _Child, choice: Any) -> bool:
        relation = child.links[0][0]
        if self._holds_records(table):
            sentence = _(
                "%(rows)s: the merged record can have only one of two that are records themselves. "
                "Merge those two, or change one of them, first."
            )
            found.hold("blocked", relation, sentence)
            return False
        differences = collisions.differences(table, child.after, kept.after)
        if differences and not _settles(table, choice, kept.row, child.row):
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
        found.drops.append(
            self._drop(table, child, kept, "collision" if differences else "identical")
        )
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


def _pointers(relation: Relation, unions: Sequence[Union]) -> Pointers:
    pointers: Pointers = {}
    value_for = relation.value_for
    for union in unions:
        new = value_for(union.final) if union.final else None
        for place, row in enumerate(union.rows):
            pointers[value_for(row)] = (union, place, new)
    pointers.pop(None, None)
    return pointers


def _bare(table: Table, row: Row) -> Row:
    return {name: row[name] for name in table.fields}


def _is_inner_link(child: _Child) -> bool:
    """Whether it is a many-to-many link that would join the survivor to itself."""
    ends = [(relation, place) for relation, place in child.links if relation.many_to_many]
    return len(ends) == 2 and any(place for _relation, place in ends)


def _in_order_of_preference(table: Table, children: list[_Child], choice: Any) -> list[_Child]:
    children = sorted(children, key=lambda child: max(place for _r, place in child.links))
    if choice == KEEP_LATEST:
        return [children[at] for at in collisions.latest_first(table, [c.row for c in children])]
    if isinstance(choice, Mapping):
        return sorted(children, key=lambda child: not _is_chosen(table, choice, child.row))
    return children


def _is_chosen(table: Table, choice: Mapping[str, Any], row: Row) -> bool:
    pk = table.pk_of(row)
    return pk in choice["keep"] or table.key(pk) in choice["keep"]


def _settles(table: Table, choice: Any, kept: Row, other: Row) -> bool:
    if isinstance(choice, Mapping):
        return _is_chosen(table, choice, kept) and not _is_chosen(table, choice, other)
    return choice == KEEP_SURVIVOR or (choice == KEEP_LATEST and bool(collisions.age_column(table)))


def _hold_homeless(union: Union, relation: Relation) -> None:
    sentence = _("%(rows)s would be left with nothing to point at. Move or delete them first.")
    union.found.hold("blocked", relation, sentence)


def _hold_subclass(found: Related, relation: Relation, depth: int) -> None:
    if depth:
        sentence = _("A related row that would be folded away is also one of the %(rows)s.")
    else:
        sentence = _(
            "A record that would be merged away is also one of the %(rows)s, and that part of it "
            "would be lost. Make it the survivor, or merge them as %(rows)s."
        )
    found.hold("subclass", relation, sentence)
