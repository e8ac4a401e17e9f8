"""Carrying out undo plans. The survivors are locked, and no two plans touch the same row."""

from collections.abc import Iterator, Sequence
from typing import Any

from crm_merge.planning.undo import UndoPlan
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Table
from crm_merge.storage import hooks, reads, steps, writes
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
    _revert_survivors(table, plans)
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
    steps.revert(others, [drop for plan in plans for drop in plan.drops])
    steps.move(following)
    writes.announce_restored(table, [table.pk_of(row) for row in deleted], created=True)
    updated = [table.pk_of(row) for row, _ in flagged] + [pk for move in own for pk in move.pks]
    writes.announce_restored(table, updated, created=False)


def _revert_survivors(table: Table, plans: Sequence[UndoPlan]) -> None:
    """An untouched survivor goes back exactly. One edited since is a new mix of values, so its
    model's `save()` gets to work out whatever it derives from them."""
    hooked = hooks.has_save_hooks(table)
    mixed = [plan for plan in plans if hooked and plan.kept_edits]
    exact = [plan for plan in plans if not (hooked and plan.kept_edits)]
    writes.write_exactly(table, [(plan.survivor, plan.reverts) for plan in exact])
    writes.announce_restored(table, [table.pk_of(plan.survivor) for plan in exact], created=False)
    writes.save(table, [(plan.survivor, plan.reverts) for plan in mixed])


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
            yield Move(relation.table, relation.column, old, new, list(pks), 0)
