"""Carrying out undo plans. The survivors are locked, and no two plans touch the same row."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.errors import UndoRefused
from crm_merge.planning.undo import UndoPlan
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Table
from crm_merge.storage import codec, hooks, reads, steps, writes
from crm_merge.storage.steps import Move


def footprint(table: Table, plan: UndoPlan) -> set[tuple[str, Any]]:
    """The rows that the plan writes."""
    members = [plan.survivor, *plan.losers] if plan.losers else []
    rows = {name for row in members for name in table.identities(row)}
    rows.update(name for drop in plan.drops for name in drop.table.identities(drop.row))
    for move in plan.moves:
        label = move.table.label
        rows.update([(label, pk) for pk in (*move.pks, *move.backwards().pks)])
    return rows


def restore(schema: Schema, plans: Sequence[UndoPlan]) -> None:
    """The merge's steps in reverse: the survivors give up the losers' unique values first."""
    table = schema.table
    moves = [move for plan in plans for move in plan.moves]
    following = [move for plan in plans for move in _following(schema, plan)]
    # A record that took a loser's one-to-one link must let go before the loser can return.
    own = [move for move in moves if move.table in table.lineage and move.depth == 0]
    steps.move((move.backwards() for move in own), backwards=True, exactly=True)
    writes.write_exactly(table, [(plan.survivor, plan.reverts) for plan in plans])
    flagged, deleted = [], []
    for plan in plans:
        for row in plan.losers:
            if present := plan.lingering.get(table.pk_of(row)):
                flagged.append((present, row))
            else:
                deleted.append(row)
    writes.write_exactly(table, flagged)
    writes.insert_exactly(table, deleted)
    others = [move for move in moves if move.table not in table.lineage or move.depth]
    drops = [drop for plan in plans for drop in plan.drops]
    steps.revert(others, drops)
    steps.move(following)
    if hooks.any_in([*(move.table for move in others + following), *(d.table for d in drops)]):
        _cancel_side_effects(table, plans)
    _announce_survivors(table, plans)
    writes.announce_restored(table, [table.pk_of(row) for row in deleted], created=True)
    updated = [table.pk_of(row) for row, _old in flagged] + [pk for move in own for pk in move.pks]
    writes.announce_restored(table, updated, created=False)


def _cancel_side_effects(table: Table, plans: Sequence[UndoPlan]) -> None:
    """A child's code may have counted it again, or touched its parent, on its way back."""
    wanted = {table.pk_of(row): row for plan in plans for row in plan.losers}
    for plan in plans:
        untouched = {} if plan.kept_edits else plan.survivor
        wanted[table.pk_of(plan.survivor)] = untouched | plan.reverts
    rows = reads.rows_by_pk(table, wanted).items()
    writes.write_exactly(
        table, [(row, codec.differing(table, row, wanted[pk])) for pk, row in rows]
    )


def _announce_survivors(table: Table, plans: Sequence[UndoPlan]) -> None:
    """An untouched survivor has gone back exactly. One edited since is a new mix of values, so its
    model's `save()` gets to work out whatever it derives from them."""
    hooked = hooks.has_save_hooks(table)
    mixed = {table.pk_of(plan.survivor): plan for plan in plans if hooked and plan.kept_edits}
    exact = [pk for plan in plans if (pk := table.pk_of(plan.survivor)) not in mixed]
    writes.announce_restored(table, exact, created=False)
    for pk, row in reads.rows_by_pk(table, mixed).items():
        plan = mixed[pk]
        merged = row | {name: plan.survivor[name] for name in plan.reverts}
        writes.save(table, [(merged, plan.reverts)])


def _following(schema: Schema, plan: UndoPlan) -> Iterator[Move]:
    """Children added since, which point at a unique value that the survivor is giving back."""
    for relation in schema.relations:
        if relation.target in plan.reverts and not schema.stays(relation):
            old, new = plan.survivor[relation.target], plan.reverts[relation.target]
            journalled = {
                pk
                for move in plan.moves
                if (move.table, move.column) == (relation.table, relation.column)
                for pk in move.backwards().pks
            }
            children = relation.query().values_list("pk", flat=True)
            pks = set(reads.where_in(children, relation.column, [old])) - journalled
            if relation.table in schema.table.lineage:
                pks.discard(relation.table.pk_of(plan.survivor))
            if pks and new is None:
                sentence = _(
                    "%s added since point at a value that the survivor would give back, and it "
                    "has none of its own. Move or delete them first."
                )
                raise UndoRefused(sentence % relation.label, code="blocked")
            yield Move(relation.table, relation.column, old, new, list(pks), 0)
