"""Reading and writing one row at a time, while the host's code runs between the statements.

The ORM takes several times longer to build such a statement than the database takes to run it, so
each is built once for all the rows of a batch.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import BooleanField, ExpressionWrapper, Model, Q

from crm_merge.schema.tables import JSON_NULL, Field, Row, Table
from crm_merge.storage import catalog, sql


@contextmanager
def of(table: Table) -> Iterator["SingleRows"]:
    """Work through rows of this table, which are locked and have just been read."""
    connection = connections[DEFAULT_DB_ALIAS]
    with connection.cursor() as cursor:
        rows = SingleRows(table, cursor)
        with connection.execute_wrapper(rows.watch):
            yield rows


class SingleRows:
    def __init__(self, table: Table, cursor: Any) -> None:
        self.table, self._cursor, self._connection = table, cursor, cursor.db
        #: Whether anything may have changed the rows that have yet to take their turn.
        self.are_stale = bool(table.tree) or catalog.current().has_triggers([table])
        self._turn: Row | None = None
        self._updates: dict[tuple[Field, ...], tuple[str, list[type | None]]] = {}
        self._name, self._where = self._name_and_where(table)

    def watch(self, execute: Callable[..., Any], statement: Any, values: Any, *more: Any) -> Any:
        """Note any statement of the host's, other than the UPDATE by which it saves its row."""
        if not self.are_stale and more[-1]["cursor"] is not self._cursor:
            self.are_stale = not (
                self._turn
                and isinstance(statement, str)
                and statement.startswith(f"UPDATE {self._name} SET ")
                and statement.endswith(self._where)
                and isinstance(values, tuple)
                and list(values[-1:]) == self._key(self.table, self._turn)
            )
        return execute(statement, values, *more)

    def current(self, row: Row, *, always_read: bool = False) -> Row | None:
        """Start a row's turn. Returns the row as it is stored, or None if it has been deleted."""
        is_first, self._turn = self._turn is None, row
        if is_first or not (self.are_stale or always_read):
            return row
        return self._read(row)

    def update(self, instance: Any, fields: tuple[Field, ...]) -> bool:
        """Write these fields as `save()` does. Returns False if that is left for Django to do."""
        own = vars(instance)
        if not fields or any(_is_sql(own.get(field.attname)) for field in fields):
            return False
        values = [field.pre_save(instance, False) for field in fields]
        statement, plain_types = self._update_of(fields)
        prepared = [
            v if type(v) is plain or _is_sql(v) else field.get_db_prep_save(v, self._connection)
            for field, plain, v in zip(fields, plain_types, values, strict=True)
        ]
        if any(map(_is_sql, prepared)):
            named = {field.attname: value for field, value in zip(fields, values, strict=True)}
            return self.table.query().filter(pk=instance.pk).update(**named) > 0
        self._cursor.execute(statement, prepared + self._key(self.table, own))
        return bool(self._cursor.cursor.rowcount > 0)

    def delete(self, row: Row) -> None:
        """Delete the row, without a cascade or a signal."""
        for part in reversed(self.table.lineage):
            name, where = self._name_and_where(part)
            self._cursor.execute(f"DELETE FROM {name}{where}", self._key(part, row))

    def _update_of(self, fields: tuple[Field, ...]) -> tuple[str, list[type | None]]:
        """Return the statement, and for each field the type of value that needs no conversion."""
        if not (found := self._updates.get(fields)):
            columns = ", ".join(f"{self._quote(field.column)} = %s" for field in fields)
            statement = f"UPDATE {self._name} SET {columns}{self._where}"
            found = self._updates[fields] = statement, list(map(sql.plain_type, fields))
        return found

    def _read(self, row: Row) -> Row | None:
        statement, given, convert = self._select
        self._cursor.execute(statement, [*given, *self._key(self.table, row)])
        for values in convert(self._cursor.fetchall()):
            stored = dict(zip(self.table.fields, values, strict=False))
            for name, is_set in zip(self._nullable_json, values[len(stored) :], strict=True):
                if is_set and stored[name] is None:
                    stored[name] = JSON_NULL
            return stored
        return None

    @cached_property
    def _nullable_json(self) -> list[str]:
        return [name for name in self.table.json_names if self.table.fields[name].null]

    @cached_property
    def _select(self) -> tuple[str, Sequence[Any], Callable[[Any], Any]]:
        """The statement, its parameters before the key, and what converts its results."""
        are_set = (Q(**{f"{name}__isnull": False}) for name in self._nullable_json)
        flags = [ExpressionWrapper(is_set, BooleanField()) for is_set in are_set]
        query = self.table.query().values_list(*self.table.fields, *flags).query
        compiler: Any = query.get_compiler(DEFAULT_DB_ALIAS)
        statement, given = compiler.as_sql()
        converters = compiler.get_converters([column for column, _sql, _alias in compiler.select])
        return (
            statement + self._where,
            given,
            lambda found: compiler.apply_converters(found, converters),
        )

    def _key(self, table: Table, row: Row) -> list[Any]:
        return [f.get_db_prep_value(row[f.attname], self._connection) for f in table.pk_fields]

    def _name_and_where(self, table: Table) -> tuple[str, str]:
        name = self._quote(table.concrete._meta.db_table)
        tests = (f"{name}.{self._quote(field.column)} = %s" for field in table.pk_fields)
        return name, f" WHERE {' AND '.join(tests)}"

    def _quote(self, name: Any) -> str:
        return str(self._connection.ops.quote_name(name))


def _is_sql(value: Any) -> bool:
    """Whether it is an expression, or an instance, which only the ORM can write."""
    return isinstance(value, Model) or hasattr(value, "resolve_expression")
