"""The columns that a match rule may name: a model's own, and those of the records it links to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, router

from crm_merge.registry import registrations_of
from crm_merge.schema.columns import Column, field_column
from crm_merge.schema.roles import field_roles
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of

_UNMATCHABLE = ("list", "any")


@dataclass(frozen=True, slots=True, kw_only=True)
class LinkedColumn(Column):
    """A field of a linked record, such as `account.name`. Its source is the ORM's path to it."""

    #: The foreign key or one-to-one field that leads to the linked record.
    link: Any


def matchable_columns(schema: Schema) -> dict[str, Column]:
    """Return the fields, custom fields and linked fields that a match rule may name."""
    columns = {
        name: column
        for name, column in schema.layout().columns.items()
        if column.origin in ("field", "custom") and column.kind not in _UNMATCHABLE
    }
    return columns | {c.name: c for c in _linked_columns(schema) if c.name not in columns}


@cache
def _linked_columns(schema: Schema) -> list[LinkedColumn]:
    return [
        LinkedColumn(
            name=f"{link.name}.{column.name}",
            label=f"{link.label} → {column.label}",
            kind=column.kind,
            origin="field",
            source=f"{link.name}__{column.source}",
            field=column.field,
            read_only=True,
            role=column.role,
            link=link.field,
        )
        for link in schema.fixed_layout.columns.values()
        if link.kind == "link" and link.field is not None
        for column in _columns_of(link.field.related_model)
    ]


def _columns_of(model: Any) -> Iterator[Column]:
    """Yield the columns of a linked model, without those that it keeps secret or excludes."""
    if router.db_for_write(model) != DEFAULT_DB_ALIAS:
        return  # No query can join it.
    hidden = {name for schema in registrations_of(model) for name in schema.exclude}
    table = table_of(model)
    for field in table.fields.values():
        column = field_column(field, field_roles(table)[field.attname], read_only=True)
        if (
            hidden.isdisjoint((field.name, field.attname))
            and not (field.auto_created or column.automatic or column.role.is_withheld)
            and column.kind not in _UNMATCHABLE
        ):
            yield column
