"""Applying plans. The records are locked, and no two plans touch the same row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import MergeRefused
from crm_merge.merge import (
    apply_conversions,
    delete_losers,
    journal_entries,
    tree_positions,
    triggers,
)
from crm_merge.merge.plan import Plan
from crm_merge.models import Merge
from crm_merge.schema.relations import relations_of
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, SubclassTable, Table, part_of
from crm_merge.storage import (
    child_rows,
    codec,
    files,
    journal,
    model_code,
    reads,
    writes,
)
from crm_merge.storage.child_rows import Move


@dataclass(frozen=True, slots=True)
class Approved:
    """A plan that has passed every check, and who is merging it."""

    plan: Plan
    user: access.User


def apply(
    schema: Schema, batch: Sequence[Approved], *, version_id: int, run_id: int | None
) -> list[int]:
    """Merge, and return the ids of the journal's entries.

    The survivors are written last, after the losers have given up their unique values. The plans
    are all of one kind, and conversions all of one model.
    """
    table, plans = schema.table, [approved.plan for approved in batch]
    moves = [move for plan in plans for move in plan.related.moves]
    drops = [drop for plan in plans for drop in plan.related.drops]
    source = plans[0].converted.schema if plans[0].converted else None
    written = [table, *(m.table for m in moves), *(d.table for d in drops)]
    if source:
        written += [source.table, *(row.table for plan in plans for row in plan.related.added)]
    hooked = model_code.has_side_effects(written)
    at_risk = set().union(*map(_files_at_risk, plans)) if hooked else set()
    with files.guarded(at_risk), tree_positions.paused(table):
        forest = tree_positions.read_forest(table, plans)
        rows = _detach(schema, plans)
        places = tree_positions.arrange(forest, plans, rows) if forest else {}
        plans = _move_children(schema, plans)
        if source:
            plans = apply_conversions.add_rows(plans)
            soft_deleted = apply_conversions.delete_records(source, plans)
        else:
            soft_deleted = delete_losers.delete(schema, plans, rows)
        plans, changes = _save_survivors(table, plans, rows, hooked=hooked)
        if forest:
            forest.tell_libraries()
        _check_nothing_left_behind(schema, plans, changes, soft_deleted)
        entries = [
            journal_entries.entry(
                approved.plan, plan, approved.user, changed, places.get(plan.survivor)
            )
            for approved, plan, changed in zip(batch, plans, changes, strict=True)
        ]
        shared: Row = {"kind": str(plans[0].kind), "rule_version_id": version_id, "run_id": run_id}
        merge_ids = _write_journal(schema, plans, entries, shared, soft_deleted)
        if files.file_fields(table) or drops or source:
            files.keep(zip(merge_ids, map(_replaced_files, plans, changes), strict=True))
    return merge_ids


def _move_children(schema: Schema, plans: list[Plan]) -> list[Plan]:
    """Move and drop related rows. Returns the plans with the steps that were really taken."""
    if summaries := triggers.summary_tables(schema):
        plans = [triggers.without_summaries(plan, summaries) for plan in plans]
    # A loser's rows in a subclass's table are deleted with the loser.
    drops = [
        d for plan in plans for d in plan.related.drops if not isinstance(d.table, SubclassTable)
    ]
    child_rows.apply([move for plan in plans for move in plan.related.moves], drops)
    return triggers.merge_summaries(schema, plans, summaries) if summaries else plans


def _save_survivors(
    table: Table, plans: Sequence[Plan], rows: dict[Any, Row], *, hooked: bool
) -> tuple[list[Plan], list[Row]]:
    """Write the survivors. Returns the plans as applied, and what changed in each survivor.

    A position in a tree does not count as a change.
    """
    # The host's code may have written to them, such as a total of their children.
    current = _read_survivors(table, plans) if hooked else rows
    edits: dict[Any, writes.Edit] = {}
    for plan in plans:
        before, stored, wanted = plan.rows[plan.survivor], rows[plan.survivor], plan.changes
        if stored is not before:
            detached = {name: value for name, value in before.items() if stored[name] is not value}
            wanted = _without_position(table, detached) | wanted
        edits[plan.survivor] = (current[plan.survivor], wanted)
    plain = [plan.survivor for plan in plans if not plan.related.subclass]
    # If one set's code writes a value that a later set changes, the batch fails and is split. The
    # later set is then planned with that value.
    saved = writes.save(table, [edits[pk] for pk in plain], may_overwrite=False)
    written = dict(zip(plain, saved, strict=True))
    applied = list(plans)
    for at, plan in enumerate(plans):
        if subclass := plan.related.subclass:
            wanted = edits[plan.survivor][1]
            applied[at], written[plan.survivor] = _save_as_subclass(subclass, plan, wanted)
    if hooked and len(plans) > max(len(plain), 1):
        # Survivors that were saved apart may have written to each other.
        for pk, row in _read_survivors(table, plans).items():
            written[pk] |= codec.differing(table, current[pk] | written[pk], row)
    for pk, row in current.items() if hooked else ():
        written[pk] = codec.differing(table, rows[pk], row) | written[pk]
    return applied, [_without_position(table, written[plan.survivor]) for plan in plans]


def _without_position(table: Table, row: Row) -> Row:
    return {n: v for n, v in row.items() if n not in table.position_columns} if table.tree else row


def _save_as_subclass(subclass: Table, plan: Plan, changes: Row) -> tuple[Plan, Row]:
    """Return the plan with the subclass's own changes as moves, and the base's changes."""
    row = reads.rows_by_pk(subclass, [plan.survivor])[plan.survivor]
    (written,) = writes.save(subclass, [(row, changes | plan.related.subclass_changes)])
    moves = list(plan.related.moves)
    for name in written.keys() - plan.schema.table.fields.keys():
        part = part_of(subclass.fields[name].model)
        moves.append(Move(part, name, row[name], written.pop(name), [plan.survivor], 0))
    return plan.with_steps(moves, plan.related.drops), written


def _files(plan: Plan, survivor: Row) -> set[files.File]:
    """Return the files of the rows that the plan deletes, and of these columns of the survivor."""
    found = files.named_in(plan.schema.table, [survivor, *(plan.rows[pk] for pk in plan.losers)])
    for drop in plan.related.drops:
        found |= files.named_in(drop.table, [drop.row])
    if plan.converted:
        found |= files.named_in(plan.converted.schema.table, [plan.converted.row])
    return found


def _files_at_risk(plan: Plan) -> set[files.File]:
    found = _files(plan, plan.rows[plan.survivor])
    if subclass := plan.related.subclass:
        found |= files.named_in(subclass, reads.rows_by_pk(subclass, [plan.survivor]).values())
    return found


def _replaced_files(plan: Plan, changes: Row) -> set[files.File]:
    found = _files(plan, {name: plan.rows[plan.survivor][name] for name in changes})
    for move in plan.related.moves if plan.related.subclass else ():
        found |= files.named_in(move.table, [{move.column: move.old}])
    return found


def _write_journal(
    schema: Schema, plans: Sequence[Plan], entries: list[Row], shared: Row, soft_deleted: set[Any]
) -> list[int]:
    key, now = schema.table.key, timezone.now()
    source = plans[0].converted.schema if plans[0].converted else schema
    loose = any(not r.constrained and not source.stays(r) for r in source.relations)
    loose = loose and plans[0].kind != Merge.Kind.LINK
    shared = shared | {"merged_at": now, "sweep_at": now if loose or soft_deleted else None}
    removed = [[plan.converted.pk] if plan.converted else plan.losers for plan in plans]
    losers = [{source.table.key(pk): pk in soft_deleted for pk in pks} for pks in removed]
    merge_ids = journal.write(schema, entries, shared, losers, source)
    if source is schema:
        earlier = journal_entries.earlier_merges
        journal.set_living_keys({pk: key(plan.survivor) for plan in plans for pk in earlier(plan)})
    else:
        apply_conversions.continue_histories(plans, merge_ids)
    return merge_ids


def _detach(schema: Schema, plans: Sequence[Plan]) -> dict[Any, Row]:
    """Clear the members' links to each other and to dropped rows, so no delete cascades.

    Returns every member's row as it then is.
    """
    rows = {pk: row for plan in plans for pk, row in plan.rows.items()}
    edits: dict[Any, Row] = {}
    for relation in schema.own_relations:
        for plan in plans:
            members = {relation.value_for(row) for row in plan.rows.values()} - {None}
            home = relation.value_for(plan.rows[plan.survivor])
            for pk, row in plan.rows.items():
                value = relation.value_in(row)
                if value in members and (pk, value) != (plan.survivor, home):
                    detached = None if relation.field.null else home
                    edits.setdefault(pk, {})[relation.column] = detached
    for plan in plans:
        if plan.related.repointed and model_code.any_in(drop.table for drop in plan.related.drops):
            for pk, column, value in _links_to_dropped(plan):
                edits.setdefault(pk, {})[column] = value
    writes.write_exactly(schema.table, [(rows[pk], changes) for pk, changes in edits.items()])
    return rows | {pk: rows[pk] | changes for pk, changes in edits.items()}


def _links_to_dropped(plan: Plan) -> Iterator[tuple[Any, str, Any]]:
    for (column, old), new in plan.related.repointed.items():
        for pk, row in plan.rows.items():
            if row[column] == old != new:
                yield pk, column, None if plan.schema.table.fields[column].null else new


def _read_survivors(table: Table, plans: Sequence[Plan]) -> dict[Any, Row]:
    current = reads.rows_by_pk(table, [plan.survivor for plan in plans])
    if len(current) < len(plans):
        raise MergeRefused(_("The model's own code deleted the surviving record."), code="guard")
    return current


def _check_nothing_left_behind(
    schema: Schema, plans: Sequence[Plan], changes: Sequence[Row], soft_deleted: set[Any]
) -> None:
    """Refuse the merge if the host's code has attached a row to a loser in the meantime.

    The database would refuse too, but only when the outermost transaction commits.
    """
    gone: dict[Table, list[Row]] = {schema.table: []}
    targets = {relation.target for relation in relations_of(schema.table)}
    for plan, changed in zip(plans, changes, strict=True):
        for pk, row in plan.rows.items():
            if pk != plan.survivor and pk not in soft_deleted:
                # Children may go on pointing at a value that the survivor has taken.
                taken = {n: None for n in targets if n in changed and row[n] == changed[n]}
                gone[schema.table].append(row | taken if taken else row)
        if plan.converted and plan.converted.pk not in soft_deleted:
            gone.setdefault(plan.converted.schema.table, []).append(plan.converted.row)
        for drop in plan.related.drops:
            # A row whose key is its link hands that key to the row that replaces it.
            if drop.table.composite or not drop.table.pk_fields[0].is_relation:
                gone.setdefault(drop.table, []).append(drop.row)
    for table, rows in gone.items():
        relations = [relation for relation in relations_of(table) if relation.constrained]
        if relation := child_rows.left_behind(relations, rows):
            sentence = _("%s still point at a record that would be deleted, so nothing was merged.")
            raise MergeRefused(sentence % relation.label, code="guard")
