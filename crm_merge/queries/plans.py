"""Describing merge plans, undo plans and past merges, for the pages and the API."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from crm_merge.merge.across_models.field_values import translate
from crm_merge.merge.across_models.relation_map import relation_map
from crm_merge.merge.converted_record import ConvertedRecord
from crm_merge.merge.plan import Plan
from crm_merge.merge.related_plan import Collision
from crm_merge.models import Merge
from crm_merge.record_names import names_of
from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.relations import Relation
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table
from crm_merge.storage import codec, reads, snapshots
from crm_merge.storage.child_rows import Added, Drop, Move
from crm_merge.undo.plan import UndoPlan


def instances(schema: Schema, pks: Iterable[Any]) -> dict[Any, Any]:
    """The records that exist among these keys, as model instances."""
    rows = reads.rows_by_pk(schema.table, pks)
    return {pk: schema.table.instance(row) for pk, row in rows.items()}


def compared_records(plan: Plan) -> dict[Any, Record]:
    """Return the plan's records by id. `plan.records` lacks the links between the members."""
    records = {pk: plan.layout.record(row) for pk, row in plan.rows.items()}
    return records | {plan.converted.id: plan.converted.record} if plan.converted else records


def names_in(schema: Schema, rows: Iterable[Row], converted: ConvertedRecord | None) -> list[str]:
    """Return the names of these rows, and then that of the converted record."""
    theirs = [converted.schema.table.instance(converted.row)] if converted else []
    return [*names_of(map(schema.table.instance, rows)), *names_of(theirs)]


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
    moved, theirs = _count_moves(related.moves, related.added), _count_converted_rows(plan)
    for relation in schema.shown_relations if plan.kind != Merge.Kind.LINK else ():
        counts = reads.count_children(relation, list(plan.rows.values()))
        counts += [theirs[relation]] if plan.converted else []
        if any(counts):
            found.append(
                RelatedRows(
                    relation=relation,
                    counts=dict(zip(plan.records, counts, strict=True)),
                    moved=moved[relation.table, relation.column],
                    stays=schema.stays(relation) or relation in related.staying,
                    folded=[d for d in folded(related.drops) if d.relation == relation.name],
                    collisions=[c for c in related.collisions if c.relation == relation.name],
                )
            )
    return found


def _count_converted_rows(plan: Plan) -> Counter[Relation]:
    """Count the converted record's related rows, by the survivor's relation that takes them."""
    counts: Counter[Relation] = Counter()
    if plan.converted and (model_match := plan.converted.schema.match_with(plan.schema)):
        for relation, other in relation_map(model_match).items():
            counts[other] += reads.count_children(relation, [plan.converted.row])[0]
    return counts


def folded(drops: Iterable[Drop]) -> list[Drop]:
    """Leave out the rows that a conversion only copied to another table, which count as moved."""
    return [drop for drop in drops if drop.why != "copied"]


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
    if (plan.problems and not plan.survivor) or plan.merge.kind == Merge.Kind.LINK:
        return []
    found = []
    for relation in plan.merge.schema.shown_relations:
        (total,) = reads.count_children(relation, [plan.survivor])
        children = relation.query().filter(**{relation.column: relation.value_for(plan.survivor)})
        own = [m for m in plan.moves if (m.table, m.column) == (relation.table, relation.column)]
        home = relation.value_for(plan.survivor | plan.reverts)
        leaving = [m for m in own if m.old != home or m.also]
        moved = len(reads.present(children, [pk for m in leaving for pk in m.backwards().pks]))
        back = moved + sum(drop.relation == relation.name for drop in plan.drops)
        moved += _count_moves([], plan.converted.added if plan.converted else ())[
            relation.table, relation.column
        ]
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
    #: Their model and its columns, which after a conversion are not the survivor's.
    restored_schema: Schema
    restored_layout: Layout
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
    own, own_layout = schema, layout
    if plan.converted:
        own = plan.converted.schema
        losers = [dict.fromkeys(own.table.fields) | plan.converted.row]
        own_layout = own.layout().covering(losers)
    records = list(map(own.table.instance, losers))
    (name,), names = names_of([table.instance(plan.survivor)]), names_of(records)
    return UndoPreview(
        layout=layout,
        name=name,
        before=before,
        after=after,
        restored=list(zip(names, records, map(own_layout.record, losers), strict=True)),
        restored_schema=own,
        restored_layout=own_layout,
        reverted=[
            c for n, c in columns.items() if before.get(n) != after.get(n) and not c.automatic
        ],
        kept_edits=[columns[n] for n in plan.kept_edits if n in columns],
        related=returning_rows(plan),
    )


def _count_moves(moves: Sequence[Move], added: Sequence[Added]) -> Counter[Any]:
    moved: Counter[Any] = Counter((step.table, step.column) for step in added)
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
    #: Their keys as text. A converted record is in all three under its `id`.
    keys: dict[Any, str]
    converted: ConvertedRecord | None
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
    after, why = blank | snapshot.survivor | snapshot.changes, snapshot.why
    layout = schema.layout().covering([*rows, after])
    moved = _count_moves(snapshot.moves, snapshot.converted.added if snapshot.converted else ())
    before = {table.pk_of(row): layout.record(row) for row in rows}
    keys = {pk: table.key(pk) for pk in before}
    if converted := _translated(snapshot.converted, layout) if snapshot.converted else None:
        before[converted.id], keys[converted.id] = converted.record, converted.id
    name, *names = names_in(schema, [after, *rows], converted)
    return MergeDetails(
        layout=layout,
        before=before,
        names=dict(zip(before, names, strict=True)),
        keys=keys,
        converted=converted,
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
        moved=[(r, n) for r in schema.shown_relations if (n := moved[r.table, r.column])],
        folded=folded(snapshot.drops),
    )


def _translated(stored: snapshots.ConvertedRow, layout: Layout) -> ConvertedRecord:
    """Read a converted row through the field map of its day, as far as the fields still exist."""
    row = dict.fromkeys(stored.schema.table.fields) | stored.row
    fields = {ours: theirs for ours, theirs in stored.fields.items() if theirs in layout.columns}
    return translate(stored.schema, stored.schema.layout().covering([row]), row, layout, fields)
