"""What undoing a merge would do, given all that has happened since."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import gettext as _

import merge_rules
from crm_merge.models import Merge, RuleVersion
from crm_merge.planning import references, validation
from crm_merge.planning.rules import choose_rules
from crm_merge.schema.layout import Layout
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, is_generated
from crm_merge.storage import codec, journal, reads
from crm_merge.storage.snapshots import Snapshot
from crm_merge.storage.steps import Drop, Move
from merge_rules import Problem


@dataclass(kw_only=True, eq=False)
class UndoPlan:
    merge: Merge
    #: Why the merge cannot be undone; if there are any, the rest is empty.
    problems: list[Problem] = field(default_factory=list)
    #: The survivor as it is now, and the columns that go back to their earlier values.
    survivor: Row = field(default_factory=dict)
    reverts: Row = field(default_factory=dict)
    #: The fields that were edited after the merge, and keep that edit.
    kept_edits: list[str] = field(default_factory=list)
    #: The opt-outs made after the merge, which the restored records get too.
    opt_outs: list[str] = field(default_factory=list)
    #: The records that come back, and the present rows of those that were only flagged.
    losers: list[Row] = field(default_factory=list)
    lingering: dict[Any, Row] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)
    drops: list[Drop] = field(default_factory=list)
    #: Sentences about anything that cannot come back exactly as it was.
    notes: list[str] = field(default_factory=list)
    earlier: dict[int, str] = field(default_factory=dict)
    consulted: set[tuple[str, Any]] = field(default_factory=set)


def plan_undos(schema: Schema, merges: Sequence[Merge], *, lock: bool) -> list[UndoPlan]:
    """Plan standing merges, of which no two lead to the same record."""
    table = schema.table
    snapshots = {m.pk: Snapshot.loads(table, m.snapshot) for m in merges if m.snapshot}
    members = [row for s in snapshots.values() for row in (s.survivor, *s.losers)]
    rows = reads.rows_by_pk(table, map(table.pk_of, members), lock=lock)
    present = _Present(schema, merges, rows)
    layout = schema.layout()
    opt_outs = _opt_out_fields(schema, layout, {merge.rule_version_id for merge in merges})
    plans = []
    for merge in merges:
        plan = UndoPlan(merge=merge)
        snapshot = snapshots.get(merge.pk)
        if problem := present.obstacle(merge, snapshot):
            plan.problems.append(problem)
        elif snapshot:
            _fill(plan, layout, snapshot, rows, opt_outs[merge.rule_version_id])
        plans.append(plan)
    possible = [plan for plan in plans if not plan.problems]
    references.mend(schema, possible)
    if len(merges) == 1 and possible and not possible[0].problems:
        _check_constraints(schema, possible[0])
    return plans


class _Present:
    """What has become of the merges' records."""

    def __init__(self, schema: Schema, merges: Sequence[Merge], rows: dict[Any, Row]) -> None:
        table = self.table = schema.table
        self.rows = rows
        self.pasts = journal.pasts(schema, [m.living_key for m in merges if m.living_key])
        survivors = [pk for merge in merges if (pk := table.pk(merge.survivor_key)) in rows]
        self.hidden = reads.hidden_by_manager(schema, survivors)
        self.scopes = reads.scopes(schema, survivors)
        flagged = journal.lingering(schema).values_list("merge_id", "key")
        self.lingering = set(reads.where_in(flagged, "merge_id", [merge.pk for merge in merges]))

    def obstacle(self, merge: Merge, snapshot: Snapshot | None) -> Problem | None:
        table = self.table
        deleted = _problem("survivor_deleted", _("The surviving record has been deleted."))
        if merge.living_key is None:
            return deleted
        if merge.erased_at:
            return _problem("erased", _("This person's data has been erased from the journal."))
        if snapshot is None:
            return _problem("expired", _("The snapshot of these records has expired."))
        if (latest := self.pasts[merge.living_key].merge_ids[-1]) != merge.pk:
            sentence = _("The surviving record was merged again. Undo merge %d first.")
            return _problem("later_merge", sentence % latest)
        survivor = table.pk_of(snapshot.survivor)
        if survivor not in self.rows or survivor in self.hidden:
            return deleted
        if self.scopes[survivor] != merge.scope:
            return _problem("scope", _("The surviving record has moved to another scope."))
        for pk in map(table.pk_of, snapshot.losers):
            if pk in self.rows and (merge.pk, table.key(pk)) not in self.lingering:
                sentence = _("Another record has taken the key %s.") % table.key(pk)
                return _problem("key_reused", sentence)
        return None


def _problem(code: str, message: str) -> Problem:
    return Problem(code=code, field=None, message=message)


def _opt_out_fields(schema: Schema, layout: Layout, version_ids: set[int]) -> dict[int, set[str]]:
    """By rule version: the fields that stick once true, then or now, and do not start out true."""

    def sticky(version: RuleVersion) -> set[str]:
        rules = merge_rules.RuleSet.from_dict(version.document).rules
        names = {name for rule in rules if rule.strategy == "any_true" for name in rule.decides}
        columns = [layout.columns[name] for name in names & layout.columns.keys()]
        return {c.name for c in columns if not (c.field and c.field.default is True)}

    today = sticky(choose_rules(schema))
    return {v.pk: sticky(v) | today for v in RuleVersion.objects.filter(pk__in=version_ids)}


def _fill(
    plan: UndoPlan, layout: Layout, snapshot: Snapshot, rows: dict[Any, Row], opt_outs: set[str]
) -> None:
    table = layout.table
    now = plan.survivor = rows[table.pk_of(snapshot.survivor)]
    merged = now | snapshot.survivor | snapshot.changes
    edited = [
        name
        for name, value in now.items()
        if value != merged[name] and not codec.same(table.fields[name], value, merged[name])
    ]
    if followed := references.followed(table, edited, merged, now):
        merged |= {name: now[name] for name in followed}
        edited = [name for name in edited if name not in followed]
    plan.reverts = {
        name: snapshot.survivor[name]
        for name in snapshot.changes
        if name not in edited and not is_generated(table.fields[name])
    }
    plan.losers = snapshot.losers
    if edited:
        _keep_edits(plan, layout.covering([now, merged]), snapshot, merged, opt_outs)
    plan.lingering = {pk: rows[pk] for pk in map(table.pk_of, plan.losers) if pk in rows}
    plan.moves, plan.drops, plan.earlier = snapshot.moves, snapshot.drops, snapshot.earlier
    for label in sorted(snapshot.unknown_models):
        plan.notes.append(_("Rows of %s stay as they are: that model has changed since.") % label)


def _keep_edits(
    plan: UndoPlan, layout: Layout, snapshot: Snapshot, merged: Row, opt_outs: set[str]
) -> None:
    now, then = layout.record(plan.survivor), layout.record(merged)
    plan.kept_edits = [
        name
        for name, column in layout.columns.items()
        if not column.read_only
        and codec.canonical(now.get(name)) != codec.canonical(then.get(name))
    ]
    plan.opt_outs = [name for name in plan.kept_edits if name in opt_outs and now.get(name) is True]
    made = dict.fromkeys(plan.opt_outs, True)
    plan.losers = [row | layout.changes(row, made) for row in plan.losers]
    if (name := layout.json_name) in snapshot.changes and name not in plan.reverts:
        versions = map(layout.custom_values, (snapshot.survivor, merged, plan.survivor))
        plan.reverts[name] = _revert_keys(*versions)


def _revert_keys(before: Row, merged: Row, now: Row) -> Row:
    """Custom fields go back one by one, so that editing one does not hold the others."""
    reverted = dict(now)
    for key in before.keys() | merged.keys():
        if codec.canonical(now.get(key)) == codec.canonical(merged.get(key)):
            if key in before:
                reverted[key] = before[key]
            else:
                reverted.pop(key, None)
    return reverted


def _check_constraints(schema: Schema, plan: UndoPlan) -> None:
    """Name the field where a value has been taken since, which the database would only refuse."""
    table, survivor = schema.table, plan.survivor | plan.reverts
    # Only for the columns added since: a default may be a function that draws the next number.
    defaults = {n: f.get_default() for n, f in table.fields.items() if n not in plan.losers[0]}
    # The rows that move back are still in the way, so leave links between records to the database.
    links = {relation.column for relation in schema.own_relations}
    flagged, check = list(plan.lingering.values()), validation.check_constraints_of
    found = check(table, survivor, plan.reverts, [survivor, *flagged], links)
    for row in plan.losers:
        # The survivor is in a loser's way only with the values that it keeps.
        found += check(table, defaults | row, plan.reverts, [survivor, *flagged], links)
        found += check(table, defaults | row, row, flagged, links | plan.reverts.keys())
    plan.problems += dict.fromkeys(found)
