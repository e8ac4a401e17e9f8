"""Where the ids of merged-away records lead."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

from crm_merge import access
from crm_merge.access import User
from crm_merge.exports import record_rows
from crm_merge.exports.record_rows import BATCH, external_id
from crm_merge.exports.sheet import ExportTable, Rows
from crm_merge.models import Merge, MergedRecord
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.schema import Schema
from crm_merge.storage import snapshots
from crm_merge.storage.chunking import chunks
from crm_merge.storage.streaming import stream

#: From living records' primary keys to what is remembered of those merged into them, by old key.
Recall: TypeAlias = Callable[[Collection[Any]], Mapping[str, Record]]


def old_ids(
    schema: Schema, user: User, *, recall: Recall | None = None, also: tuple[str, ...] = ()
) -> ExportTable:
    """Each record that was merged away, and the living record that it is part of today.

    `also` names more fields to give for both, where an external id alone is not unique.
    """
    layout, table = schema.layout(), schema.table
    standing = access.visible_merges(user).filter(content_type=schema.content_type, undone_at=None)

    def rows() -> Rows:
        merges = stream(standing.order_by("pk").prefetch_related("records"), BATCH)
        for batch in chunks(merges, BATCH):
            pks = [table.pk(merge.living_key) for merge in batch if merge.living_key]
            living, recalled = record_rows.read(layout, pks), recall(pks) if recall else {}
            for merge in batch:
                keys = table.keys(merge.losers)
                is_recalled = all(key in recalled for key in keys)
                losers = recalled if is_recalled else _losers(layout, merge)
                living_key = merge.living_key or ""  # Empty once that record has been deleted.
                new = living.get(living_key, {})
                for key in keys:
                    old = recalled.get(key) or losers.get(key, {})
                    yield [
                        *(key, living_key),
                        *(external_id(layout, old, key), external_id(layout, new, living_key)),
                        *(merge.pk, merge.run_id, merge.merged_at, merge.user_name),
                        *(record.get(name) for name in also for record in (old, new)),
                    ]

    header = [
        *("old_id", "surviving_id", "old_external_id", "surviving_external_id"),
        *("merge_id", "run_id", "merged_at", "merged_by"),
        *(f"{side}_{name}" for name in also for side in ("old", "surviving")),
    ]
    total = MergedRecord.objects.filter(merge__in=standing).count()
    return ExportTable(header=header, rows=rows(), total=total)


def _losers(layout: Layout, merge: Merge) -> dict[str, Record]:
    """The records as they were, for as long as the merge has its snapshot."""
    table = layout.table
    snapshot = snapshots.read(merge)
    rows = [dict.fromkeys(table.fields) | row for row in snapshot.losers] if snapshot else []
    return {table.key(table.pk_of(row)): layout.record(row) for row in rows}
