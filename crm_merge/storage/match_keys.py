"""The key table. It is large, so it is written as integers in bulk and read through one index."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet, TextField
from django.db.models.expressions import RawSQL
from numpy.typing import NDArray

from crm_merge.models import MatchEntry, MatchKey
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of
from crm_merge.storage import binary, reads, sql

Integers = NDArray[np.int64]

_KEYS, _ENTRIES = MatchKey._meta.db_table, MatchEntry._meta.db_table
_PAGE = 100_000
_ADD_ENTRY = f"""
    INSERT INTO {_ENTRIES} (digest, content_type_id, key, packed) VALUES (%s, %s, %s, %s)
    ON CONFLICT DO NOTHING"""
_HOLDERS = {
    "postgresql": f"""
        SELECT wanted.value, entry.key FROM unnest(%s::bigint[]) wanted (value),
        LATERAL (SELECT digest FROM {_KEYS} WHERE value = wanted.value LIMIT %s) held,
        LATERAL (SELECT key FROM {_ENTRIES}
                 WHERE digest = held.digest AND content_type_id + 0 = %s LIMIT 1) entry""",
    "sqlite": f"""
        SELECT wanted.value, entry.key FROM json_each(%s) wanted CROSS JOIN {_ENTRIES} entry
        WHERE entry.digest IN (SELECT digest FROM {_KEYS} WHERE value = wanted.value LIMIT %s)
        AND entry.content_type_id + 0 = %s""",
}


def entries(schema: Schema) -> QuerySet[MatchEntry]:
    return MatchEntry.objects.using(connection.alias).filter(content_type=schema.content_type)


def digests(schema: Schema, between: tuple[int, int] = (-(2**63), 2**63 - 1)) -> Integers:
    """Return the digests of the model's entries, in ascending order."""
    query = entries(schema).order_by("digest").values_list("digest", flat=True)
    pages = [np.fromiter(query.filter(digest__range=between)[:_PAGE], np.int64)]
    while len(pages[-1]) == _PAGE:
        rest = query.filter(digest__gt=int(pages[-1][-1]), digest__lte=between[1])
        pages.append(np.fromiter(rest[:_PAGE], np.int64))
    return np.concatenate(pages)


def digests_among(wanted: Integers) -> Integers:
    """Return those of these digests that have an entry. No two models have the same one."""
    listed = json.dumps(np.sort(wanted).tolist())
    select = f"SELECT digest FROM json_each(%s) CROSS JOIN {_ENTRIES} WHERE digest = value"
    if connection.vendor == "postgresql":
        listed = "{" + listed[1:-1] + "}"
        select = f"SELECT digest FROM {_ENTRIES} WHERE digest = ANY(%s::bigint[])"
    with connection.cursor() as cursor:
        cursor.execute(select, [listed])
        return np.array(cursor.fetchall(), np.int64).ravel()


def holders(schema: Schema, values: Collection[int], limit: int) -> list[tuple[int, str]]:
    """Return (value, record key) pairs, for at most `limit` indexed records with each value."""
    with connection.cursor() as cursor:
        vendor, wanted = cursor.db.vendor, json.dumps(list(values))
        if vendor == "postgresql":
            wanted = f"{{{wanted[1:-1]}}}"
        cursor.execute(_HOLDERS[vendor], [wanted, limit, schema.content_type.pk])
        return list(cursor.fetchall())


def add(schema: Schema, keys: Sequence[str], digests: Integers, values: Integers) -> None:
    """Index records. `values` has a row of match keys for each, with 0 in the gaps."""
    flat, sizes = values[values != 0], np.count_nonzero(values, axis=1)
    insert_entries(schema, keys, digests, sizes, flat)
    for insert in key_inserts(flat, np.repeat(digests, sizes)):
        insert()


def insert_entries(
    schema: Schema, keys: Sequence[str], digests: Integers, sizes: Integers, values: Integers
) -> None:
    """`values` has the match keys of these records end to end, and `sizes` how many each has."""
    data, ends = values.astype("<i8").tobytes(), (8 * sizes.cumsum(dtype=np.int64)).tolist()
    packed = [data[start:end] for start, end in pairwise([0, *ends])]
    type_ids = [schema.content_type.pk] * len(keys)
    rows = zip(digests.tolist(), type_ids, keys, packed, strict=True)
    binary.insert(MatchEntry, ["digest", "content_type_id", "key", "packed"], rows)


def key_inserts(values: Integers, digests: Integers) -> Iterator[Callable[[], None]]:
    """Yield functions that each store a batch of these keys, in the order of the table's index.

    What can be worked out without SQLite's write lock is done before a function is called.
    """
    pairs = np.column_stack([values, digests])[np.argsort(values)]
    for start in range(0, len(pairs), _PAGE):
        batch = pairs[start : start + _PAGE]
        if binary.can_copy():
            yield partial(_copy_keys, batch)
        else:
            yield partial(_insert_missing_keys, *_pairs_as_rows(batch))


def _copy_keys(pairs: Integers) -> None:
    try:
        with transaction.atomic():
            binary.copy_integers(MatchKey, ["value", "digest"], pairs)
    except IntegrityError:  # Some are stored already, which is rare.
        _insert_missing_keys(*_pairs_as_rows(pairs))


def _insert_missing_keys(source: str, parameters: list[str]) -> None:
    # SQLite needs the WHERE to tell this ON from that of a join.
    insert = f"INSERT INTO {_KEYS} (value, digest) {source} WHERE true ON CONFLICT DO NOTHING"
    with connection.cursor() as cursor:
        cursor.execute(insert, parameters)


def _pairs_as_rows(pairs: Integers) -> tuple[str, list[str]]:
    """A SELECT that yields the pairs. As one text, they cost Python next to nothing."""
    if connection.vendor == "postgresql":
        arrays = ["{" + json.dumps(column)[1:-1] + "}" for column in pairs.T.tolist()]
        return "SELECT * FROM unnest(%s::bigint[], %s::bigint[])", arrays
    members = ",".join(['"%d":%d'] * len(pairs)) % tuple(pairs.ravel().tolist())
    return "SELECT CAST(key AS INTEGER), value FROM json_each(%s)", ["{" + members + "}"]


def remove(schema: Schema, column: str, values: Iterable[Any]) -> list[str]:
    """Delete the entries with these values of `digest` or `key`. Returns their records' keys."""
    query = entries(schema).values_list("digest", "key", "packed")
    found = list(reads.where_in(query, column, values))
    if found:
        packed = {digest: packed for digest, _, packed in found}
        _delete(list(packed), *_keys_as_rows(packed))
    return [key for _, key, _ in found]


def remove_with_keys(digests: Integers, sizes: Integers, values: Integers) -> None:
    """Delete entries, given as for `insert_entries()`. The keys go even if their entry has gone."""
    pairs = np.column_stack([values, np.repeat(digests, sizes)])
    _delete(digests.tolist(), *_pairs_as_rows(pairs))


def _delete(digests: list[int], keys: str, parameters: list[str]) -> None:
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        # The entries first: `replace()` locks in that order too.
        sql.delete(table_of(MatchEntry), digests)
        cursor.execute(f"DELETE FROM {_KEYS} WHERE (value, digest) IN ({keys})", parameters)


def _keys_as_rows(packed: Mapping[int, bytes]) -> tuple[str, list[str]]:
    """A SELECT that yields the key table's rows for these entries, which are given by digest."""
    flat = np.frombuffer(b"".join(packed.values()), "<i8")
    owners = np.repeat(np.array(list(packed), np.int64), [len(p) // 8 for p in packed.values()])
    return _pairs_as_rows(np.column_stack([flat, owners])[np.argsort(flat)])


def entries_as_text(schema: Schema, key: str) -> RawSQL:
    """A subquery for one record's entries. `parse_entries()` reads its value."""
    joined = "group_concat(digest || ':' || hex(packed))"
    if connection.vendor == "postgresql":
        joined = "string_agg(digest || ':' || encode(packed, 'hex'), ',')"
    select = f"SELECT {joined} FROM {_ENTRIES} WHERE content_type_id = %s AND key = %s"
    return RawSQL(select, [schema.content_type.pk, key], TextField())


def parse_entries(text: str | None) -> dict[int, bytes]:
    """Return each entry's packed match keys, by its digest."""
    parts = (entry.split(":") for entry in text.split(",")) if text else ()
    return {int(digest): bytes.fromhex(packed) for digest, packed in parts}


def replace(
    schema: Schema, key: str, old: Mapping[int, bytes], digest: int, values: Integers
) -> None:
    """Index one record in place of its `old` entries, in as few statements as the database allows.

    It needs no transaction or savepoint, because no statement can break a constraint. Two calls at
    once may leave the record with two entries, until it is next saved or scanned.
    """
    packed = values[values != 0].astype("<i8").tobytes()
    entry = [digest, schema.content_type.pk, key, packed]
    write = _replace_on_postgresql if connection.vendor == "postgresql" else _replace_on_sqlite
    with connection.cursor() as cursor:
        write(cursor, old, entry, _keys_as_rows({digest: packed}))


def _replace_on_postgresql(
    cursor: Any, old: Mapping[int, bytes], entry: list[Any], new_keys: tuple[str, list[str]]
) -> None:
    """An old entry that is locked is being deleted by someone else, so this does not wait."""
    old_keys = _keys_as_rows(old)
    statement = f"""
        WITH gone AS (
            DELETE FROM {_ENTRIES} WHERE digest = ANY(ARRAY(
                SELECT digest FROM {_ENTRIES} WHERE digest = ANY(%s::bigint[])
                FOR UPDATE SKIP LOCKED
            )) RETURNING digest
        ), gone_keys AS (
            DELETE FROM {_KEYS} WHERE (value, digest) IN (
                SELECT * FROM ({old_keys[0]}) held (value, digest)
                WHERE digest IN (SELECT digest FROM gone)
            )
        ), added AS ({_ADD_ENTRY} RETURNING digest)
        INSERT INTO {_KEYS} (value, digest) {new_keys[0]}
        WHERE EXISTS (SELECT 1 FROM added) ON CONFLICT DO NOTHING"""
    cursor.execute(statement, [list(old), *old_keys[1], *entry, *new_keys[1]])


def _replace_on_sqlite(
    cursor: Any, old: Mapping[int, bytes], entry: list[Any], new_keys: tuple[str, list[str]]
) -> None:
    """After each statement, every key has its entry, through which erasure finds it."""
    digest, _type_id, _key, packed = entry
    if old:
        source, parameters = _keys_as_rows(old)
        cursor.execute(f"DELETE FROM {_KEYS} WHERE (value, digest) IN ({source})", parameters)
        cursor.execute(
            f"""UPDATE OR REPLACE {_ENTRIES} SET digest = %s, packed = %s
            WHERE digest IN (SELECT value FROM json_each(%s))
            AND NOT EXISTS (SELECT 1 FROM {_KEYS} WHERE (value, digest) IN ({source}))""",
            [digest, packed, json.dumps(list(old)), *parameters],
        )
    if not (old and cursor.rowcount):
        cursor.execute(_ADD_ENTRY, entry)
    cursor.execute(
        f"""INSERT INTO {_KEYS} (value, digest) {new_keys[0]}
        WHERE EXISTS (SELECT 1 FROM {_ENTRIES} WHERE digest = %s) ON CONFLICT DO NOTHING""",
        [*new_keys[1], digest],
    )


def record_keys(schema: Schema, digests: Iterable[int]) -> set[str]:
    return set(reads.where_in(entries(schema).values_list("key", flat=True), "digest", digests))
