"""Sending megabytes of bytes and numbers to and from PostgreSQL as they are.

Django writes every value into its statement as text, which the server then takes long to parse.
Only psycopg 3 can do better. With any other driver, these functions are ordinary queries.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from django.db import connection, models, transaction
from numpy.typing import NDArray

from crm_merge.schema.tables import table_of

_HEADER, _END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def can_copy() -> bool:
    connection.ensure_connection()
    return hasattr(connection.connection, "adapters")


def insert(model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert rows of integers, text and bytes into the named columns of one of our tables."""
    target = f"{model._meta.db_table} ({', '.join(names)})"
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        if not can_copy():
            cursor.executemany(
                f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(names))})", list(rows)
            )
            return
        types = [str(table_of(model).fields[name].db_type(connection)) for name in names]
        with connection.wrap_database_errors, cursor.copy(_copy_into(target)) as copy:
            copy.set_types([name.partition("(")[0] for name in types])
            for row in rows:
                copy.write_row(row)


def copy_integers(model: type[models.Model], names: Sequence[str], rows: NDArray[np.int64]) -> None:
    """Insert an array's rows into bigint columns, without a loop. Ask `can_copy()` first."""
    cell = np.dtype([("length", ">i4"), ("value", ">i8")])
    data = np.empty(len(rows), [("count", ">i2"), ("cells", cell, len(names))])
    data["count"], data["cells"]["length"], data["cells"]["value"] = len(names), 8, rows
    statement = _copy_into(f"{model._meta.db_table} ({', '.join(names)})")
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(statement) as copy,
    ):
        copy.write(_HEADER + data.tobytes() + _END)


def _copy_into(target: str) -> str:
    return f"COPY {target} FROM STDIN (FORMAT BINARY)"


def select(query: models.QuerySet[Any, Any]) -> list[Any]:
    """Return the rows of a `values_list()` of integers, text and bytes."""
    if not can_copy():
        return list(query)
    import psycopg  # It is optional.

    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(*query.query.sql_with_params(), binary=True).fetchall()
