"""Finding the rows that an id belongs to, and following rows to their records through merges."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from django.db.models import QuerySet

from crm_merge import access
from crm_merge.imports.source_ids import canonical, erased_key
from crm_merge.models import ImportedRow, MergedRecord
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads
from crm_merge.storage.journal import CurrentRecord

K = TypeVar("K")


class Identity(NamedTuple):
    """What a row is known by."""

    source_id: int
    key: str
    scope: str = ""


class KnownRow(NamedTuple):
    """The small columns of an `ImportedRow`."""

    pk: int
    source_id: int
    key: str
    canonical_key: str
    scope: str
    record_key: str
    after_merge: int
    fingerprint: int | None
    status: str
    record_type: str
    file_id: int


class _Row(Protocol):
    @property
    def pk(self) -> Any: ...
    @property
    def record_key(self) -> str: ...
    @property
    def after_merge(self) -> int: ...


def rows(schema: Schema) -> QuerySet[ImportedRow]:
    return ImportedRow.objects.filter(content_type=schema.content_type)


def with_keys(schema: Schema, keys: Iterable[str]) -> dict[str, list[KnownRow]]:
    """The rows of any source that have these ids in any spelling, oldest first, by the given id."""
    wanted = {key: canonical(key) for key in keys}
    query, stored = rows(schema).values_list(*KnownRow._fields), defaultdict(list)
    erased = {}
    if rows(schema).filter(key_erased=True).exists():
        erased = {key: erased_key(key) for key in wanted}
    for values in sorted(
        reads.where_in(query, "canonical_key", {*wanted.values(), *erased.values()})
    ):
        stored[values[3]].append(KnownRow(*values))
    return {
        key: found
        for key, same in wanted.items()
        if (found := stored.get(same) or stored.get(erased.get(key, "")))
    }


def find(
    schema: Schema, identities: Collection[Identity], *, exact: bool = False
) -> dict[Identity, list[KnownRow]]:
    """The rows of each identity that has any. One with the very same spelling comes first."""
    by_key, found = with_keys(schema, [one.key for one in identities]), {}
    for one in identities:
        same = [
            row
            for row in by_key.get(one.key, ())
            if row.source_id == one.source_id and in_scope(row, one.scope)
            if not exact or row.key == one.key or row.key.startswith("#")
        ]
        if len(same) > 1:
            same.sort(key=lambda row: row.key != one.key)
        if same:
            found[one] = same
    return found


def in_scope(row: KnownRow, scope: str) -> bool:
    return not (scope and row.scope) or scope == row.scope


def current_records(schema: Schema, found: Collection[_Row]) -> dict[int, CurrentRecord]:
    """The record that each row belongs to today, by the row's id, unless it has been deleted."""
    columns = ("key", "merge_id", *(f"merge__{name}" for name in journal.DESTINATION))
    query = journal.merged_or_converted(schema).order_by("merge_id").values_list(*columns)
    merges = defaultdict(list)
    for key, merge_id, *to in reads.where_in(query, "key", {row.record_key for row in found}):
        merges[key].append((merge_id, to))
    records, moved, to_pk = {}, {}, schema.table.pk
    for row in found:
        if later := [to for pk, to in merges.get(row.record_key, ()) if pk > row.after_merge]:
            moved[row.pk] = later[0]
        else:
            records[row.pk] = CurrentRecord(schema, to_pk(row.record_key))
    records |= journal.follow_conversions(moved)
    present = {
        model: reads.present(model.table.query(), pks)
        for model, pks in by_model(records.values()).items()
    }
    return {pk: to for pk, to in records.items() if to.pk in present[to.schema]}


def hidden_among(user: access.User, records: Mapping[int, CurrentRecord]) -> set[int]:
    """Return the keys of those records that the user may not see."""
    unseen = access.unseen_records(user, records.values()) if user else ()
    return {at for at, record in records.items() if record in unseen} if unseen else set()


def not_imported(schema: Schema, pks: Mapping[K, Any]) -> dict[K, Any]:
    """Leave out the records that have a row of their own."""
    keys = rows(schema).values_list("record_key", flat=True)
    imported = set(reads.where_in(keys, "record_key", schema.table.keys(pks.values())))
    return {one: pk for one, pk in pks.items() if schema.table.key(pk) not in imported}


def by_model(records: Iterable[CurrentRecord]) -> dict[Schema, set[Any]]:
    found = defaultdict(set)
    for record in records:
        found[record.schema].add(record.pk)
    return found


def rows_of(
    schema: Schema, pks: Iterable[Any], among: QuerySet[ImportedRow, Any] | None = None
) -> dict[Any, list[Any]]:
    """The rows of each record and of the records that were merged into it, oldest first.

    They are instances of `ImportedRow`, or whatever `among` gives.
    """
    keys = schema.table.keys(wanted := set(pks))
    former = journal.merged_away(schema).values_list("key", flat=True)
    keys += reads.where_in(former, "merge__living_key", keys)
    query = rows(schema) if among is None else among
    found = sorted(reads.where_in(query, "record_key", set(keys)), key=lambda row: row.pk)
    current, by_record = current_records(schema, found), defaultdict(list)
    for row in found:
        if (to := current.get(row.pk)) and to.schema is schema and to.pk in wanted:
            by_record[to.pk].append(row)
    return dict(by_record)


def earlier_merges(schema: Schema, keys: Sequence[str]) -> dict[str, int]:
    """For each key that an earlier record had, the id of the last merge that took that record."""
    query = MergedRecord.objects.filter(content_type=schema.content_type, merge__undone_at=None)
    return dict(sorted(reads.where_in(query.values_list("key", "merge_id"), "key", keys)))
