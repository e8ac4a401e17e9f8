"""What must happen to each record in a source: new values, merges and a conversion."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.access import User
from crm_merge.exports.record_rows import BATCH
from crm_merge.exports.to_source.comparison import Comparison, Difference
from crm_merge.exports.to_source.loaders import loader_for
from crm_merge.exports.to_source.outgoing import Outgoing, OutgoingRecords
from crm_merge.exports.to_source.records_to_keep import SourceRow
from crm_merge.exports.to_source.source import Source, listed
from crm_merge.exports.to_source.spelling import Spelling
from crm_merge.imports.last_seen import as_moment
from crm_merge.imports.readers.table import plain
from crm_merge.models import Source as StoredSource
from crm_merge.schema.cells import as_text, cell_text
from crm_merge.schema.schema import Schema
from crm_merge.storage.chunking import chunks
from merge_rules import is_empty

_MOST_IDS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceRecord:
    #: As the source spelled it.
    id: str
    #: When the source last changed it, in UTC, if its imported row says so.
    modified: datetime | None
    row: SourceRow = field(repr=False, compare=False)
    source: Source = field(repr=False, compare=False)

    @property
    def imported_at(self) -> datetime:
        """When the latest file that had it was imported."""
        return max(file.imported_at for file in self.source.files_of(self.row))

    def cells(self) -> dict[str, tuple[str, Any]]:
        """Return the text and the value of each cell of its latest file, by header.

        Cells that have expired, secrets and encrypted fields are left out.
        """
        source, target = self.source, self.source.target
        texts, values = source.cells_of(self.row), source.values_of(self.row)
        found = {}
        for name in source.labels_in(source.files_of(self.row)[0]):
            is_known = name in texts or (
                self.row.values and not self.row.digests and name in target.columns
            )
            if is_known and name not in target.encrypted:
                column, value = target.columns.get(name), values.get(name)
                text = texts.get(name, as_text(value))
                is_typed = column and column.kind not in ("link", "choice", "other")
                value = column.from_json(value) if column and is_typed else value
                found[source.headers[name]] = text, value if text else None
        return found


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldChange:
    #: Our field's name, and the source's header for it.
    name: str
    header: str
    #: None clears the field. A link is the id of the linked record that the source keeps.
    after: Any
    #: The new value says "do not contact".
    is_refusal: bool = False
    #: Why it cannot be sent, or "".
    skip_reason: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordUpdate:
    kept: SourceRecord
    #: Live duplicates of the same type, which are safe to merge into `kept`.
    removed: list[SourceRecord] = field(default_factory=list)
    changes: list[FieldChange] = field(default_factory=list)
    left_out: list[FieldChange] = field(default_factory=list)
    #: For a lead that was converted here: its contact, which has the changes, and its account's id.
    converts_into: SourceRecord | None = None
    account_id: str = ""


class SourceUpdates:
    """Iterates over the records of one model and source that need an update, a batch at a time."""

    def __init__(self, schema: Schema, user: User, source_name: str, loader_name: str = "") -> None:
        """Raises ExportRefused if the source is not known, or its files have no ids."""
        self.source, self.loader = Source(schema, source_name, user), loader_for(loader_name)
        self.id_header = self.source.id_header()
        self.comparison, self.spelling = Comparison(self.source, self.loader), Spelling(self.source)
        self._targets: dict[tuple[Schema, int], OutgoingRecords] = {}
        self._unsure: list[str] = []
        self._unsure_count = 0

    def __iter__(self) -> Iterator[RecordUpdate]:
        for batch in chunks(self.comparison, BATCH):
            accounts = self._account_ids([r.converts_into for r, _d in batch if r.converts_into])
            for record, differences in batch:
                yield from self._updates(record, differences, accounts)

    def removal_notes(self) -> list[str]:
        sentence = _(
            "Duplicates left out, as no file shows that the record to keep is live beside them: "
            "%(count)s (%(ids)s). If they are still there, import a new export that has both."
        )
        ids = listed(self._unsure) + ", …" * (self._unsure_count > len(self._unsure))
        return [sentence % {"count": f"{self._unsure_count:,}", "ids": ids}] if self._unsure else []

    def _updates(
        self, record: Outgoing, differences: list[Difference], accounts: dict[int, str]
    ) -> Iterator[RecordUpdate]:
        decision = record.decision
        removed = [self._record(row) for row in decision.removed]
        if into := record.converts_into:
            # A lead that is not safe to merge into another is converted by itself.
            for row in (decision.kept, *decision.unsure):
                yield RecordUpdate(
                    kept=self._record(row),
                    removed=removed if row is decision.kept else [],
                    converts_into=self._record(
                        into, self._records_of(into.record.schema, into.source).source
                    ),
                    account_id=accounts.get(into.pk, ""),
                )
            return
        self._unsure_count += len(decision.unsure)
        self._unsure += [row.id for row in decision.unsure][: _MOST_IDS - len(self._unsure)]
        if record.kept.id and (removed or differences):
            changes = [self._change(record, difference) for difference in differences]
            yield RecordUpdate(
                kept=self._record(record.kept),
                removed=removed,
                changes=[change for change in changes if not change.skip_reason],
                left_out=[change for change in changes if change.skip_reason],
            )

    def _record(self, row: SourceRow, source: Source | None = None) -> SourceRecord:
        source = source or self.source
        modified = as_moment(row.values.get(source.target.modified_name))
        return SourceRecord(id=row.id, modified=modified, row=row, source=source)

    def _records_of(self, schema: Schema, source_id: int) -> OutgoingRecords:
        if (schema, source_id) not in self._targets:
            name = StoredSource.objects.get(pk=source_id).name
            self._targets[schema, source_id] = OutgoingRecords(
                Source(schema, name, self.source.user)
            )
        return self._targets[schema, source_id]

    def _change(self, record: Outgoing, difference: Difference) -> FieldChange:
        name = difference.name
        return FieldChange(
            name=name,
            header=self.comparison.label(name),
            after=self.value(name, difference.after, record)[1],
            is_refusal=self.comparison.records.dependent.refuses(name, difference.after),
            skip_reason=difference.skip_reason,
        )

    def value(self, name: str, value: Any, record: Outgoing) -> tuple[str, Any]:
        """Return a column's kind and a value, as the loader takes them."""
        source, column = self.source, self.source.target.columns.get(name)
        kind = column.kind if column else "text"
        if kind == "link" or name in source.link_fields.values():
            return "link", value or None
        if kind == "boolean" and not self.loader.is_tick_box(self.spelling.word(name, True)):
            return "text", None if value is None else self.spelling.cell(name, value)
        if is_empty(value):
            return "text" if kind in ("list", "choice", "any", "other") else kind, None
        if name in source.writer.separators:
            separator = source.writer.separators[name] or self.loader.tag_separator
            return "text", source.writer.joined(value, separator)
        if isinstance(value, list):
            return "text", ";".join(map(cell_text, value))
        if kind in ("text", "choice", "any", "other"):
            return "text", self.spelling.cell(name, value, record.decision.rows)
        return kind, source.target.typed(name, value) if name in source.target.writable else value

    def _account_ids(self, rows: list[SourceRow]) -> dict[int, str]:
        """Return the account that each of these rows has in its source once it is updated."""
        found = {}
        for schema, source_id in {(row.record.schema, row.source) for row in rows}:
            records = self._records_of(schema, source_id)
            names = [n for n, h in records.source.headers.items() if plain(h) == "accountid"]
            pks = {row.record.pk for row in rows if row.record.schema is schema}
            decisions = list(records.source.records_to_keep.decide(pks)) if names else []
            for one in records.build(decisions):
                held_back = (*one.outdated, *one.unwritable, *(one.kept.unapplied or ()))
                values = records.source.values_of(one.kept) if names[0] in held_back else one.values
                found[one.kept.pk] = str(values.get(names[0]) or "")
        return found
