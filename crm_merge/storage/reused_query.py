"""Queries whose SQL is built once. For a few rows, building it takes longer than running it."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import F, Lookup, QuerySet

from crm_merge.schema.tables import Table, stored_as, table_of
from crm_merge.storage import reads

_MOST_VALUES = 100
_OPERATORS = {"in": "IN", "gt": ">"}
#: Holds the place of the values, both in the SQL and among its parameters.
_VALUES = "/* values */"


def is_unfiltered(rows: QuerySet[Any]) -> bool:
    """Whether a manager's queryset is the plain table, and so the same in every request."""
    query = rows.query
    changed = query.where or query.annotations or query.extra or query.distinct
    return type(rows) is QuerySet and not changed


class _ComparedWithValues(Lookup):  # type: ignore[type-arg]
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, parameters = compiler.compile(self.lhs)
        return f"{column} {self.rhs} ({_VALUES})", [*parameters, _VALUES]


class ReusedQuery:
    """A `values_list()` query with a condition on one column, to keep and run with other values.

    `lookup` is "in", or "gt" for the first row that is above a value. Only the SQL is kept, never
    a result.
    """

    def __init__(self, query: QuerySet[Any, Any], column: str, lookup: str = "in") -> None:
        self._query, self._column, self._lookup = query, column, lookup
        table = table_of(query.model)
        self._field = table.pk_fields[0] if column == "pk" else table.fields[column]
        # A field of another library may have lookups of its own.
        is_standard = type(stored_as(self._field)).__module__.startswith("django.")
        self._is_reusable = is_standard and not table.composite

    def rows(self, values: Iterable[Any]) -> list[tuple[Any, ...]]:
        if not (values := list(values)):
            return []
        if self._is_reusable and len(values) <= _MOST_VALUES:
            return self._run(values)
        if self._lookup == "in":
            return list(reads.where_in(self._query, self._column, values))
        return list(self._query.filter(**{f"{self._column}__gt": values[0]})[:1])

    @cached_property
    def _compiled(self) -> tuple[str, list[Any], dict[int, Any]]:
        """The SQL, its parameters, and by position the columns whose values need converting."""
        rows = self._query.filter(_ComparedWithValues(F(self._column), _OPERATORS[self._lookup]))
        query = (rows if self._lookup == "in" else rows[:1]).query
        compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        statement, parameters = compiler.as_sql()
        converters = compiler.get_converters([column for column, *_ in compiler.select])
        return statement, list(parameters), {at: column for at, (_, column) in converters.items()}

    def _run(self, values: list[Any]) -> list[tuple[Any, ...]]:
        connection = connections[DEFAULT_DB_ALIAS]
        statement, fixed, converted = self._compiled
        at = fixed.index(_VALUES)
        given = [self._field.get_db_prep_value(value, connection) for value in values]
        with connection.cursor() as cursor:
            marks = ", ".join(["%s"] * len(given))
            cursor.execute(statement.replace(_VALUES, marks), fixed[:at] + given + fixed[at + 1 :])
            rows: list[Any] = cursor.fetchall()
        if not (converted and rows):
            return rows
        # Converters belong to a connection, and each thread has its own.
        compiler = self._query.query.get_compiler(connection=connection)
        converters = compiler.get_converters(list(converted.values()))
        by_position = dict(zip(converted, converters.values(), strict=True))
        return list(map(tuple, compiler.apply_converters(rows, by_position)))


def instances(
    table: Table, values: Iterable[Any], column: str = "pk", defer: str = ""
) -> list[Any]:
    """Return the model instances that have these values in a column."""
    names, query = _whole_rows(table, column, defer)
    return [table.model.from_db(DEFAULT_DB_ALIAS, names, row) for row in query.rows(values)]


@cache
def _whole_rows(table: Table, column: str, defer: str) -> tuple[list[str], ReusedQuery]:
    names = [name for name in table.fields if name != defer]
    return names, ReusedQuery(table.query().values_list(*names), column)
