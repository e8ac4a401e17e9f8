"""Planning the undo of merges, given everything that has happened since."""

from collections.abc import Sequence
from typing import Any

from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import UndoRefused
from crm_merge.merge import validation
from crm_merge.models import Merge
from crm_merge.schema.layout import Layout
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table, is_generated
from crm_merge.storage import codec, journal, reads, renames
from crm_merge.storage.snapshots import Snapshot
from crm_merge.undo import (
    conversions,
    foreign_keys,
    later_opt_outs,
    linked_merges,
    permissions,
    self_links,
)
from crm_merge.undo.plan import UndoPlan
from merge_rules import Problem


def plan_undos(
    schema: Schema, merges: Sequence[Merge], *, lock: bool, user: access.User = None
) -> list[UndoPlan]:
    """Plan undos of merges that are not yet undone. No two may lead to the same record."""
    table = schema.table
    snapshots, unreadable = read_snapshots(schema, merges)
    members = [row for s in snapshots.values() for row in (s.survivor, *s.losers)]
    rows = reads.rows_by_pk(table, map(table.pk_of, members), lock=lock)
    present = _CurrentState(schema, merges, rows)
    layout = schema.layout()
    ticks = later_opt_outs.ticks_by_version(schema, layout, {m.rule_version_id for m in merges})
    as_merged = [
        (snapshot.survivor | snapshot.changes, now)
        for snapshot in snapshots.values()
        if (now := rows.get(table.pk_of(snapshot.survivor)))
    ]
    followed = foreign_keys.changed_with_target(table, as_merged)
    plans = []
    for merge in merges:
        plan = UndoPlan(merge=merge)
        snapshot = snapshots.get(merge.pk)
        if merge.pk in unreadable:
            plan.problems += unreadable[merge.pk]
        elif problem := present.problem_with(merge, snapshot):
            plan.problems.append(problem)
        elif snapshot:
            _fill(plan, layout, snapshot, rows, ticks[merge.rule_version_id], followed)
        plans.append(plan)
    conversions.check_restorable([plan for plan in plans if plan.converted], lock=lock)
    possible = [plan for plan in plans if not plan.problems]
    later_opt_outs.pass_to_related(possible)
    linked_merges.catch_up(schema, possible)
    foreign_keys.repair_foreign_keys(schema, possible)
    checked = [plan for plan in possible if not plan.problems]
    self_links.check_loops(schema, checked, lock=lock)
    for plan in checked:
        plan.problems += permissions.problems(schema, layout, plan, user)
    if len(merges) == 1 and possible and not possible[0].problems:
        _check_constraints(schema, possible[0])
    return plans


def read_snapshots(
    schema: Schema, merges: Sequence[Merge]
) -> tuple[dict[int, Snapshot], dict[int, list[Problem]]]:
    """Return the readable snapshots, and the problems of the others, each by merge id."""
    snapshots, unreadable = {}, {}
    merges = [merge for merge in merges if merge.snapshot]
    applied = renames.applied_since(min(merge.merged_at for merge in merges)) if merges else {}
    for merge in merges:
        later = renames.Renames([key for key, time in applied.items() if time > merge.merged_at])
        try:
            snapshot = Snapshot.loads(schema.table, merge.snapshot, later)
        except UndoRefused as refusal:
            unreadable[merge.pk] = refusal.problems
            continue
        if snapshot.problems:
            unreadable[merge.pk] = snapshot.problems
        else:
            snapshots[merge.pk] = snapshot
    return snapshots, unreadable


class _CurrentState:
    """What has become of the merges' records."""

    def __init__(self, schema: Schema, merges: Sequence[Merge], rows: dict[Any, Row]) -> None:
        table = self.table = schema.table
        self.rows = rows
        self.histories = journal.histories(schema, [m.living_key for m in merges if m.living_key])
        survivors = [pk for merge in merges if (pk := table.pk(merge.survivor_key)) in rows]
        self.hidden = reads.hidden_by_manager(schema, survivors)
        self.scopes = reads.scopes(schema, survivors)
        flagged = journal.soft_deleted(schema).values_list("merge_id", "key")
        self.soft_deleted = set(reads.where_in(flagged, "merge_id", [merge.pk for merge in merges]))

    def problem_with(self, merge: Merge, snapshot: Snapshot | None) -> Problem | None:
        table = self.table
        deleted = _problem("survivor_deleted", _("The surviving record has been deleted."))
        if merge.converted_in_id:
            sentence = _("The surviving record has been converted. Undo conversion %d first.")
            return _problem("later_merge", sentence % merge.converted_in_id)
        if merge.living_key is None:
            return deleted
        if merge.erased_at:
            return _problem("erased", _("This person's data has been erased from the journal."))
        if snapshot is None:
            return _problem("expired", _("The snapshot of these records has expired."))
        history = self.histories[merge.living_key]
        # To a merge or a conversion, a later link is an edit like any other.
        skipped = () if merge.kind == Merge.Kind.LINK else history.link_ids
        if (latest := max(set(history.merge_ids).difference(skipped))) != merge.pk:
            sentence = _("The surviving record was merged again. Undo merge %d first.")
            if latest in history.link_ids:
                sentence = _("The record was linked again. Undo link %d first.")
            return _problem("later_merge", sentence % latest)
        survivor = table.pk_of(snapshot.survivor)
        if survivor not in self.rows or survivor in self.hidden:
            return deleted
        moved = self.scopes[survivor] != merge.scope and merge.kind != Merge.Kind.LINK
        if moved and not linked_merges.scope_followed_merges(merge, self.scopes[survivor]):
            return _problem("scope", _("The surviving record has moved to another scope."))
        for pk in map(table.pk_of, snapshot.losers):
            if pk in self.rows and (merge.pk, table.key(pk)) not in self.soft_deleted:
                sentence = _("Another record has taken the key %s.") % table.key(pk)
                return _problem("key_reused", sentence)
        return None


def _problem(code: str, message: str) -> Problem:
    return Problem(code=code, field=None, message=message)


def _fill(
    plan: UndoPlan,
    layout: Layout,
    snapshot: Snapshot,
    rows: dict[Any, Row],
    ticks: set[str],
    followed: foreign_keys.LinkChanges,
) -> None:
    table = layout.table
    now = plan.survivor = rows[table.pk_of(snapshot.survivor)]
    merged = now | snapshot.survivor | snapshot.changes
    merged |= {n: now[n] for n, links in followed.items() if (merged[n], now[n]) in links}
    edited = [
        name
        for name, value in now.items()
        if value != merged[name]
        and name not in table.position_columns
        and not codec.same(table.fields[name], value, merged[name])
    ]
    plan.reverts = {
        name: snapshot.survivor[name]
        for name in snapshot.changes
        if name not in edited
        and name not in table.position_columns
        and not is_generated(table.fields[name])
    }
    plan.losers, plan.notes, plan.converted = snapshot.losers, snapshot.notes, snapshot.converted
    if edited:
        covering = layout.covering([now, merged])
        _keep_edits(plan, covering, snapshot, merged)
        later_opt_outs.pass_to_records(plan, covering, merged, ticks)
    plan.soft_deleted = {pk: rows[pk] for pk in map(table.pk_of, plan.losers) if pk in rows}
    if plan.soft_deleted:
        later_opt_outs.keep_on_soft_deleted(plan, layout, ticks)
    plan.moves, plan.drops, plan.earlier = snapshot.moves, snapshot.drops, snapshot.earlier
    plan.places = snapshot.places


def _keep_edits(plan: UndoPlan, layout: Layout, snapshot: Snapshot, merged: Row) -> None:
    now, then = layout.record(plan.survivor), layout.record(merged)
    plan.kept_edits = [
        name
        for name, column in layout.columns.items()
        if not column.read_only
        and codec.canonical(now.get(name)) != codec.canonical(then.get(name))
    ]
    if (name := layout.json_name) in snapshot.changes and name not in plan.reverts:
        versions = map(layout.custom_values, (snapshot.survivor, merged, plan.survivor))
        plan.reverts[name] = revert_keys(*versions)


def revert_keys(before: Row, merged: Row, now: Row) -> Row:
    """Revert each custom field separately, so that only those edited since keep their edits."""
    reverted = dict(now)
    for key in before.keys() | merged.keys():
        if codec.canonical(now.get(key)) == codec.canonical(merged.get(key)):
            if key in before:
                reverted[key] = before[key]
            else:
                reverted.pop(key, None)
    return reverted


def _check_constraints(schema: Schema, plan: UndoPlan) -> None:
    """Check constraints before the database does, so that the problem can name the field."""
    table, survivor = schema.table, plan.survivor | plan.reverts
    # The rows that move back are still in the way, so leave links between records to the database.
    skipped = {relation.column for relation in schema.own_relations} | table.position_columns
    flagged, check = list(plan.soft_deleted.values()), validation.check_constraints_of
    found = check(table, survivor, plan.reverts, [survivor, *flagged], skipped)
    for row in plan.losers:
        whole = _with_defaults(table, row)
        # The survivor is in a loser's way only with the values that it keeps.
        found += check(table, whole, plan.reverts, [survivor, *flagged], skipped)
        found += check(table, whole, row, flagged, skipped | plan.reverts.keys())
    if converted := plan.converted:
        own, flagged = converted.schema.table, list(filter(None, [plan.converted_present]))
        found += check(own, _with_defaults(own, converted.row), converted.row, flagged)
    plan.problems += dict.fromkeys(found)


def _with_defaults(table: Table, row: Row) -> Row:
    """Fill only the columns added since: a default may be a function that draws the next number."""
    return {n: f.get_default() for n, f in table.fields.items() if n not in row} | row
