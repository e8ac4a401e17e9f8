"""A model's unique and check constraints in one form, however they were declared."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from django.db.models import CheckConstraint, F, Q, UniqueConstraint

from crm_merge.schema.tables import Table, is_generated


@cache
def unique_constraints(table: Table) -> list[UniqueConstraint]:
    """Return the unique constraints of the model's own table, however they were declared."""
    meta = table.concrete._meta
    groups = [[field.name] for field in meta.local_concrete_fields if field.unique]
    groups += [list(names) for names in meta.unique_together]
    if table.composite:
        groups.append([field.name for field in table.pk_fields])
    declared = [c for c in meta.constraints if isinstance(c, UniqueConstraint)]
    return [UniqueConstraint(fields=names, name="_".join(names)) for names in groups] + declared


def check_constraints(table: Table) -> list[CheckConstraint]:
    return [c for c in table.concrete._meta.constraints if isinstance(c, CheckConstraint)]


def columns_of(table: Table, constraint: Any) -> set[str]:
    """Every column that decides whether a row satisfies the constraint."""
    condition = [constraint.condition] if constraint.condition else []
    return compared_columns(table, constraint) | columns_in(table, condition)


def compared_columns(table: Table, constraint: Any) -> set[str]:
    """The columns in which a unique constraint compares two rows."""
    parts = [F(name) for name in getattr(constraint, "fields", ())]
    return columns_in(table, [*parts, *getattr(constraint, "expressions", ())])


def columns_in(table: Table, expressions: Iterable[Any]) -> set[str]:
    """The columns that the expressions read, and those behind any generated one."""
    columns: set[str] = set()
    for name in Q(*expressions).referenced_base_fields:
        field: Any = table.pk_fields[0] if name == "pk" else table.concrete._meta.get_field(name)
        columns.add(field.attname)
        if is_generated(field):
            columns |= columns_in(table, [field.expression])
    return columns
