"""Undoing a whole import, and keeping what has been edited, merged or attached since."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Exists, OuterRef, ProtectedError, RestrictedError
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import UndoRefused
from crm_merge.imports import change_log, known_rows, sources
from crm_merge.imports.change_log import NotSaved
from crm_merge.imports.known_rows import Identity
from crm_merge.imports.links import Links
from crm_merge.imports.members import MergedRecords
from crm_merge.imports.records import Reader
from crm_merge.imports.results import Listing
from crm_merge.imports.row_values import Values, readable
from crm_merge.imports.sightings import as_ranges, ids_in
from crm_merge.imports.target import Target
from crm_merge.imports.three_way import same
from crm_merge.imports.updates import ROW_COLUMNS
from crm_merge.models import FormerId, ImportChange, ImportedFile, ImportedRow
from crm_merge.registry import find_schema
from crm_merge.schema.columns import to_json
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, table_of
from crm_merge.storage import catalog, journal, model_code, reads, sql, transactions
from crm_merge.storage.chunking import KEYS_PER_QUERY, chunks


@dataclass(slots=True)
class ImportUndoResult:
    """What the undo of an import did."""

    #: Records that the import had created, and records that got their earlier values back.
    removed: int = 0
    restored: int = 0
    #: How many of the restored records lose an opt-out that the import had brought.
    opt_outs_lifted: int = 0
    #: What stays, each with the reason. Undoing the import again tries these once more.
    kept: Listing = field(default_factory=Listing)


def undo_import(
    file: ImportedFile, user: access.User, *, dry_run: bool = False
) -> ImportUndoResult:
    """The caller holds the transaction. A dry run needs none: it locks and writes nothing."""
    if not dry_run:
        transactions.lock_model(ImportedFile)
    catalog.refresh()
    file.refresh_from_db()
    if not file.can_undo:
        sentence = _("%s is too old to undo: its changes are not stored.") % file
        raise UndoRefused(sentence, code="expired")
    undo = _Undo(file, user, dry_run)
    undo.check_later_imports()
    undo.revert_changes()
    undo.remove_records()
    if not dry_run:
        undo.finish()
    return undo.result


class _Undo:
    def __init__(self, file: ImportedFile, user: access.User, dry_run: bool) -> None:
        self.file, self.user, self.result = file, user, ImportUndoResult()
        self.target, self.writes = Target(file.schema), not dry_run
        #: In a dry run, by link and value: the records that the undo would have unlinked.
        self._unlinked: defaultdict[tuple[Any, Any], set[Any]] = defaultdict(set)
        self._targets = {file.schema: self.target}
        #: The rows that stay as the import left them.
        self._remaining: set[int] = set()

    def check_later_imports(self) -> None:
        later = ImportChange.objects.filter(file__gt=self.file.pk, is_creation=False)
        ours = ImportChange.objects.filter(file=self.file).values("row")
        for changes in (later.filter(row__file=self.file), later.filter(row__in=ours)):
            if other := changes.order_by("file_id").values_list("file_id", flat=True).last():
                sentence = _("A later import has changed the same rows. Undo import %d first.")
                raise UndoRefused(sentence % other, code="later_import")

    def _keep(self, row: ImportedRow | None, label: str, reason: str, who: str) -> None:
        line = row.line if row and row.file_id == self.file.pk else 0
        self.result.kept.add(line, label, reason, who)

    def revert_changes(self) -> None:
        changes = ImportChange.objects.filter(file=self.file, is_creation=False).order_by("-pk")
        # A record that the import created is removed or kept whole, with the links that it got.
        created = ImportedRow.objects.filter(pk=OuterRef("row"), file=self.file, is_adopted=False)
        changes = changes.filter(~Exists(created))
        restored: set[tuple[int, str]] = set()
        batch = list(changes[:KEYS_PER_QUERY])
        while batch:
            ids = {change.row_id for change in batch if change.row_id}
            rows = {row.pk: row for row in reads.where_in(ImportedRow.objects.all(), "pk", ids)}
            by_model, done = defaultdict(list), []
            for change in batch:
                by_model[change.schema].append(change)
            for schema, own in by_model.items():
                done += self._revert(schema, own, rows)
            for change in done:
                if change.row_id in rows:
                    vars(rows[change.row_id]).update(change.row_before)
                if change.after:
                    restored.add((change.content_type_id, change.record_key))
            if self.writes:
                change_log.save_columns(ImportedRow, ROW_COLUMNS, rows.values())
                sql.delete(table_of(ImportChange), [change.pk for change in done])
            self._remaining.update(c.row_id for c in set(batch).difference(done) if c.row_id)
            batch = list(changes.filter(pk__lt=batch[-1].pk)[:KEYS_PER_QUERY])
        self.result.restored = len(restored)

    def _revert(
        self, schema: Schema, changes: Sequence[ImportChange], rows: dict[int, ImportedRow]
    ) -> list[ImportChange]:
        """Give records their earlier values. Returns the changes that are undone."""
        target = self._targets.get(schema) or self._targets.setdefault(schema, Target(schema))
        done, by_record = [change for change in changes if not change.after], defaultdict(list)
        for change in (change for change in changes if change.after):
            by_record[schema.table.pk(change.record_key)].append(change)
        if by_record:
            target.require(self.user, "change")
        stored = reads.rows_by_pk(schema.table, by_record, lock=self.writes)
        latest, moved = (
            MergedRecords(target, stored).latest,
            journal.current_records(schema, by_record),
        )
        hidden, edits = access.unseen(schema, self.user, stored), []
        for pk, own in by_record.items():
            row = rows.get(own[0].row_id or 0)
            if pk in hidden:
                self._keep(None, "", _("You may not see this record."), "")
            elif pk in moved or (pk in stored and latest.get(pk) != own[0].merge_id):
                who = self.target.who(row.values) if row else ""
                self._keep(row, "", _("It has been merged since. Undo that merge first."), who)
            elif pk in stored:
                edits.append((stored[pk], self._earlier(target, stored[pk], own, row), own, row))
            else:
                done += own
        for record, values, _own, _row in () if self.writes else edits:
            for link in (target.links[name] for name in values if name in target.links):
                self._unlinked[link.field, record[link.source]].add(schema.table.pk_of(record))
        if not (self.writes and change_log.can_refuse(schema.table)):
            change_log.write(target, [edit[:2] for edit in edits if edit[1] and self.writes])
            return done + [change for edit in edits for change in edit[2]]
        for record, values, own, row in edits:
            try:
                with change_log.saving():
                    change_log.write(target, [(record, values)] if values else [])
                done += own
            except NotSaved as error:
                self._keep(row, error.name, error.cause, target.who(target.values(record)))
        return done

    def _earlier(
        self, target: Target, stored: Row, changes: Sequence[ImportChange], row: ImportedRow | None
    ) -> Values:
        """Return the values to write back. A field that has been edited since keeps the edit."""
        now = target.values(stored)
        values, edited = dict(now), []
        for change in changes:
            before = change_log.loads(target, change.before)
            for name, after in change_log.loads(target, change.after).items():
                if not same(values.get(name), after):
                    edited += [name] if name != target.modified_name else []
                elif name in before:
                    values[name] = _existing(target, name, before[name])
        for name in dict.fromkeys(edited):
            label = target.writable[name].label
            self._keep(row, label, _("It has been edited since."), target.who(now))
        values = {name: value for name, value in values.items() if not same(value, now.get(name))}
        self.result.opt_outs_lifted += any(
            target.refuses(name, now.get(name)) and not target.refuses(name, values[name])
            for name in values
        )
        modified = target.profile.modified
        # A link that waited has left the modified time alone, and so does its undo.
        if values and modified in change_log.loads(target, changes[0].after):
            values.setdefault(modified, now[modified])
        return values

    def _own_rows(self) -> Iterator[list[ImportedRow]]:
        query = ImportedRow.objects.filter(file=self.file).order_by("pk")
        for ids in chunks(ids_in(self.file.row_ranges)):
            if rows := list(reads.where_in(query, "pk", ids)):
                yield rows

    def remove_records(self) -> None:
        removable: dict[Any, int] = {}
        for rows in self._own_rows():
            adopted = [row.pk for row in rows if row.is_adopted and row.pk not in self._remaining]
            ImportedRow.objects.filter(pk__in=adopted if self.writes else []).delete()
            removable |= self._unedited([row for row in rows if not row.is_adopted])
        self._keep_linked(removable)
        if removable:
            self.target.require(self.user, "delete")
        self.result.removed = len(removable)
        if self.writes:
            self._delete(removable)

    def _delete(self, removable: dict[Any, int]) -> None:
        schema, table = self.target.schema, self.target.table
        for relation in (relation for relation in schema.own_relations if relation.field.null):
            for pks in chunks(removable):
                linked = table.query().filter(pk__in=pks).exclude(**{relation.column: None})
                linked.update(**{relation.column: None})
        for pks in chunks(reversed(removable)):
            row_ids = [removable[pk] for pk in pks]
            records = table.query().filter(pk__in=pks)
            try:
                for doomed in records if model_code.overrides_delete(table) else [records]:
                    doomed.delete()
            except (ProtectedError, RestrictedError):
                sentence = _("Other rows keep some of the imported records from being deleted.")
                raise UndoRefused(sentence, code="blocked") from None
            ImportedRow.objects.filter(pk__in=row_ids).delete()

    def _unedited(self, rows: list[ImportedRow]) -> dict[Any, int]:
        """Return the rows' ids by record, for the records that are as the import made them."""
        target, schema, table = self.target, self.target.schema, self.target.table
        stored = reads.rows_by_pk(
            table, [table.pk(row.record_key) for row in rows], lock=self.writes
        )
        current, latest = (
            known_rows.current_records(schema, rows),
            MergedRecords(target, stored).latest,
        )
        hidden = access.unseen(schema, self.user, stored)
        query = ImportChange.objects.filter(file=self.file).order_by("pk")
        saved, had = defaultdict[Any, Values](dict), defaultdict[Any, dict[str, int]](dict)
        for change in reads.where_in(query, "row", [row.pk for row in rows]):
            saved[change.row_id] |= change_log.loads(target, change.after)
            had[change.row_id] |= change.row_before if change.is_creation else {}
        children = {
            relation: dict(
                zip(stored, reads.count_children(relation, [*stored.values()]), strict=True)
            )
            for relation in target.child_relations
        }
        links, found = self._links(rows), dict[Any, int]()
        for row in (row for row in rows if row.pk in current):
            pk, reason, counts = table.pk(row.record_key), "", had[row.pk]
            if pk in hidden:
                reason = _("You may not see this record.")
            elif current[row.pk] != (schema, pk) or pk in latest:
                reason = _("It has been merged since. Undo that merge first.")
            elif self._is_edited(row, stored[pk], saved[row.pk], links):
                reason = _("It has been edited since.")
            elif more := [
                relation.label
                for relation, found_rows in children.items()
                if found_rows[pk] - len(self._unlinked.get((relation.field, pk), ()))
                > counts.get(relation.name, 0)
            ]:
                reason = _("It has related rows: %s.") % ", ".join(more)
            if reason:
                self._remaining.add(row.pk)
                self._keep(row, "", reason, "" if pk in hidden else target.who(row.values))
            else:
                found[pk] = row.pk
        ImportedRow.objects.filter(
            pk__in=[row.pk for row in rows if self.writes and row.pk not in current]
        ).delete()
        return found

    def _links(self, rows: list[ImportedRow]) -> dict[tuple[int, str], Any]:
        links = Links(is_from_here=self.file.is_own_export)
        found: dict[tuple[int, str], Any] = {}
        for name in self.target.links:
            ids = {
                r.pk: Identity(r.source_id, r.values[name], r.scope)
                for r in rows
                if name in r.values
            }
            keys = links.resolve(self.target, name, set(ids.values()))
            found |= {(pk, name): keys.get(identity) for pk, identity in ids.items()}
        return found

    def _is_edited(
        self, row: ImportedRow, stored: Row, saved: Values, links: dict[Any, Any]
    ) -> bool:
        target, now = self.target, self.target.values(stored)
        given = readable(row.values, {name: to_json(value) for name, value in now.items()})
        automatic = {target.created_name, target.modified_name, target.source_name}
        for name in (now.keys() | (given.keys() & target.writable.keys())) - automatic:
            own, value = target.writable[name].field, now.get(name)
            if name in target.links:
                if value not in (None, links.get((row.pk, name)), saved.get(name)):
                    return True
            elif name in saved:
                if not same(value, saved[name]):
                    return True
            elif name not in given and own and callable(own.default) and own.has_default():
                continue
            elif not same(value, target.typed(name, given.get(name))):
                return True
        return False

    def _keep_linked(self, removable: dict[Any, int]) -> None:
        """Keep each record that one which stays points at, as its manager, say."""
        table, parents = self.target.table, defaultdict(list)
        for relation in self.target.schema.own_relations:
            query = table.query().values_list("pk", f"{relation.field.name}__pk")
            for pks in chunks(removable):
                for child, parent in query.filter(**{f"{relation.field.name}__pk__in": pks}):
                    if child not in self._unlinked.get((relation.field, parent), ()):
                        parents[child].append(parent)
        staying, kept = [child for child in parents if child not in removable], []
        while staying:
            for parent in parents.get(staying.pop(), ()):
                if parent in removable:
                    kept.append(removable.pop(parent))
                    staying.append(parent)
        self._remaining.update(kept)
        for row in reads.where_in(ImportedRow.objects.order_by("pk"), "pk", kept):
            self._keep(row, "", _("A record that stays links to it."), self.target.who(row.values))

    def finish(self) -> None:
        file = self.file
        FormerId.objects.filter(file=file).delete()
        later = ImportedFile.objects.filter(
            source=file.source_id, content_type=file.content_type_id, pk__gt=file.pk, undone_at=None
        ).filter(mapping_owner=file.mapping_owner)
        if file.mapping_before is not None and not later.exclude(mapping_before=None).exists():
            sources.remember(file, file.mapping_before)
        (self.target.profile.reader or Reader).remove_fields(file)
        ImportedFile.objects.filter(pk=file.pk).update(
            undone_at=file.undone_at or timezone.now(),
            undone_by=file.undone_by_id if file.undone_at else self.user,
            row_ranges=as_ranges(self._remaining),
            proposed_rules=[],
            mapping_before=None,
        )
        file.refresh_from_db()


def _existing(target: Target, name: str, value: Any) -> Any:
    """Follow an earlier link through merges. If its record has been deleted, it is empty."""
    link: Any = target.writable[name].field
    if name not in target.links or value is None:
        return value
    if table_of(link.related_model).query().filter(**{link.target_field.attname: value}).exists():
        return value
    schema = find_schema(link.related_model) if link.target_field.primary_key else None
    return journal.current_keys(schema, [value]).get(value) if schema else None
