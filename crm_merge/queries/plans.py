"""Describing merge plans, undo plans and past merges, for the pages and the API."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from crm_merge.merge.plan import Plan
from crm_merge.merge.related_plan import Collision
from crm_merge.models import Merge
from crm_merge.queries.record_names import names_of
from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.relations import Relation
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table
from crm_merge.storage import codec, reads, snapshots
from crm_merge.storage.child_rows import Drop, Move
from crm_merge.undo.plan import UndoPlan


def instances(schema: Schema, pks: Iterable[Any]) -> dict[Any, Any]:
    """The records that exist among these keys, as model instances."""
    rows = reads.rows_by_pk(schema.table, pks)
    return {pk: schema.table.instance(row) for pk, row in rows.items()}


@dataclass(frozen=True, slots=True, kw_only=True)
class RelatedRows:
    """What a merge does to one relation."""

    relation: Relation
    #: How many rows each member has, by primary key.
    counts: dict[Any, int]
    moved: int
    stays: bool
    folded: list[Drop]
    collisions: list[Collision]


def related_rows(plan: Plan) -> list[RelatedRows]:
    """One entry for each relation in which any member has a row."""
    schema, related, found = plan.schema, plan.related, []
    moved = _count_moves(related.moves)
    for relation in _shown_relations(schema):
        counts = reads.count_children(relation, list(plan.rows.values()))
        if any(counts):
            found.append(
                RelatedRows(
                    relation=relation,
                    counts=dict(zip(plan.rows, counts, strict=True)),
                    moved=moved[relation.table, relation.column],
                    stays=schema.stays(relation) or relation in related.staying,
                    folded=[drop for drop in related.drops if drop.relation == relation.name],
                    collisions=[c for c in related.collisions if c.relation == relation.name],
                )
            )
    return found


def colliding_pairs(
    unresolved: Iterable[Collision], drops: Iterable[Drop]
) -> list[tuple[str, Table, Sequence[Row], Row | None]]:
    """Return each collision's relation, table and two rows, and the row that is kept, if any."""
    resolved = (drop for drop in drops if drop.why == "collision")
    return [
        *((c.relation, c.table, c.rows, None) for c in unresolved),
        *((d.relation, d.table, (d.kept, d.row), d.kept) for d in resolved if d.kept),
    ]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReturningRows:
    """What an undo does to one relation."""

    relation: Relation
    returning: int
    #: The survivor's own rows, and any added since the merge.
    staying: int


def returning_rows(plan: UndoPlan) -> list[ReturningRows]:
    if plan.problems and not plan.survivor:
        return []
    found = []
    for relation in _shown_relations(plan.merge.schema):
        (total,) = reads.count_children(relation, [plan.survivor])
        children = relation.query().filter(**{relation.column: relation.value_for(plan.survivor)})
        own = [m for m in plan.moves if (m.table, m.column) == (relation.table, relation.column)]
        leaving = [m for m in own if m.old != relation.value_for(plan.survivor | plan.reverts)]
        moved = len(reads.present(children, [pk for m in leaving for pk in m.backwards().pks]))
        back = moved + sum(drop.relation == relation.name for drop in plan.drops)
        if total or back:
            found.append(ReturningRows(relation=relation, returning=back, staying=total - moved))
    return found


@dataclass(frozen=True, slots=True, kw_only=True)
class UndoPreview:
    """What an undo would do, for the undo page and the API."""

    layout: Layout
    #: The survivor's name, its values today, and its values after the undo.
    name: str
    before: Record
    after: Record
    #: The records that come back, each as (name, unsaved instance, values).
    restored: list[tuple[str, Any, Record]]
    #: The survivor's columns that change back, and those that keep an edit made since the merge.
    reverted: list[Column]
    kept_edits: list[Column]
    related: list[ReturningRows]


def undo_preview(plan: UndoPlan) -> UndoPreview:
    """Describe an undo plan that has no problems."""
    schema = plan.merge.schema
    table, reverted = schema.table, plan.survivor | plan.reverts
    losers = [dict.fromkeys(table.fields) | row for row in plan.losers]
    layout = schema.layout().covering([plan.survivor, reverted, *losers])
    before, after, columns = layout.record(plan.survivor), layout.record(reverted), layout.columns
    records = list(map(table.instance, losers))
    name, *names = names_of([table.instance(plan.survivor), *records])
    return UndoPreview(
        layout=layout,
        name=name,
        before=before,
        after=after,
        restored=list(zip(names, records, map(layout.record, losers), strict=True)),
        reverted=[
            c for n, c in columns.items() if before.get(n) != after.get(n) and not c.automatic
        ],
        kept_edits=[columns[n] for n in plan.kept_edits if n in columns],
        related=returning_rows(plan),
    )


def _shown_relations(schema: Schema) -> list[Relation]:
    return [relation for relation in schema.relations if not (relation.mirror or relation.subclass)]


def _count_moves(moves: Sequence[Move]) -> Counter[Any]:
    moved: Counter[Any] = Counter()
    for move in moves:
        moved[move.table, move.column] += len(move.pks)
    return moved


@dataclass(frozen=True, slots=True, kw_only=True)
class MergeDetails:
    """A past merge's before and after. Excluded fields are not in it."""

    layout: Layout
    #: The members before the merge, by primary key, and what to call each.
    before: dict[Any, Record]
    names: dict[Any, str]
    after: Record
    name: str
    survivor_reason: str
    #: For each field that changed or lost a value: (outcome, source keys, reason).
    reasons: dict[str, tuple[str, list[str], str]]
    dropped: dict[str, list[Any]]
    choices: dict[str, Any]
    moved: list[tuple[Relation, int]]
    folded: list[Drop]


def merge_details(merge: Merge) -> MergeDetails | None:
    """None once the snapshot has expired or been erased."""
    if not (snapshot := snapshots.read(merge)):
        return None
    schema, table = merge.schema, merge.schema.table
    blank: Row = dict.fromkeys(table.fields)
    rows = sorted((blank | row for row in (snapshot.survivor, *snapshot.losers)), key=table.pk_of)
    layout, moved, why = schema.layout().covering(rows), _count_moves(snapshot.moves), snapshot.why
    after = blank | snapshot.survivor | snapshot.changes
    name, *names = names_of(map(table.instance, [after, *rows]))
    return MergeDetails(
        layout=layout,
        before={table.pk_of(row): layout.record(row) for row in rows},
        names=dict(zip(map(table.pk_of, rows), names, strict=True)),
        after=layout.record(after),
        name=name,
        survivor_reason=why["survivor"],
        reasons={
            name: (outcome, sources, reason)
            for names, outcome, sources, reason in why["reasons"]
            for name in names
            if name in layout.columns
        },
        dropped={
            n: codec.untagged(lost) for n, lost in why["dropped"].items() if n in layout.columns
        },
        choices=why["choices"],
        moved=[(r, n) for r in _shown_relations(schema) if (n := moved[r.table, r.column])],
        folded=snapshot.drops,
    )
