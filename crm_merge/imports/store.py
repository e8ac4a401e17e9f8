"""Sorting a file's rows into new, unchanged and changed ones, batch by batch.

New rows are stored at once. Changed rows wait in a spool until the file has been read, so that
their records are locked in key order, as a merge locks them, and for as short a time as possible.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import IO, Any

from crm_merge import access
from crm_merge.imports import change_log, known_rows, last_seen, sources
from crm_merge.imports.change_log import NotSaved
from crm_merge.imports.columns import ColumnUse
from crm_merge.imports.context import ImportContext
from crm_merge.imports.existing_records import ExistingRecords
from crm_merge.imports.identity import KeyedRow, value_in
from crm_merge.imports.incoming import Incoming, Mode, Spool
from crm_merge.imports.known_rows import Identity, KnownRow
from crm_merge.imports.links import NewRecord
from crm_merge.imports.new_records import NewRow, RecordMaker
from crm_merge.imports.readers.sheets import Row
from crm_merge.imports.records import Record
from crm_merge.imports.results import ImportRefused, Sample, on_lines
from crm_merge.imports.row_values import Values, protected
from crm_merge.imports.source_ids import canonical, exported_key
from crm_merge.imports.source_status import RecordState, StateReader
from crm_merge.imports.unknown_rows import UnknownRows
from crm_merge.models import ImportChange, ImportedRow
from crm_merge.models.imports import GONE, Status
from crm_merge.schema.columns import to_json
from crm_merge.schema.tables import table_of
from crm_merge.storage import reads, sql
from crm_merge.storage.journal import CurrentRecord

_ROW = (
    *("content_type_id", "file_id", "key_erased", "is_adopted", "source_id", "key", "scope"),
    *("canonical_key", "record_key", "after_merge", "line", "values", "cells", "fingerprint"),
    *("status", "record_type", "waiting"),
)
_HIDDEN = "You may not see the record that has this id. If it is another, use a new source name."


class Store:
    """Takes one file's rows. Unless it is a preview, the caller holds the transaction."""

    def __init__(self, context: ImportContext, spool: Spool, disk: IO[bytes]) -> None:
        self.context, self.spool, self.summary = context, spool, context.summary
        self.target, self.reader, layout = context.target, context.reader, context.layout
        self.schema = self.target.schema
        #: The ids of the stored rows that the file has.
        self.seen = array("q")
        #: The sources, scopes and record types of its rows.
        self.kinds: set[tuple[int, str, str]] = set()
        self.sets: defaultdict[str, list[Any]] = defaultdict(list)
        self.former_ids: list[tuple[Identity, str]] = []
        #: Row numbers: of known rows that now seem to be someone else, and for the notes.
        self.strangers, self.nameless, self.gone = array("q"), array("q"), array("q")
        #: For each link, the rows whose records are not here, and `RowKeys.mark()` of their ids.
        self.waiting = {name: (array("q"), array("q")) for name in self.target.links}
        self.latest: datetime | None = None
        by_name = {column.name: column for column in layout.columns if column.name}
        names = (self.target.modified_name, self.target.created_name)
        self._times = [by_name[name] for name in names if name in by_name]
        self._set_id = next((c for c in layout.columns if c.role is ColumnUse.SET_ID), None)
        self._states, self._existing = StateReader(layout.headers), ExistingRecords(context)
        self._unknown = UnknownRows(context, disk)
        self._has_rows = known_rows.rows(self.schema).exists()
        self._secrets = {c.name for c in layout.columns if c.is_hidden} - self.target.encrypted
        self._kept = [
            (column.index, column.label, self.reader.stored_as(column))
            for column in layout.columns
            if column.role not in (ColumnUse.SKIP, ColumnUse.SET_ID) and not column.is_hidden
            if not (column.role is ColumnUse.CUSTOM and column.type == "text")
        ]
        self._maker = RecordMaker(
            self.target,
            context.links,
            names=context.names,
            defaults=context.defaults,
            now=context.file.imported_at,
            refuse=self._refuse,
        )

    def add(self, batch: Sequence[Row]) -> None:
        context, summary = self.context, self.summary
        counted = summary.created + summary.known
        rows = context.keys.identify(batch)
        known, places = self._find(rows)
        rows = self._visible(rows, places)
        to_read = []
        for row in rows:
            stored = known.get(row.line)
            if stored and stored.fingerprint == row.fingerprint and stored.status != Status.MISSING:
                self._count_unchanged(row, stored)
            else:
                to_read.append(row)
        self._date(rows)
        by_line = {row.line: row for row in to_read}
        records = self.reader.read([(row.line, row.cells) for row in to_read])
        read = [(by_line[record.line], record) for record in records]
        if context.layout.is_own_export:
            for record in records:
                linked = record.fields.keys() & self.target.links.keys()
                record.fields |= {name: exported_key(record.fields[name]) for name in linked}
        held = self._unknown.hold([pair for pair in read if pair[0].line not in known])
        read = [pair for pair in read if pair[0].line not in held]
        self._apply(read, known, places, self._existing.find(read, known))
        summary.skipped += len(batch) - len(held) - (summary.created + summary.known - counted)
        self._note_sets(rows, places)

    def finish(self) -> None:
        """Take the rows that had to wait for the rest of the file."""
        unknown, summary = self._unknown, self.summary
        for read in unknown.batches(self.seen):
            counted, rows = summary.created + summary.known, [row for row, _record in read]
            known, places = {}, {}
            repeats = unknown.saying_nothing_new(read)
            for row in (row for row in rows if row.line in repeats):
                pk, stored = repeats[row.line]
                places[row.line] = CurrentRecord(self.schema, pk)
                self._count_repeat(row, stored)
            rest = [pair for pair in read if pair[0].line not in repeats]
            found = self._existing.find(rest, {})
            exact = {line: pk for line, (_mode, pk) in found.items()}
            respelt = unknown.rows_in_another_case(rest, exact)
            hidden = known_rows.hidden_among(
                self.context.user, {line: to for line, (_row, to) in respelt.items()}
            )
            for line in respelt.keys() - hidden:
                known[line], places[line] = respelt[line]
                self.seen.append(known[line].pk)
                found.pop(line, None)
            others = [pair for pair in rest if not (pair[0].line in known or pair[0].line in found)]
            holders = unknown.records_in_another_case(others)
            found |= {line: (Mode.ADOPT, pk) for line, pk in holders.items()}
            self._apply(rest, known, places, found)
            summary.skipped += len(rows) - (summary.created + summary.known - counted)
            self._note_sets(rows, places)

    def _count_repeat(self, row: KeyedRow, stored: list[KnownRow]) -> None:
        """Take a row that says nothing new as a sighting of all its record's rows."""
        context = self.context
        self._count_unchanged(row, stored[0])
        self.seen.extend(one.pk for one in stored)
        missing = [one for one in stored if one.status == Status.MISSING]
        if missing and not (self.summary.dry_run or context.age.precedes_complete_file):
            last_seen.set_status(self.target, context.file_id(), missing, Status.LIVE)

    def _apply(
        self,
        read: list[tuple[KeyedRow, Record]],
        known: dict[int, KnownRow],
        places: dict[int, CurrentRecord],
        found: dict[int, tuple[Mode, Any]],
    ) -> None:
        """Spool the rows that have records and create the others, adding them to `places`."""
        places |= {line: CurrentRecord(self.schema, pk) for line, (_mode, pk) in found.items()}
        allowed = {row.line for row in self._visible([row for row, _ in read], places, found)}
        read = [pair for pair in read if pair[0].line in allowed]
        self._spool_known([pair for pair in read if pair[0].line in places], known, places, found)
        if new := [pair for pair in read if pair[0].line not in places]:
            places |= self._create(new)

    def _note_sets(self, rows: list[KeyedRow], places: dict[int, CurrentRecord]) -> None:
        for row in rows if self._set_id else ():
            place = places.get(row.line)
            if (
                place
                and place.schema is self.schema
                and (name := value_in(self._set_id, row.cells))
            ):
                self.sets[name].append(place.pk)

    def _find(self, rows: list[KeyedRow]) -> tuple[dict[int, KnownRow], dict[int, CurrentRecord]]:
        """Return the stored row and the record of each row that was imported before, by number."""
        if not self._has_rows:
            return {}, {}
        is_own = self.context.layout.is_own_export
        found = known_rows.find(self.schema, [row.identity for row in rows], exact=is_own)
        stored = [one for same in found.values() for one in same]
        current = known_rows.current_records(self.schema, stored)
        # Their records were deleted with SQL, which tells nobody.
        if (
            orphans := [one.pk for one in stored if one.pk not in current]
        ) and not self.summary.dry_run:
            ImportedRow.objects.filter(pk__in=orphans).delete()
        hidden = known_rows.hidden_among(self.context.user, current)
        known, places = {}, {}
        for row in rows:
            if same := [one for one in found.get(row.identity, ()) if one.pk in current]:
                same = [one for one in same if one.pk not in hidden] or same
                known[row.line], places[row.line] = same[0], current[same[0].pk]
                self.seen.extend(() if is_own else [one.pk for one in same])
        return known, places

    def _visible(
        self, rows: list[KeyedRow], places: dict[int, CurrentRecord], only: Any = None
    ) -> list[KeyedRow]:
        hidden = known_rows.hidden_among(
            self.context.user, places if only is None else {line: places[line] for line in only}
        )
        for row in (row for row in rows if row.line in hidden):
            self.context.problems.add(row.line, "", _HIDDEN, self.reader.who(row.cells))
            del places[row.line]
        return [row for row in rows if row.line not in hidden]

    def _date(self, rows: Sequence[KeyedRow]) -> None:
        """Note the latest time in the file. No record is modified before it is created."""
        for row in rows if self._times and not self.context.file.same_as else ():
            time = value_in(self._times[0], row.cells) or value_in(self._times[-1], row.cells)
            if (time := last_seen.as_moment(time)) and (self.latest is None or time > self.latest):
                self.latest = time

    def _count_unchanged(self, row: KeyedRow, stored: KnownRow) -> None:
        self.summary.known += 1
        self.kinds.add((stored.source_id, row.identity.scope, stored.record_type))
        if self.summary.needs_sample("unchanged"):
            self.summary.samples["unchanged"].append(Sample(row.line, self.reader.who(row.cells)))

    def _state(self, row: KeyedRow) -> RecordState:
        state, identity = self._states.read(row.identity.key, row.cells), row.identity
        self.kinds.add((identity.source_id, identity.scope, state.record_type))
        if state.former_ids:
            self.former_ids += [(identity, key) for key in state.former_ids]
        if state.status in GONE:
            self.gone.append(row.line)
        return state

    def _values(self, record: Record) -> tuple[Values, dict[str, str]]:
        """Return a row's values as JSON, and the cells that are spelled otherwise."""
        values = {n: v if type(v) is str else to_json(v) for n, v in record.fields.items()}
        values |= record.custom
        cells = {
            label: text
            for at, label, name in self._kept
            if (text := record.cells[at]) != values.get(name or "", "")
        }
        return values, cells

    def _spool_known(
        self,
        read: list[tuple[KeyedRow, Record]],
        known: dict[int, KnownRow],
        places: dict[int, CurrentRecord],
        found: dict[int, tuple[Mode, Any]],
    ) -> None:
        ids = [known[row.line].pk for row, _record in read if row.line in known]
        before = dict(reads.where_in(ImportedRow.objects.values_list("pk", "values"), "pk", ids))
        age, modified = self.context.age, self.target.modified_name
        for row, record in read:
            values, cells = self._values(record)
            mode, pk = found.get(row.line, (Mode.UPDATE, None))
            item = Incoming(
                mode=mode,
                pk=pk,
                identity=row.identity,
                line=row.line,
                who=self.reader.who(row.cells),
                values=values,
                cells=cells,
                fingerprint=None if record.unread else row.fingerprint,
                unread=record.unread,
            )
            if mode is not Mode.EDIT:
                item.state = self._state(row)
            if mode is Mode.UPDATE:
                item.row_id = known[row.line].pk
                old = before.get(item.row_id, {})
                item.age = last_seen.compare_times(values.get(modified), old.get(modified))
                item.age = max(item.age, 0) if age.is_newest else item.age
                age.ages.add(item.age)
                if sources.is_someone_else(self.target, old, values):
                    self.strangers.append(row.line)
            self.summary.known += 1
            self.spool.add(places[row.line], item)

    def _refuse(self, row: NewRow, error: NotSaved) -> None:
        context, record = self.context, row.record
        is_hidden = any(c.is_hidden and c.name == error.name for c in context.layout.columns)
        cause = "Its value is not valid." if is_hidden else error.cause
        column = self.target.columns.get(error.name)
        label = context.labels.get(error.name) or (column.label if column else error.name)
        context.problems.add(record.line, label, cause, self.reader.who(record.cells))

    def _create(self, read: list[tuple[KeyedRow, Record]]) -> dict[int, CurrentRecord]:
        context, summary, target = self.context, self.summary, self.target
        self.nameless.extend(row.line for row, record in read if not self.reader.is_someone(record))
        rows = [
            NewRow(record, row.identity) for row, record in read if self.reader.is_someone(record)
        ]
        if not rows:
            return {}
        target.require(context.user, "add")
        # After a bad row that stops the import, the others are only checked.
        dry_run = summary.dry_run or context.problems.are_fatal
        rows, keyed = self._maker.create(rows, dry_run=dry_run), {r.line: r for r, _ in read}
        states = [self._state(keyed[row.record.line]) for row in rows]
        consents = [name for name, c in target.stored.items() if c.field and c.role.consent]
        for row in rows:
            fields, line = row.record.fields, row.record.line
            summary.opted_out += any(
                fields.get(n) and target.refuses(n, fields[n]) for n in consents
            )
            for name in row.waiting:
                self.waiting[name][0].append(line)
                self.waiting[name][1].append(
                    context.keys.mark(row.identity._replace(key=fields[name]))
                )
            if summary.needs_sample("new"):
                summary.samples["new"].append(Sample(line, self.reader.who(row.record.cells)))
        summary.created += len(rows)
        if dry_run:
            return {
                row.record.line: CurrentRecord(self.schema, NewRecord(str(row.record.line)))
                for row in rows
            }
        if hidden := access.unseen(self.schema, context.user, [row.pk for row in rows]):
            lines = on_lines([row.record.line for row in rows if row.pk in hidden])
            raise ImportRefused(f"You would not be allowed to see some new records ({lines}).")
        if rows:
            self._store_rows(rows, states, keyed)
        return {row.record.line: CurrentRecord(self.schema, row.pk) for row in rows}

    def _store_rows(
        self, rows: list[NewRow], states: list[RecordState], keyed: dict[int, KeyedRow]
    ) -> None:
        context, target, table = self.context, self.target, table_of(ImportedRow)
        type_id, file_id = self.schema.content_type.pk, context.file_id()
        keys = self.schema.table.keys(row.pk for row in rows)
        earlier = {} if self._maker.is_plain else known_rows.earlier_merges(self.schema, keys)
        identities = [row.identity for row in rows]
        merged = last_seen.listed_as_merged(target, identities) if self._has_rows else set()
        stored = []
        for row, key, state in zip(rows, keys, states, strict=True):
            record, identity = row.record, row.identity
            values, cells = self._values(record)
            stored.append(
                (
                    *(type_id, file_id, False, False, *identity, canonical(identity.key), key),
                    *(earlier.get(key, 0), record.line),
                    protected(values, self._secrets, target.encrypted),
                    cells or None,
                    None if record.unread else keyed[record.line].fingerprint,
                    Status.MERGED.value if identity in merged else str(state.status),
                    state.record_type,
                    row.waiting or None,
                )
            )
            if exported := self._existing.exported_id(record.cells):
                self.former_ids.append((identity, exported_key(exported)))
        ids = sql.insert_numbered(table, [table.fields[name] for name in _ROW], stored)
        self.seen.extend(ids)
        row_ids = {row.record.line: pk for row, pk in zip(rows, ids, strict=True)}
        change_log.store(
            [
                ImportChange(
                    content_type_id=type_id,
                    file_id=file_id,
                    row_id=row_ids[row.record.line],
                    record_key=self.schema.table.key(row.pk),
                    row_before=children,
                    after=after,
                    is_creation=True,
                )
                for row, after, children in self._maker.as_saved(rows)
            ]
        )
