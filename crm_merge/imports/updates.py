"""Applying changed rows to their records: checking, locking, writing and reporting."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crm_merge import access
from crm_merge.imports import change_log, known_rows
from crm_merge.imports.change_log import NotSaved
from crm_merge.imports.incoming import Incoming, Mode
from crm_merge.imports.links import NewRecord
from crm_merge.imports.loops import LOOP, closing_loops
from crm_merge.imports.members import MergedRecords
from crm_merge.imports.results import ImportSummary, Problems, Sample
from crm_merge.imports.source_ids import canonical
from crm_merge.imports.target import Target
from crm_merge.imports.three_way import NOT_NEWER, Outcome, same
from crm_merge.imports.update_plans import RecordPlan, RowPlan, UpdatePlanner
from crm_merge.merge import validation
from crm_merge.models import ImportChange, ImportedRow
from crm_merge.schema.cells import cell_text
from crm_merge.schema.roles.nested_secrets import MASK
from crm_merge.storage import codec, journal, reads
from merge_rules import Problem

#: The columns of a row that an import changes.
ROW_COLUMNS = (
    *("values", "cells", "digests", "fingerprint", "status", "record_type"),
    *("unapplied", "edited", "waiting"),
)
_FROM_THE_FILE = (Mode.UPDATE, Mode.ADOPT, Mode.EDIT)


class Updater:
    """Applies rows batch by batch. Unless it is a preview, the caller holds the transaction."""

    def __init__(
        self,
        planner: UpdatePlanner,
        summary: ImportSummary,
        problems: Problems,
        file_id: Callable[[], int],
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self.planner, self.summary, self.problems = planner, summary, problems
        self._file_id, self._labels, self._user = file_id, labels or {}, planner.links.user
        #: The ids of the rows that were stored for adopted records.
        self.adopted: list[int] = []
        #: The rows whose links wait, each as its number, the link's name and the id.
        self.waiting: list[tuple[int, str, known_rows.Identity]] = []

    def apply(self, items: Sequence[Incoming]) -> None:
        plans, gone = self.planner.plan(items)
        while not (self.summary.dry_run or self._lock(plans)):
            plans, gone = self.planner.plan(items)
        for item in (item for item in gone if item.mode in _FROM_THE_FILE):
            self.summary.held += 1
            self.summary.not_applied.add(item.line, "", "Its record has been deleted.", item.who)
        for plan, name in closing_loops(plans):
            for row in (row for row in plan.rows if name in row.outcome.changes):
                del row.outcome.changes[name]
                row.outcome.not_applied[name], plan.values[name] = LOOP, row.before.get(name)
        for plan in plans:
            if plan.changes:
                plan.target.require(self._user, "change")
                try:
                    _check(plan)
                except NotSaved as error:
                    self._refuse(plan, error)
        if not self.summary.dry_run:
            self._write(plans)
        for plan in plans:
            for row in plan.rows:
                self._report(plan, row)

    def _lock(self, plans: Sequence[RecordPlan]) -> bool:
        """Lock what the plans change. Returns whether it is still as they found it."""
        is_same = True
        for target in dict.fromkeys(plan.target for plan in plans):
            # An undo of a merge must see the changes to its members' rows, or wait for them.
            own = [
                plan
                for plan in plans
                if plan.target is target
                if plan.changes or (plan.merge_id and any(row.names for row in plan.rows))
            ]
            locked = reads.rows_by_pk(target.table, [plan.pk for plan in own], lock=True)
            latest = MergedRecords(target, locked).latest
            for plan in own:
                row = locked.get(plan.pk)
                is_edited = row != plan.stored and (
                    row is None or codec.differing(target.table, row, plan.stored)
                )
                is_same &= not is_edited and latest.get(plan.pk) == plan.merge_id
        read = {
            row.row.pk: row.row for plan in plans for row in plan.rows if row.row and _diff(row)
        }
        query = ImportedRow.objects.select_for_update().order_by("pk").values_list("pk", "values")
        now = dict(reads.where_in(query, "pk", sorted(read)))
        return is_same and now == {pk: row.values for pk, row in read.items()}

    def _refuse(self, plan: RecordPlan, error: NotSaved) -> None:
        """Drop a record's changes. A bad row is a problem, but a merged value is nobody's fault."""
        for row in plan.rows:
            changes, item = row.outcome.changes, row.item
            if not changes:
                continue
            row.outcome = Outcome(not_applied=row.outcome.not_applied)
            if item.mode in _FROM_THE_FILE and not plan.is_merged:
                self.problems.add(item.line, self._label(plan, error.name), error.cause, item.who)
                self.summary.known -= 1
                self.summary.skipped += 1
                plan.rows = [other for other in plan.rows if other is not row]
                continue
            row.outcome.not_applied |= dict.fromkeys(changes, error.cause)
            if item.mode is Mode.LINK:
                row.new_row, row.linked = None, 0
            elif row.new_row:
                unapplied = (row.names & changes.keys()).union(row.new_row.unapplied or ())
                row.new_row.unapplied = sorted(unapplied) or None
                row.new_row.fingerprint = None

    def _write(self, plans: Sequence[RecordPlan]) -> None:
        for target in dict.fromkeys(plan.target for plan in plans):
            changed = [plan for plan in plans if plan.target is target and plan.changes]
            if not change_log.can_refuse(target.table):
                _write_records(target, changed)
                continue
            for plan in changed:
                try:
                    with change_log.saving():
                        # An earlier record's code may have written to this one.
                        plan.stored = reads.rows_by_pk(target.table, [plan.pk])[plan.pk]
                        _write_records(target, [plan])
                except NotSaved as error:
                    self._refuse(plan, error)
        self._adopt(plans)
        edited = [row.new_row for plan in plans for row in plan.rows if row.row and _diff(row)]
        change_log.save_columns(ImportedRow, ROW_COLUMNS, edited)
        changes = [
            change for plan in plans for row in plan.rows if (change := self._log(plan, row))
        ]
        change_log.store([change for change in changes if change.pk is None])
        replayed = ["content_type_id", "record_key", "merge_id", "before", "after"]
        change_log.save_columns(ImportChange, replayed, [one for one in changes if one.pk])

    def _adopt(self, plans: Sequence[RecordPlan]) -> None:
        schema, new = self.planner.target.schema, []
        for row in (row for plan in plans for row in plan.rows if row.item.mode is Mode.ADOPT):
            if stored := row.new_row:
                stored.content_type, stored.file_id = schema.content_type, self._file_id()
                stored.record_key, stored.line = schema.table.key(row.item.pk), row.item.line
                stored.canonical_key, stored.is_adopted = canonical(stored.key), True
                new.append((stored, row.item.pk))
        if not new:
            return
        here = reads.present(schema.table.query(), [pk for _row, pk in new])
        keys = set(schema.table.keys(here)) - journal.soft_deleted_among(
            schema, schema.table.keys(here)
        )
        earlier = known_rows.earlier_merges(schema, list(keys))
        for stored, _pk in new:
            stored.after_merge = earlier.get(stored.record_key, 0)
        self.adopted += [row.pk for row in ImportedRow.objects.bulk_create(r for r, _pk in new)]

    def _log(self, plan: RecordPlan, row: RowPlan) -> ImportChange | None:
        changes, row_before = row.outcome.changes, _diff(row)
        change = row.item.change
        if change is None:
            if row.item.mode is Mode.REPLAY or not (changes or row_before.keys() - {"fingerprint"}):
                return None
            stored = row.row or row.new_row
            change = ImportChange(
                file_id=self._file_id(),
                row_id=stored.pk if stored else None,
                row_before=row_before,
                echoed=row.echoed if plan.is_merged and row.echoed else None,
            )
        change.content_type_id = plan.target.schema.content_type.pk
        change.record_key, change.merge_id = plan.target.table.key(plan.pk), plan.merge_id
        change.before = change_log.dumps(plan.target, {n: row.before.get(n) for n in changes})
        change.after = change_log.dumps(plan.target, changes)
        return change

    def _label(self, plan: RecordPlan, name: str) -> str:
        column = self.planner.target.writable.get(name) or plan.target.writable.get(name)
        return self._labels.get(name) or (column.label if column else name)

    def _report(self, plan: RecordPlan, row: RowPlan) -> None:
        summary, item, outcome = self.summary, row.item, row.outcome
        summary.linked += row.linked if outcome.changes and item.mode is Mode.LINK else 0
        for listing, found in (
            (summary.not_applied, outcome.not_applied),
            (summary.overwritten, outcome.overwritten),
        ):
            for reason in dict.fromkeys(found.values()):
                labels = [self._label(plan, name) for name in found if found[name] == reason]
                if len(labels) > 1:
                    reason = f"{reason} Also in: {', '.join(labels[1:])}."
                listing.add(item.line, labels[0], reason, item.who)
        if item.mode not in _FROM_THE_FILE:
            return
        summary.may_be_older |= NOT_NEWER in outcome.not_applied.values()
        for name in (name for name in row.waiting if name in item.values):
            self.waiting.append((item.line, name, item.identity._replace(key=item.values[name])))
        summary.updated += bool(outcome.changes)
        summary.held += bool(outcome.not_applied and not outcome.changes)
        kind = "changed" if outcome.changes else "" if outcome.not_applied else "unchanged"
        if kind and summary.needs_sample(kind):
            target = plan.target
            shown = [
                (
                    self._label(plan, name),
                    *(_text(target, name, v) for v in (row.before.get(name), new)),
                )
                for name, new in outcome.changes.items()
                if name != target.modified_name or len(outcome.changes) == 1
            ]
            summary.samples[kind].append(Sample(item.line, item.who, shown))  # type: ignore[arg-type]


def _diff(row: RowPlan) -> dict[str, Any]:
    """Return the stored row's columns that change, as they were."""
    if row.row is None or row.new_row is None:
        return {}
    old, new = vars(row.row), vars(row.new_row)
    changed = {name: old[name] for name in ROW_COLUMNS if old[name] != new[name]}
    return changed | {"fingerprint": old["fingerprint"]} if changed else {}


def _text(target: Target, name: str, value: Any) -> str:
    if name in target.encrypted or name in target.secrets:
        return MASK
    field = target.writable[name].field
    choices = field.flatchoices if field and field.choices else ()
    return next((str(label) for one, label in choices if one == value), cell_text(value))


def _check(plan: RecordPlan) -> None:
    """Validate a record as it would be. Raises NotSaved."""
    target, table = plan.target, plan.target.table
    values = {n: v for n, v in plan.changes.items() if not isinstance(v, NewRecord)}
    changes = target.changes(plan.stored, values)
    problems: list[Problem] = []
    for name, value in values.items():
        column = target.writable[name]
        if isinstance(value, str) and column.max_length and len(value) > column.max_length:
            limit = f"It would have {len(value):,} characters; the limit is {column.max_length}."
            raise NotSaved(limit, name)
        if column.field and (value is None or column.kind != "link"):
            problems += filter(None, [validation.check_value(column, changes[column.source])])
    problems = problems or validation.check_clean(table, plan.stored | changes, [plan.stored])
    if not problems and change_log.has_constraints(table):
        row = plan.stored | changes
        problems = validation.check_constraints_of(table, row, changes, [plan.stored])
    if problems:
        raise NotSaved(problems[0].message, problems[0].field or "")


def _write_records(target: Target, plans: Sequence[RecordPlan]) -> None:
    saved = change_log.write(target, [(plan.stored, plan.changes) for plan in plans])
    for plan, values in zip(plans, saved, strict=True):
        # What saving added to the changes belongs to the last of them.
        last = next(row for row in reversed(plan.rows) if row.outcome.changes)
        for name, value in values.items():
            if not same(value, plan.values.get(name)):
                last.outcome.changes[name] = plan.values[name] = value


def may_update(target: Target, user: access.User, pks: Sequence[Any]) -> set[Any]:
    """Return those of these records that the user may change."""
    if not target.allows(user, "change"):
        return set()
    return set(pks) - access.unseen(target.schema, user, pks)
