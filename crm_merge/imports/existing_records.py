"""Finding the records that rows are about although no import made them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from crm_merge.imports import known_rows
from crm_merge.imports.columns import ColumnUse
from crm_merge.imports.context import ImportContext
from crm_merge.imports.identity import KeyedRow
from crm_merge.imports.incoming import Mode
from crm_merge.imports.known_rows import KnownRow
from crm_merge.imports.last_seen import as_moment
from crm_merge.imports.links import records_with_ids
from crm_merge.imports.records import Record
from crm_merge.imports.three_way import same
from crm_merge.models import Merge
from crm_merge.schema.tables import Row
from crm_merge.storage import journal, reads, snapshots

Read = Sequence[tuple[KeyedRow, Record]]


class ExistingRecords:
    def __init__(self, context: ImportContext) -> None:
        self.context, self.target, layout = context, context.target, context.layout
        self.schema, self.table = self.target.schema, self.target.table
        self._has_records = self.table.query().exists()
        self._id = next((column for column in layout.columns if column.is_id), None)
        self._exported = next((c for c in layout.columns if c.role is ColumnUse.EXPORTED_ID), None)
        files = context.age.sightings.files.values() if layout.is_own_export else ()
        self._own_exports = {file.pk for file in files if file.is_own_export}
        own = [c.name for c in self.target.layout.columns.values() if c.origin == "field"]
        #: It has the headers of our own export, which says little for a model with few fields.
        self._could_be_ours = list(layout.headers[: len(own) + 1]) == ["id", *own]

    def exported_id(self, cells: Sequence[str]) -> str:
        return cells[self._exported.index] if self._exported else ""

    def find(self, read: Read, known: dict[int, KnownRow]) -> dict[int, tuple[Mode, Any]]:
        """Return how each row that has no usable stored row is applied, and its record's key."""
        if not (self._has_records and read):
            return {}
        is_own = self.context.layout.is_own_export
        found = {}
        if is_own:
            # Our export is compared with the record, unless an earlier export of ours created it.
            others = {n: row for n, row in known.items() if row.file_id not in self._own_exports}
            current = known_rows.current_records(self.schema, others.values())
            for row, _record in read:
                to = current.get(others[row.line].pk) if row.line in others else None
                if to and to.schema is self.schema:
                    found[row.line] = (Mode.EDIT, to.pk)
        rest = [pair for pair in read if pair[0].line not in known]
        mode = Mode.EDIT if is_own else Mode.ADOPT
        with_ids = self._with_ids(rest) | self._with_own_keys(rest)
        found |= {line: (mode, pk) for line, pk in with_ids.items()}
        if is_own or self._could_be_ours:
            exported = self._exported_from_here(read if is_own else rest)
            self.context.links.is_from_here |= bool(exported)
            found |= {line: (mode, pk) for line, pk in exported.items()}
        return found

    def _with_ids(self, read: Read) -> dict[int, Any]:
        """Find the records that have the rows' ids in a field of their own."""
        target, context = self.target, self.context
        if not (self._id and read):
            return {}
        lines = {row.identity: row.line for row, _record in read}
        key = self.table.pk_fields[0]
        if self._id.name not in target.stored:
            # A UUID is the same record in every system.
            return self._by_key(read, self._id.index) if isinstance(key, models.UUIDField) else {}
        name, is_own = self._id.name, context.layout.is_own_export
        found = records_with_ids(target, name, lines, context.links.sources, exact=is_own)
        own = target.stored[name].field
        if not (target.source_name or (own and own.unique)):
            # Without a source field, only a record's row says which system its id is from.
            found = known_rows.not_imported(self.schema, found)
        return {lines[one]: pk for one, pk in found.items()}

    def _with_own_keys(self, read: Read) -> dict[int, Any]:
        """Find the records whose primary keys, such as a product code, the rows give."""
        names, pks = self.target.key_names, {}
        for row, record in read if names and self.target.links.keys().isdisjoint(names) else ():
            if record.fields.keys() >= set(names):
                parts = tuple(self.target.typed(name, record.fields[name]) for name in names)
                pks[row.line] = parts if self.table.composite else parts[0]
        found = self._here(pks)
        scopes = reads.scopes(self.schema, found.values())
        theirs = {row.line: row.identity.scope for row, _record in read}
        return {n: pk for n, pk in found.items() if theirs[n] in ("", scopes.get(pk, theirs[n]))}

    def _by_key(self, read: Read, place: int) -> dict[int, Any]:
        """Take a column's cells for primary keys, which may have been merged away."""
        pks = {}
        for row, _record in read:
            with suppress(ValidationError, ValueError):
                if row.cells[place]:
                    pks[row.line] = self.table.pk(row.cells[place])
        return self._here(pks)

    def _here(self, pks: dict[int, Any]) -> dict[int, Any]:
        here = reads.present(self.table.query(), pks.values())
        here |= journal.current_records(self.schema, pks.values()).keys()
        return {line: pk for line, pk in pks.items() if pk in here}

    def _exported_from_here(self, read: Read) -> dict[int, Any]:
        """Find the records that rows were exported from. Another database has the same keys."""
        pks = self._by_key(read, self._exported.index if self._exported else 0)
        stored = reads.rows_by_pk(self.table, pks.values())
        stored |= self._merged_away(set(pks.values()) - stored.keys())
        return {
            row.line: pks[row.line]
            for row, record in read
            if pks.get(row.line) in stored and self._is_same(record, stored[pks[row.line]])
        }

    def _merged_away(self, pks: set[Any]) -> dict[Any, Row]:
        ids = known_rows.earlier_merges(self.schema, self.table.keys(pks)).values()
        found = map(snapshots.read, reads.where_in(Merge.objects.all(), "pk", set(ids)))
        rows = [row for one in found if one for schema, row in one.removed(self.schema)]
        blank = dict.fromkeys(self.table.fields)
        return {pk: blank | row for row in rows if (pk := self.table.pk_of(row)) in pks}

    def _is_same(self, record: Record, row: Row) -> bool:
        target, values = self.target, self.target.layout.record(row)
        label = self.context.labels.get(target.created_name, "")
        created = values.get(target.created_name if target.created_name in values else label)
        if created and target.created_name in record.fields:
            is_same_id = same(record.fields.get(target.id_name), values.get(target.id_name))
            return is_same_id and as_moment(created) == as_moment(
                record.fields[target.created_name]
            )
        texts = [n for n, c in target.stored.items() if c.kind == "text" and n in record.fields]
        return 2 * sum(same(record.fields[name], values.get(name)) for name in texts) > len(texts)
