"""Many rows in one statement, with their values exactly as given.

`bulk_create` overwrites automatic timestamps, `bulk_update` builds a slow CASE for each column,
and both need a model instance per row.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from operator import is_, itemgetter
from types import NoneType
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models import Lookup

from crm_merge.schema.tables import JSON_NULL, Field, Table, stored_as, table_of
from crm_merge.storage import catalog
from crm_merge.storage.chunking import chunks

_ROWS_PER_STATEMENT = 10_000
#: The code of a control character that hardly any text holds.
_SEPARATOR = 31
#: SQLite reads a longer list more quickly from JSON than from a parameter for each value.
_FEW_VALUES = 50

_TEXT = (models.CharField, models.TextField, models.EmailField, models.SlugField, models.URLField)
_WHOLE = (models.IntegerField, models.BigIntegerField, models.AutoField, models.BigAutoField)
_FLAG = (models.BooleanField,)


def insert(table: Table, fields: Sequence[Field], rows: Sequence[Sequence[Any]]) -> None:
    """Insert rows of values for `fields` into the model's own table."""
    _insert(table, fields, rows, "")


def insert_rows(model: type[models.Model], names: Sequence[str], rows: Sequence[Any]) -> None:
    """Insert rows of values for the named columns."""
    table = table_of(model)
    insert(table, [table.fields[name] for name in names], rows)


def insert_numbered(
    table: Table, fields: Sequence[Field], rows: Sequence[Sequence[Any]]
) -> list[int]:
    """Insert into one of our tables, inside a transaction. Returns the new ids, in order."""
    connection = connections[DEFAULT_DB_ALIAS]
    ids = _insert(table, fields, rows, f"RETURNING {_columns(table.pk_fields)[0]}")
    if connection.vendor == "postgresql":
        return sorted(pk for (pk,) in ids)
    # SQLite has one writer at a time, so the ids are consecutive.
    with connection.cursor() as cursor:
        (last,) = cursor.execute("SELECT last_insert_rowid()").fetchone()
    return list(range(last - len(rows) + 1, last + 1))


def insert_variants(
    template: models.Model, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> list[int]:
    """`insert_numbered` for copies of an unsaved instance that differ in the named fields."""
    return insert_numbered(*_variants(template, names, rows))


def insert_missing_variants(
    template: models.Model, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    """Like `insert_variants`, but skip each row that a unique constraint would refuse."""
    _insert(*_variants(template, names, rows), "", " ON CONFLICT DO NOTHING")


def _variants(
    template: models.Model, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> tuple[Table, list[Field], list[Sequence[Any]]]:
    table = table_of(type(template))
    fixed = [f for f in table.own_fields if not f.primary_key and f.attname not in names]
    # A column that is left out is null too, and costs the driver nothing.
    fixed = [f for f in fixed if getattr(template, f.attname) is not None]
    shared = [getattr(template, field.attname) for field in fixed]
    fields = [*fixed, *(table.fields[name] for name in names)]
    return table, fields, [(*shared, *row) for row in rows]


def _insert(
    table: Table,
    fields: Sequence[Field],
    rows: Sequence[Sequence[Any]],
    returning: str,
    on_conflict: str = "",
) -> list[Any]:
    start = f"INSERT INTO {_name(table)} ({', '.join(_columns(fields))})"
    if any(catalog.place_of(field) in catalog.current().fixed for field in fields):
        start += " OVERRIDING SYSTEM VALUE"
    one_row = f"{start} VALUES ({', '.join(['%s'] * len(fields))}){on_conflict}"
    end = f"{on_conflict} {returning}"
    return _run(one_row, lambda given: f"{start} SELECT * FROM {given}{end}", fields, rows)


def update(
    table: Table, assign: Sequence[Field], match: Sequence[Field], rows: Sequence[Sequence[Any]]
) -> None:
    """Each row holds the new values for `assign`, then the present values for `match`."""
    name, fields = _name(table), [*assign, *match]

    def statement(values: Sequence[str], source: str) -> str:
        pairs = [f"{c} = {value}" for c, value in zip(_columns(fields), values, strict=True)]
        where = " AND ".join(f"{name}.{pair}" for pair in pairs[len(assign) :])
        return f"UPDATE {name} SET {', '.join(pairs[: len(assign)])} {source} WHERE {where}"

    columns = [f"given.c{at}" for at in range(len(fields))]
    one_row = statement(["%s"] * len(fields), "")
    _run(one_row, lambda given: statement(columns, f"FROM {given}"), fields, rows)


def update_rows(model: type[models.Model], names: Sequence[str], rows: Sequence[Any]) -> None:
    """Each row holds the new values for the named columns, then its primary key."""
    table = table_of(model)
    update(table, [table.fields[name] for name in names], table.pk_fields, rows)


def delete(table: Table, pks: Sequence[Any]) -> None:
    """Delete from the model's own table: no cascade and no signal."""
    fields = table.pk_fields
    start = f"DELETE FROM {_name(table)} WHERE ({', '.join(_columns(fields))})"
    one_row = f"{start} = ({', '.join(['%s'] * len(fields))})"
    rows = pks if table.composite else [(pk,) for pk in pks]
    _run(one_row, lambda given: f"{start} IN (SELECT * FROM {given})", fields, rows)


def pointed_at(table: str, column: str, target: Field, values: Sequence[Any]) -> Iterator[int]:
    """The index of each value of `target` that a column of a table without a model holds."""
    connection = connections[DEFAULT_DB_ALIAS]
    exists = f"EXISTS (SELECT 1 FROM {table} WHERE {connection.ops.quote_name(column)} = %s)"
    for chunk in chunks(enumerate(_prepared_column(target, values)), 500):
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {', '.join([exists] * len(chunk))}", [v for _at, v in chunk])
            yield from (
                at for (at, _v), found in zip(chunk, cursor.fetchone(), strict=True) if found
            )


def _run(
    one_row: str,
    all_rows: Callable[[str], str],
    fields: Sequence[Field],
    rows: Sequence[Sequence[Any]],
) -> list[Any]:
    """Run a statement for many rows, and return whatever it returns.

    PostgreSQL gets an array for each column, which saves a statement for each row and a placeholder
    for each value. SQLite runs in the process, so it is just as quick row by row.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    returned: list[Any] = []
    for chunk in chunks(rows, _ROWS_PER_STATEMENT):
        given = [list(map(itemgetter(at), chunk)) for at in range(len(fields))]
        columns = list(map(_prepared_column, fields, given))
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql" and all(types := list(map(_array_type, fields))):
                sources, arrays = zip(*map(_as_array, types, columns), strict=True)
                names = ", ".join(f"c{at}" for at in range(len(fields)))
                cursor.execute(all_rows(f"ROWS FROM ({', '.join(sources)}) given({names})"), arrays)
                returned += cursor.fetchall() if cursor.description else ()
            else:
                unchanged = all(map(is_, columns, given))
                cursor.executemany(one_row, chunk if unchanged else [*zip(*columns, strict=True)])
    return returned


def _as_array(kind: str | None, values: Sequence[Any]) -> tuple[str, Any]:
    """Return the SQL for a column's values, and its parameter.

    psycopg writes an array item by item in Python, so the usual types are written here in one call.
    """
    types = set(map(type, values))
    if kind in ("text[]", "varchar[]") and types <= {str, NoneType}:
        joined = "" if NoneType in types else chr(_SEPARATOR).join(values)
        if joined and joined.count(chr(_SEPARATOR)) == len(values) - 1:
            return f"unnest(string_to_array(%s, chr({_SEPARATOR})))", joined
        return "json_array_elements_text(%s::json)", json.dumps(values, ensure_ascii=False)
    if kind in ("date[]", "timestamp with time zone[]") and types <= {date, datetime, NoneType}:
        texts = [value.isoformat() if value else "NULL" for value in values]
        return f"unnest(%s::{kind})", f"{{{','.join(texts)}}}"
    return f"unnest(%s::{kind})", _array(values)


def _array(values: Sequence[Any]) -> Any:
    """Whole numbers and most texts are written in an array just as they are in JSON."""
    types = set(map(type, values))
    if types <= {int, bool, NoneType} or types == {str}:
        text = json.dumps(values, ensure_ascii=False)
        if "\\" not in text:
            return f"{{{text[1:-1]}}}"
    return list(values)


def _array_type(field: Field) -> str | None:
    """None for a column that an array cannot carry, such as one that is an array itself."""
    stored: Any = stored_as(field)
    connection = connections[DEFAULT_DB_ALIAS]
    standard = stored.get_internal_type() in connection.data_types
    if not standard or type(stored).db_type is not models.Field.db_type:
        return None
    if hasattr(field, "model") and catalog.place_of(field) in catalog.current().own_type:
        return None
    # Without its length, because a cast would cut what the column itself refuses.
    return f"{stored.rel_db_type(connection).partition('(')[0]}[]"


def plain_type(field: Field) -> type | None:
    """The Python type, if any, whose values go into this column without conversion."""
    kind = type(stored_as(field))
    return str if kind in _TEXT else int if kind in _WHOLE else bool if kind in _FLAG else None


class InList(Lookup):  # type: ignore[type-arg]
    """`__in` for values of the column's `plain_type`, which takes a tenth of the time to build."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, parameters = compiler.compile(self.lhs)
        if connection.vendor != "postgresql":
            source, values = _sqlite_list(self.rhs)
            # Unless told that few rows match, SQLite scans a table whose column is mostly NULL.
            return f"likelihood({column} IN ({source}), 0.0001)", [*parameters, *values]
        kind = _array_type(self.lhs.output_field)
        if kind is None or isinstance(self.rhs[0], str):
            # Without a cast, the texts take the column's own type, which may be an enum.
            return f"{column} = ANY(%s)", [*parameters, _array(self.rhs) if kind else self.rhs]
        if kind == "integer[]" and max(map(abs, self.rhs)) >= 2**31:
            kind = "bigint[]"  # So that a number too large for the column just matches nothing.
        return f"{column} = ANY(%s::{kind})", [*parameters, _array(self.rhs)]


def _sqlite_list(values: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if len(values) > _FEW_VALUES:
        text = json.dumps(values, ensure_ascii=False)
        if "\\u0000" not in text:  # SQLite would end the value there.
            # With the plus, a value is converted to the column's type as a parameter would be.
            return "SELECT +value FROM json_each(%s)", [text]
    return ", ".join(["%s"] * len(values)), values


def _prepared_column(field: Field, values: Sequence[Any]) -> Sequence[Any]:
    plain = plain_type(field)
    if plain and set(map(type, values)) <= {plain, NoneType}:
        return values
    connection = connections[DEFAULT_DB_ALIAS]
    if type(field) is models.DateField and set(map(type, values)) <= {date, NoneType}:
        return list(map(connection.ops.adapt_datefield_value, values))

    def prepared(value: Any) -> Any:
        if value is JSON_NULL or (value is None and is_json and not field.null):
            return connection.ops.adapt_json_value(None, None)
        return field.get_db_prep_save(value, connection)

    # A batch often gives all its rows one object, such as the time.
    is_json, distinct = isinstance(field, models.JSONField), {id(value): value for value in values}
    ready = {key: prepared(value) for key, value in distinct.items()}
    return [ready[id(value)] for value in values]


def _name(table: Table) -> str:
    return connections[DEFAULT_DB_ALIAS].ops.quote_name(table.concrete._meta.db_table)


def _columns(fields: Sequence[Field]) -> list[str]:
    quote = connections[DEFAULT_DB_ALIAS].ops.quote_name
    return [quote(str(field.column)) for field in fields]
