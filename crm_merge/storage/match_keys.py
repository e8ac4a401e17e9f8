"""The key table. It is large, so it is written as integers in bulk and read through one index."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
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
_ENTRIES_PER_STATEMENT = 25_000
_VALUES_IN_MEMORY = 2_000_000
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
    """Return the digests of the model's entries, in ascending order."""
    query = entries(schema).order_by("digest").values_list("digest", flat=True)
    pages = [np.fromiter(query[:_PAGE], np.int64)]
    while len(pages[-1]) == _PAGE:
        pages.append(np.fromiter(query.filter(digest__gt=int(pages[-1][-1]))[:_PAGE], np.int64))
    return np.concatenate(pages)


def holders(schema: Schema, values: Collection[int], limit: int) -> list[tuple[int, str]]:
    """Return (value, record key) pairs, for at most `limit` indexed records with each value."""
    wanted = list(values) if connection.vendor == "postgresql" else json.dumps(list(values))
    with connection.cursor() as cursor:
        cursor.execute(_HOLDERS[connection.vendor], [wanted, limit, schema.content_type.pk])
        return list(cursor.fetchall())


def add(
    schema: Schema,
    keys: Sequence[str],
    digests: Integers,
    values: Integers,
    progress: Callable[[float], object] = lambda share: None,
) -> None:
    """Index records. `values` has a row of match keys for each, with 0 in the gaps.

    Both tables are written in the order of their index, so that each page of it is written once.
    That takes many statements: a caller that is not in a transaction must allow for a crash.
    """
    order = np.argsort(digests)
    for start in range(0, len(order), _ENTRIES_PER_STATEMENT):
        progress(0.3 * start / len(order))
        at = order[start : start + _ENTRIES_PER_STATEMENT]
        _insert_entries(schema, [keys[i] for i in at.tolist()], digests[at], values[at])
    bits = (values.size // _VALUES_IN_MEMORY).bit_length()
    for number in range(2**bits):
        low = number * 2 ** (64 - bits) - 2**63
        wanted = (values >= low) & (values <= low + 2 ** (64 - bits) - 1) & (values != 0)
        flat = values[wanted]
        pairs = np.column_stack([flat, digests[wanted.nonzero()[0]]])[np.argsort(flat)]
        for start in range(0, len(pairs), _PAGE):
            progress(0.3 + 0.7 * (number + start / len(pairs)) / 2**bits)
            _insert_keys(pairs[start : start + _PAGE])


def _insert_entries(
    schema: Schema, keys: Sequence[str], digests: Integers, values: Integers
) -> None:
    filled = values != 0
    data, ends = values[filled].astype("<i8").tobytes(), (8 * filled.sum(axis=1).cumsum()).tolist()
    packed = [data[start:end] for start, end in pairwise([0, *ends])]
    type_ids = [schema.content_type.pk] * len(keys)
    rows = list(zip(digests.tolist(), type_ids, keys, packed, strict=True))
    table = f"{_ENTRIES} (digest, content_type_id, key, packed)"
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        if hasattr(cursor.cursor, "copy"):  # psycopg 3
            with connection.wrap_database_errors, cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            cursor.executemany(f"INSERT INTO {table} VALUES (%s, %s, %s, %s)", rows)


def _insert_keys(pairs: Integers) -> None:
    source, parameters = _pairs_as_rows(pairs)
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
