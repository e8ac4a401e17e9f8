"""The key table. It is large, so it is written as integers in bulk and read through one index."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from django.db import connection, transaction
from django.db.models import QuerySet
from numpy.typing import NDArray

from crm_merge.models import MatchEntry, MatchKey
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of
from crm_merge.storage import reads, sql

Integers = NDArray[np.int64]

_KEYS, _ENTRIES = MatchKey._meta.db_table, MatchEntry._meta.db_table
_PAGE = 100_000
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


def digests(schema: Schema) -> Integers:
    found = entries(schema).values_list("digest", flat=True).iterator(_PAGE)
    return np.fromiter(found, np.int64)


def holders(schema: Schema, values: Collection[int], limit: int) -> list[tuple[int, str]]:
    """Each value with the key of a record filed under it, for at most `limit` records a value."""
    wanted = list(values) if connection.vendor == "postgresql" else json.dumps(list(values))
    with connection.cursor() as cursor:
        cursor.execute(_HOLDERS[connection.vendor], [wanted, limit, schema.content_type.pk])
        return list(cursor.fetchall())


def add(schema: Schema, keys: Sequence[str], digests: Integers, values: Integers) -> None:
    """File records. `values` has a row of match keys for each, with 0 in the gaps."""
    filled = values != 0
    flat, counts = values[filled], filled.sum(axis=1)
    data, ends = flat.astype("<i8").tobytes(), (8 * counts.cumsum()).tolist()
    packed = (data[start:end] for start, end in zip([0, *ends], ends, strict=False))
    type_id = schema.content_type.pk
    rows = sorted(zip(digests.tolist(), [type_id] * len(keys), keys, packed, strict=True))
    pairs = np.column_stack([flat, digests.repeat(counts)])[np.argsort(flat)]
    with transaction.atomic(savepoint=False):
        _insert(_ENTRIES, "digest, content_type_id, key, packed", rows)
        _insert_keys(pairs)


def _insert(table: str, columns: str, rows: Sequence[Sequence[Any]]) -> None:
    with connection.cursor() as cursor:
        if _can_copy(cursor):
            with (
                connection.wrap_database_errors,
                cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy,
            ):
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join(["%s"] * len(columns.split(",")))
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)


def _can_copy(cursor: Any) -> bool:
    return hasattr(cursor.cursor, "copy")  # psycopg 3


def _insert_keys(pairs: Integers) -> None:
    """Pairs come sorted, so the index is passed through once."""
    with connection.cursor() as cursor:
        for start in range(0, len(pairs), _PAGE):
            page = pairs[start : start + _PAGE]
            source, parameters = _pairs_as_rows(page)
            cursor.execute(f"INSERT INTO {_KEYS} (value, digest) {source}", parameters)


def _pairs_as_rows(pairs: Integers) -> tuple[str, list[str]]:
    """A SELECT that yields the pairs. As one text, they cost Python next to nothing."""
    if connection.vendor == "postgresql":
        arrays = ["{" + json.dumps(column)[1:-1] + "}" for column in pairs.T.tolist()]
        return "SELECT * FROM unnest(%s::bigint[], %s::bigint[])", arrays
    members = ",".join(['"%d":%d'] * len(pairs)) % tuple(pairs.ravel().tolist())
    return "SELECT CAST(key AS INTEGER), value FROM json_each(%s)", ["{" + members + "}"]


def remove(schema: Schema, column: str, values: Iterable[Any]) -> list[str]:
    """Unfile the entries with these values of `digest` or `key`. Returns their records' keys."""
    query = entries(schema).values_list("digest", "key", "packed")
    found = list(reads.where_in(query, column, values))
    if found:
        held = [np.frombuffer(packed, "<i8") for _, _, packed in found]
        owners = np.repeat([digest for digest, _, _ in found], [len(keys) for keys in held])
        flat = np.concatenate(held)
        source, parameters = _pairs_as_rows(np.column_stack([flat, owners])[np.argsort(flat)])
        with transaction.atomic(savepoint=False), connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {_KEYS} WHERE (value, digest) IN ({source})", parameters)
            sql.delete(table_of(MatchEntry), [digest for digest, _, _ in found])
    return [key for _, key, _ in found]


def record_keys(schema: Schema, digests: Iterable[int]) -> set[str]:
    return set(reads.where_in(entries(schema).values_list("key", flat=True), "digest", digests))
