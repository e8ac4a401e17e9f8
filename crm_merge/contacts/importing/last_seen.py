"""Recording which files had each row, and whether its record is still live in the source."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from crm_merge.contacts.importing.known_rows import Identity, find_rows
from crm_merge.contacts.importing.records import Record
from crm_merge.contacts.models import FormerId, ImportedFile, ImportedRow
from crm_merge.contacts.source_ids import canonical
from crm_merge.contacts.source_status import GONE, Status, worst
from crm_merge.storage import reads, sql
from crm_merge.storage.chunking import chunks

#: How many of a row's latest files are remembered.
MOST_FILES = 24


class LastSeen:
    """What one file shows about its source's records. The caller holds the transaction."""

    def __init__(self, file: ImportedFile) -> None:
        # Importing the same content again does not make it a newer file.
        same = ImportedFile.objects.filter(digest=file.digest, source=file.source)
        self._file = same.order_by("pk").first() or file
        self._dates = dict(ImportedFile.objects.values_list("pk", "as_of"))
        self._now = file.imported_at
        self._latest: datetime | None = None
        self._former: list[tuple[Identity, str]] = []
        self.gone: list[int] = []

    @property
    def file_id(self) -> int:
        if self._file.pk is None:
            self._file.save()
        return self._file.pk

    def see(self, records: Sequence[Record], rows: Mapping[Identity, list[ImportedRow]]) -> None:
        """Note a batch of records. Call it before their known rows get the new values."""
        edited = []
        for record in records:
            identity, state = (record.source, record.key), record.state
            self._former += [(identity, key) for key in state.former_ids]
            if state.status in GONE:
                self.gone.append(record.line)
            for name in ("created_at", "updated_at"):
                if moment := record.fields.get(name):
                    self._latest = max(moment, self._latest or moment)
            for row in rows.get(identity, ()):
                seen_in = row.seen_in
                if self.file_id not in seen_in:
                    seen_in = [*seen_in, self.file_id][-MOST_FILES:]
                now = [seen_in, self._status(row, record), row.record_type or state.record_type]
                if now != [row.seen_in, row.status, row.record_type]:
                    edited.append([*now, row.pk])
        sql.update_rows(ImportedRow, ("seen_in", "status", "record_type"), edited)

    def _status(self, row: ImportedRow, record: Record) -> str:
        """Return a row's status. A deleted record is live again only if it was edited later."""
        status = str(record.state.status)
        if row.status == Status.LIVE:
            return status
        edited, before = record.fields.get("updated_at"), None
        with suppress(KeyError, TypeError, ValueError):
            before = datetime.fromisoformat(row.values["updated_at"])
        if row.status == Status.INACTIVE and not (edited and before and edited < before):
            return status
        dates = [before, *filter(None, map(self._dates.get, row.seen_in))]
        if row.status == Status.DELETED and all(edited and d and edited > d for d in dates):
            return status
        return worst([row.status, status])

    def first_statuses(self, records: Sequence[Record]) -> list[str]:
        """The status of each new record, which an earlier file may have listed as merged."""
        keys = [canonical(record.key) for record in records]
        former = set(
            reads.where_in(FormerId.objects.values_list("row__source", "key"), "key", keys)
        )
        return [
            Status.MERGED.value if (record.source, key) in former else str(record.state.status)
            for record, key in zip(records, keys, strict=True)
        ]

    def finish(self) -> None:
        """Date the file, and mark the records that it lists as merged into others."""
        if self._latest and self._file.pk:
            self._file.as_of = min(self._latest, self._now)
            self._file.save(update_fields=["as_of"])
        for batch in chunks(self._former):
            owners = find_rows([identity for identity, _key in batch])
            FormerId.objects.bulk_create(
                [
                    FormerId(row=owners[one][0], key=canonical(k))
                    for one, k in batch
                    if one in owners
                ],
                ignore_conflicts=True,
            )
            merged = find_rows([(source, key) for (source, _own), key in batch])
            pks = [row.pk for rows in merged.values() for row in rows if row.status not in GONE]
            ImportedRow.objects.filter(pk__in=pks).update(status=Status.MERGED)
