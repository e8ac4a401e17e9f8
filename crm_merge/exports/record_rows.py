"""Reading a model's records for an export, a batch at a time."""

from collections.abc import Iterable
from typing import Any

from crm_merge import access
from crm_merge.access import User
from crm_merge.exports.sheet import ExportTable, Rows
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.reads import stream

BATCH = 500

#: The column by which other systems know a record, in the models that have one.
EXTERNAL_ID = "external_id"


def records(schema: Schema, user: User) -> ExportTable:
    """Export each record, with a column for every field and custom field."""
    layout = whole_layout(schema, user)
    names = ["id", *stored_columns(layout)]
    keys = access.visible_records(schema, user).order_by("pk").values_list("pk", flat=True)

    def rows() -> Rows:
        for pks in chunks(keys.distinct(), BATCH):
            found = read(layout, pks)
            # A model with soft deletion still has the rows that were merged away.
            merged_away = journal.soft_deleted_among(schema, found)
            for key, record in found.items():
                if key not in merged_away:
                    yield [record.get(name) for name in names]

    soft_deleted = journal.soft_deleted(schema).filter(access.key_among(schema, keys, "key"))
    return ExportTable(
        header=names, rows=rows(), total=keys.distinct().count() - soft_deleted.count()
    )


def whole_layout(schema: Schema, user: User) -> Layout:
    """Return the layout, extended with any JSON key that no custom field describes."""
    if schema.json_name is None:
        return schema.layout()
    rows = access.visible_records(schema, user).values(schema.json_name)
    return schema.layout().covering(stream(rows, BATCH))


def stored_columns(layout: Layout) -> list[str]:
    return [name for name, column in layout.columns.items() if column.is_stored]


def read(layout: Layout, pks: Iterable[Any]) -> dict[str, Record]:
    """Return the records that still exist, by text key."""
    rows = reads.rows_by_pk(layout.table, pks)
    return {layout.table.key(pk): layout.record(row) for pk, row in rows.items()}


def external_id(layout: Layout, record: Record, key: str) -> Any:
    return record.get(EXTERNAL_ID) if EXTERNAL_ID in layout.columns else key
