"""Turning stored rows into the records that rules read, and merged values back into rows."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

from django.db import models

from crm_merge.schema.columns import Column, CustomField, label_for, to_json
from crm_merge.schema.companions import Companion, find_companions
from crm_merge.schema.roles.fields import custom_field_roles, given_roles
from crm_merge.schema.roles.groups import GroupPart
from crm_merge.schema.tables import JSON_NULL, Row, Table
from merge_rules import is_empty

#: Values by column name, with the primary key under "id".
Record: TypeAlias = dict[str, Any]


class Layout:
    """A model's columns at one moment. Custom fields change, so make one for each piece of work."""

    def __init__(
        self,
        table: Table,
        columns: Iterable[Column],
        json_name: str | None,
        hidden: frozenset[str],
        withheld: Mapping[str, Column],
    ) -> None:
        self.table = table
        self.columns = {column.name: column for column in columns}
        self.json_name = json_name
        #: The secret and bookkeeping fields, which are not among the columns.
        self.withheld = withheld
        self._hidden = hidden | {c.source for c in withheld.values() if c.origin == "custom"}
        fields = [column for column in self.columns.values() if column.origin == "field"]
        self._fields = [(column.name, column.source) for column in fields]
        self._odd_blanks = [
            column.name
            for column in fields
            if isinstance(column.field, models.BinaryField)
            or hasattr(column.field, "from_db_value")
        ]
        self._custom = {c.source: c for c in self.columns.values() if c.origin == "custom"}

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {name: column.kind for name, column in self.columns.items()}

    @cached_property
    def labels(self) -> dict[str, str]:
        return {name: column.label for name, column in self.columns.items()}

    @cached_property
    def read_only(self) -> frozenset[str]:
        return frozenset(name for name, column in self.columns.items() if column.read_only)

    @cached_property
    def automatic(self) -> frozenset[str]:
        return frozenset(name for name, column in self.columns.items() if column.automatic)

    @cached_property
    def privileges(self) -> list[Column]:
        return [column for column in self.columns.values() if column.role.privilege]

    @cached_property
    def currencies(self) -> list[Column]:
        return [c for c in self.columns.values() if c.role.part and c.role.part.part == "currency"]

    @cached_property
    def companions(self) -> dict[str, Companion]:
        return find_companions(self.columns)

    def amounts_in(self, currency: Column) -> list[Column]:
        """The sums of money that are in this column's currency."""
        wanted = GroupPart(currency.role.group, "amount")
        same_origin = (c for c in self.columns.values() if c.origin == currency.origin)
        return [column for column in same_origin if column.role.part == wanted]

    def with_custom(self, described: Iterable[CustomField]) -> "Layout":
        """Return a layout with these custom fields added.

        A custom field that has the same name as a model field is called `json_column.name`,
        unless it `keeps_name`.
        """
        columns, withheld, described = dict(self.columns), dict(self.withheld), list(described)
        roles = custom_field_roles(tuple((c.name, c.label, c.type) for c in described))
        given = given_roles(self.table)
        for custom in described:
            if custom.keeps_name and (own := columns.get(custom.name)) and own.origin == "field":
                moved = replace(own, name=f"field.{own.name}", label=f"{own.label} ({own.kind})")
                columns[moved.name] = moved
                del columns[custom.name]
            taken = custom.name == "id" or custom.name in columns or custom.name in withheld
            name = f"{self.json_name}.{custom.name}" if taken else custom.name
            if custom.name not in self._hidden and custom.name not in self._custom:
                label = custom.label or label_for(custom.name)
                role = roles[custom.name]
                for correction in filter(None, [custom.role, given.get(name)]):
                    role = role.corrected(correction)
                (withheld if role.is_withheld else columns)[name] = Column(
                    name=name,
                    label=label,
                    kind=custom.type,
                    origin="custom",
                    source=custom.name,
                    rule=custom.rule,
                    role=role,
                )
        return Layout(self.table, columns.values(), self.json_name, self._hidden, withheld)

    def covering(self, rows: Iterable[Row]) -> "Layout":
        """Return a layout that also has the rows' JSON keys that no custom field describes."""
        if self.json_name is None:
            return self
        found = {key for row in rows for key in self.custom_values(row)}
        unknown = sorted(found - self._custom.keys() - self._hidden)
        if not unknown:
            return self
        return self.with_custom(CustomField(name=key, type="any") for key in unknown)

    def custom_values(self, row: Row) -> dict[str, Any]:
        stored = row[self.json_name] if self.json_name else None
        return stored if isinstance(stored, dict) else {}

    def record(self, row: Row) -> Record:
        """Convert a database row to the record that rules read, custom fields included."""
        record = {name: row[source] for name, source in self._fields}
        record["id"] = self.table.pk_of(row)
        for name in self._odd_blanks:
            if _is_odd_blank(record[name]):
                record[name] = None
        if self.json_name:
            for key, stored in self.custom_values(row).items():
                if column := self._custom.get(key):
                    record[column.name] = column.from_json(stored)
        return record

    def changes(self, row: Row, values: Mapping[str, Any]) -> Row:
        """Return the database columns to update so that the row has these values."""
        changes: Row = {}
        for name, value in values.items():
            column = self.columns[name]
            if column.origin == "field":
                changes[column.source] = value
            elif self.json_name:
                custom = changes.setdefault(self.json_name, dict(self.custom_values(row)))
                if is_empty(value):
                    custom.pop(column.source, None)
                else:
                    custom[column.source] = to_json(value)
        return changes


def _is_odd_blank(value: Any) -> bool:
    """Whether a value is JSON's null, empty bytes, or an empty list of a library's type."""
    own_kind = isinstance(value, Sized) and not isinstance(value, str | list | dict)
    return value is JSON_NULL or (own_kind and len(value) == 0)
