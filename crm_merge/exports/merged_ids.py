"""The "merges" export, which maps the ids of merged-away records to their current ids."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Q, QuerySet

from crm_merge import access
from crm_merge.access import User
from crm_merge.exports import record_rows
from crm_merge.exports.record_rows import BATCH
from crm_merge.exports.sheet import ExportTable, Rows
from crm_merge.exports.to_source.records_to_keep import RecordsToKeep
from crm_merge.imports import known_rows
from crm_merge.imports.source_ids import id_in
from crm_merge.imports.target import Target
from crm_merge.models import Merge, MergedRecord, Source
from crm_merge.schema.layout import Record
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads, snapshots
from crm_merge.storage.chunking import chunks
from crm_merge.storage.journal import CurrentRecord
from crm_merge.storage.reads import stream

#: A record's external id, and the name of its source.
ExternalId = tuple[Any, Any]


def removing_merges(schema: Schema, user: User) -> QuerySet[Merge]:
    """Return the merges and conversions that removed a record of this model, unless undone."""
    found = Q(pk__in=[])
    if not access.is_limited(schema, user):
        found |= Q(content_type=schema.content_type, converted_in=None)
    else:
        found |= Q(pk__in=access.visible_merges(user, schema).values("pk"))
    for target in schema.converts_into:
        seen = access.visible_merges(user, target).filter(kind=Merge.Kind.CONVERT).values("pk")
        found |= Q(pk__in=seen) | Q(converted_in__in=seen)
    records = journal.merged_or_converted(schema).values("merge")
    return Merge.objects.filter(found, pk__in=records).order_by("pk")


def destinations(merges: Sequence[Merge]) -> dict[int, CurrentRecord]:
    """Return the record that each merge leads to today, unless it has been deleted."""
    return journal.follow_conversions(
        {m.pk: [m.content_type_id, m.living_key, m.converted_in_id] for m in merges}
    )


class ExternalIds:
    """Looks up the ids by which other systems know a model's records."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.target = schema, Target(schema)
        self._sources = dict(Source.objects.values_list("pk", "name"))
        self._deciders: dict[int, RecordsToKeep] = {}

    def imported(
        self, keys: Sequence[str], merge_ids: dict[str, int] | None = None
    ) -> dict[str, tuple[str, int]]:
        """Return the id and the source of the row that made each record. Rows outlast snapshots."""
        columns = ("record_key", "after_merge", "key", "source")
        query = known_rows.rows(self.schema).order_by("after_merge", "-pk").values_list(*columns)
        return {
            key: (id_in(text), source)
            for key, after, text, source in reads.where_in(query, "record_key", keys)
            if merge_ids is None or after < merge_ids[key]
        }

    def of(self, key: str, record: Record, row: tuple[str, int] | None) -> ExternalId:
        target = self.target
        has_field = target.id_name in target.stored
        if row and (row[0] or has_field):
            return row[0], self._sources[row[1]]
        return record.get(target.id_name) if has_field else key, record.get(target.source_name)

    def current(self, pks: set[Any]) -> dict[Any, tuple[ExternalId, str]]:
        """Return each record's own id, and the id of the record that its source keeps."""
        table, records = self.schema.table, record_rows.read(self.target.layout, pks)
        rows, kept = self.imported(list(records)), dict[Any, str]()
        for source in {source for _id, source in rows.values()}:
            if source not in self._deciders:
                self._deciders[source] = RecordsToKeep(self.schema, source)
            own = [table.pk(key) for key, row in rows.items() if row[1] == source]
            found = [one.kept for one in self._deciders[source].decide(own)]
            kept |= {r.record.pk: r.id for r in sorted(found, key=lambda r: not r.record_type)}
        return {
            table.pk(key): (self.of(key, record, rows.get(key)), kept.get(table.pk(key), ""))
            for key, record in records.items()
        }


def old_ids(schema: Schema, user: User) -> ExportTable:
    """Export each merged-away or converted record with the current record that it is part of."""
    merges, ids = removing_merges(schema, user), {schema: ExternalIds(schema)}
    has_sources = bool(schema.imports.source) or known_rows.rows(schema).exists()
    header = [
        *("old_id", "surviving_id", "old_external_id", "surviving_external_id"),
        *("merge_id", "run_id", "merged_at", "merged_by"),
        *(("old_source", "surviving_source") if has_sources else ()),
        *(("surviving_model",) if schema.converts_into else ()),
    ]

    def rows() -> Rows:
        for batch in chunks(stream(merges.prefetch_related("records"), BATCH), BATCH):
            yield from ([row[name] for name in header] for row in _rows(schema, batch, ids))

    total = MergedRecord.objects.filter(merge__in=merges).count()
    return ExportTable(header=header, rows=rows(), total=total)


def _rows(
    schema: Schema, merges: Sequence[Merge], ids: dict[Schema, ExternalIds]
) -> Iterator[Record]:
    places, current = destinations(merges), {}
    for model, pks in known_rows.by_model(places.values()).items():
        if model not in ids:
            ids[model] = ExternalIds(model)
        current[model] = ids[model].current(pks)
    merge_ids = {record.key: merge.pk for merge in merges for record in merge.records.all()}
    imported = ids[schema].imported(list(merge_ids), merge_ids)
    for merge in merges:
        to = places.get(merge.pk)  # None once that record has been deleted.
        (own, source), kept = (
            current[to.schema].get(to.pk, ((None, None), "")) if to else ((None, None), "")
        )
        keys = sorted((record.key for record in merge.records.all()), key=schema.table.pk)
        losers = {} if all(key in imported for key in keys) else _removed(ids[schema], merge)
        for key in keys:
            old, old_source = ids[schema].of(key, losers.get(key, {}), imported.get(key))
            # Where the source keeps another record than the survivor's, the two change places.
            is_swapped = bool(kept) and (old, old_source) == (kept, source)
            yield {
                "old_id": key,
                "surviving_id": to.schema.table.key(to.pk) if to else "",
                "old_external_id": own if is_swapped else old,
                "surviving_external_id": kept or own,
                "merge_id": merge.pk,
                "run_id": merge.run_id,
                "merged_at": merge.merged_at,
                "merged_by": merge.user_name,
                "old_source": old_source,
                "surviving_source": source,
                "surviving_model": to.schema.label if to else "",
            }


def _removed(ids: ExternalIds, merge: Merge) -> dict[str, Record]:
    """Return the records that a merge removed, if it still has its snapshot."""
    table, snapshot = ids.schema.table, snapshots.read(merge)
    removed = snapshot.removed(merge.schema) if snapshot else []
    rows = [dict.fromkeys(table.fields) | row for _schema, row in removed]
    return {table.key(table.pk_of(row)): ids.target.layout.record(row) for row in rows}
