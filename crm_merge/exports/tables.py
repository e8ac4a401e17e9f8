"""What each export holds: a header, then rows of typed values, read a batch at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from crm_merge import access
from crm_merge.access import User
from crm_merge.models import DuplicateSet, Member, Merge
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads
from crm_merge.storage.snapshots import Snapshot

BATCH = 500

#: The column by which other systems know a record, in the models that have one.
EXTERNAL_ID = "external_id"

Rows = Generator[list[Any], None, None]
T = TypeVar("T")


def records(schema: Schema, *, user: User = None) -> Rows:
    """Each record, with a column for every field and custom field."""
    access.require(user, "export")
    layout = _whole_layout(schema, user)
    names = ["id", *_stored_columns(layout)]
    yield names
    keys = access.visible_records(schema, user).order_by("pk").values_list("pk", flat=True)
    # A model that only flags its deleted rows still has the records that were merged away.
    lingering = journal.lingering(schema).values_list("key", flat=True)
    for pks in batches(keys.distinct().iterator()):
        found = _read(layout, pks)
        merged_away = set(lingering.filter(key__in=found))
        for key, record in found.items():
            if key not in merged_away:
                yield [record.get(name) for name in names]


def sets(schema: Schema, *, user: User = None) -> Rows:
    """Each member of the sets that are still to be settled."""
    access.require(user, "export")
    layout = _whole_layout(schema, user)
    own = ["set_id", EXTERNAL_ID, "score", "confidence", "set_state", "held_because", "id"]
    names = [name for name in _stored_columns(layout) if name != EXTERNAL_ID]
    yield own + [f"record_{name}" if name in own else name for name in names]

    live = access.visible_sets(user).filter(
        content_type=schema.content_type, state__in=DuplicateSet.LIVE
    )
    members = Member.objects.filter(duplicate_set__in=live).order_by("duplicate_set_id", "pk")
    about_set = (f"duplicate_set__{name}" for name in ("score", "confidence", "state", "problems"))
    for batch in batches(members.values_list("key", "duplicate_set_id", *about_set).iterator()):
        found = _read(layout, [schema.table.pk(key) for key, *_ in batch])
        for key, set_id, score, confidence, state, problems in batch:
            if record := found.get(key):
                reason = " ".join(problem["message"] for problem in problems)
                about = [set_id, _external_id(record, key), score, confidence, state, reason]
                yield [*about, record["id"], *map(record.get, names)]


def merges(schema: Schema, *, user: User = None) -> Rows:
    """Each record that was merged away, and the living record that it is part of today."""
    access.require(user, "export")
    layout = schema.layout()
    yield [
        *("old_id", "surviving_id", "old_external_id", "surviving_external_id"),
        *("merge_id", "run_id", "merged_at", "merged_by"),
    ]
    standing = access.visible_merges(user).filter(content_type=schema.content_type, undone_at=None)
    for batch in batches(standing.order_by("pk").prefetch_related("records").iterator(BATCH)):
        living = _read(layout, [schema.table.pk(m.living_key) for m in batch if m.living_key])
        for merge in batch:
            losers = _losers(layout, merge)
            living_key = merge.living_key or ""  # Empty once that record has been deleted.
            surviving_id = _external_id(living.get(living_key), living_key)
            for key in map(schema.table.key, merge.losers):
                yield [
                    *(key, living_key, _external_id(losers.get(key), key), surviving_id),
                    *(merge.pk, merge.run_id, merge.merged_at, merge.user_name),
                ]


EXPORTS: dict[str, Callable[..., Rows]] = {"contacts": records, "sets": sets, "merges": merges}


def _whole_layout(schema: Schema, user: User) -> Layout:
    """The columns, with any key of the JSON column that no custom field describes."""
    if schema.json_name is None:
        return schema.layout()
    rows = access.visible_records(schema, user).values(schema.json_name)
    return schema.layout().covering(rows.iterator(BATCH))


def _stored_columns(layout: Layout) -> list[str]:
    return [name for name, column in layout.columns.items() if column.origin in ("field", "custom")]


def _read(layout: Layout, pks: list[Any]) -> dict[str, Record]:
    rows = reads.rows_by_pk(layout.table, pks)
    return {layout.table.key(pk): layout.record(row) for pk, row in rows.items()}


def _losers(layout: Layout, merge: Merge) -> dict[str, Record]:
    """The records as they were, for as long as the merge has its snapshot."""
    table = layout.table
    rows = Snapshot.loads(table, merge.snapshot).losers if merge.snapshot else []
    return {table.key(table.pk_of(row)): layout.record(row) for row in rows}


def _external_id(record: Record | None, key: str) -> Any:
    return record and record.get(EXTERNAL_ID, key)


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch
