"""Many rows in one statement, with their values exactly as given.

`bulk_create` overwrites automatic timestamps, `bulk_update` builds a slow CASE for each column,
and both need a model instance per row.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models

from crm_merge.schema.tables import JSON_NULL, Field, Table, stored_as, table_of

T = TypeVar("T")

# Old SQLite builds take 999 parameters in a statement; PostgreSQL's protocol takes 65,535.
_KEYS_PER_QUERY = 900
_VALUES_PER_STATEMENT = 30_000

_TEXT = (models.CharField, models.TextField, models.EmailField, models.SlugField, models.URLField)
_WHOLE = (models.IntegerField, models.BigIntegerField, models.AutoField, models.BigAutoField)


def chunks(items: Sequence[T], size: int = _KEYS_PER_QUERY) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]


def insert(table: Table, fields: Sequence[Field], rows: Sequence[Sequence[Any]]) -> None:
    """Insert rows of values for `fields` into the model's own table."""
    connection = connections[DEFAULT_DB_ALIAS]
    start = f"INSERT INTO {_name(table)} ({', '.join(_columns(fields))}) VALUES "
    if connection.vendor == "postgresql":
        _run_with_values(start, "", fields, rows)
    elif rows:
        with connection.cursor() as cursor:
            cursor.executemany(start + _marks(fields), _prepared(fields, rows))


def insert_variants(
    template: models.Model, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> list[int]:
    """Insert copies of an unsaved instance, each with its own plain text and numbers in the named
    fields. Returns their automatic ids, in order."""
    table = table_of(type(template))
    fixed = [f for f in table.own_fields if not f.primary_key and f.attname not in names]
    (shared,) = _prepared(fixed, [[getattr(template, field.attname) for field in fixed]])
    fields = [*fixed, *(table.fields[name] for name in names)]
    start = f"INSERT INTO {_name(table)} ({', '.join(_columns(fields))}) VALUES "
    ids: list[int] = []
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        for chunk in chunks(rows, _VALUES_PER_STATEMENT // len(fields)):
            values = ", ".join([_marks(fields)] * len(chunk))
            sql = f"{start}{values} RETURNING {_columns(table.pk_fields)[0]}"
            cursor.execute(sql, [value for row in chunk for value in (*shared, *row)])
            ids += sorted(pk for (pk,) in cursor.fetchall())
    return ids


def update(
    table: Table, assign: Sequence[Field], match: Sequence[Field], rows: Sequence[Sequence[Any]]
) -> None:
    """Each row holds the new values for `assign`, then the present values for `match`."""
    connection = connections[DEFAULT_DB_ALIAS]
    name, fields = _name(table), [*assign, *match]
    columns, split = _columns(fields), len(assign)
    if connection.vendor == "postgresql":
        pairs = [f"{column} = given.column{at}" for at, column in enumerate(columns, 1)]
        # A first row of typed nulls, which matches nothing, gives each value its column's type.
        types = ", ".join(f"(NULL::{name}).{column}" for column in columns)
        start = f"UPDATE {name} SET {', '.join(pairs[:split])} FROM (VALUES ({types}), "
        end = ") given WHERE " + " AND ".join(f"{name}.{pair}" for pair in pairs[split:])
        _run_with_values(start, end, fields, rows)
    elif rows:
        pairs = [f"{column} = %s" for column in columns]
        sql = f"UPDATE {name} SET {', '.join(pairs[:split])} WHERE {' AND '.join(pairs[split:])}"
        with connection.cursor() as cursor:
            cursor.executemany(sql, _prepared(fields, rows))


def delete(table: Table, pks: Sequence[Any]) -> None:
    """Delete from the model's own table: no cascade and no signal."""
    fields = table.pk_fields
    rows = _prepared(fields, pks if table.composite else [(pk,) for pk in pks])
    columns, marks = ", ".join(_columns(fields)), _marks(fields) if table.composite else "%s"
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        for chunk in chunks(rows, _KEYS_PER_QUERY // len(fields)):
            keys = ", ".join([marks] * len(chunk))
            cursor.execute(
                f"DELETE FROM {_name(table)} WHERE ({columns}) IN ({keys})",
                [value for row in chunk for value in row],
            )


def _run_with_values(
    start: str, end: str, fields: Sequence[Field], rows: Sequence[Sequence[Any]]
) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        for chunk in chunks(_prepared(fields, rows), _VALUES_PER_STATEMENT // len(fields)):
            values = ", ".join([_marks(fields)] * len(chunk))
            cursor.execute(start + values + end, [value for row in chunk for value in row])


def _prepared(fields: Sequence[Field], rows: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    if not rows:
        return []
    columns = zip(fields, zip(*rows, strict=True), strict=True)
    return list(zip(*(_prepared_column(field, values) for field, values in columns), strict=True))


def _prepared_column(field: Field, values: Sequence[Any]) -> Sequence[Any]:
    kind = type(stored_as(field))
    ready = str if kind in _TEXT else int if kind in _WHOLE else None
    if set(map(type, values)) <= {ready, type(None)} and ready:
        return values
    connection = connections[DEFAULT_DB_ALIAS]
    if isinstance(field, models.JSONField):
        return [
            connection.ops.adapt_json_value(None, None)
            if value is JSON_NULL or (value is None and not field.null)
            else field.get_db_prep_save(value, connection)
            for value in values
        ]
    return [field.get_db_prep_save(value, connection) for value in values]


def _name(table: Table) -> str:
    return connections[DEFAULT_DB_ALIAS].ops.quote_name(table.concrete._meta.db_table)


def _columns(fields: Sequence[Field]) -> list[str]:
    quote = connections[DEFAULT_DB_ALIAS].ops.quote_name
    return [quote(str(field.column)) for field in fields]


def _marks(fields: Sequence[Field]) -> str:
    return f"({', '.join(['%s'] * len(fields))})"
