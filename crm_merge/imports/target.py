"""The model that a file is imported into, and which of its columns a file can fill."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import models
from django.utils.translation import gettext as _

from crm_merge.imports.readers.table import plain
from crm_merge.imports.vocabulary import CREATED_HEADERS, MODIFIED_HEADERS, NAME_PARTS
from crm_merge.registry import find_schema, permission_name
from crm_merge.schema.columns import Column, field_column, to_json
from crm_merge.schema.layout import Layout
from crm_merge.schema.relations import Relation
from crm_merge.schema.roles.relations import HISTORY
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Field, Row, is_generated
from crm_merge.storage import encryption
from merge_rules import is_empty


class Target:
    """A model's columns at one moment, as an import sees them."""

    def __init__(self, schema: Schema, layout: Layout | None = None) -> None:
        self.schema, self.table, self.profile = schema, schema.table, schema.imports
        self.layout = layout or schema.layout()
        #: The columns that an import writes.
        self.stored = {n: c for n, c in self.layout.columns.items() if self._is_writable(c)}
        #: What rows keep although the model has no field for it: their id and their times.
        self._stand_ins: dict[str, Column] = {}
        self.id_name = self._id_name()
        self.source_name = self.profile.source
        self.created_name = self._time_name(CREATED_HEADERS, "created_at", _("created"))
        self.modified_name = self.profile.modified or self._time_name(
            MODIFIED_HEADERS, "updated_at", _("last modified")
        )
        #: Every column that a file's column can go to.
        self.columns = self.stored | self._stand_ins
        self.links = {name: c for name, c in self.stored.items() if c.kind == "link"}
        self.scope_name = next(
            (n for n, c in self.stored.items() if c.field and schema.scope in (n, c.source)), ""
        )

    def _is_writable(self, column: Column) -> bool:
        if (field := column.field) is None:
            return column.origin == "custom"
        if is_generated(field) or column.role.file or isinstance(field, models.BinaryField):
            return False
        named = (self.profile.external_id, self.profile.source, self.profile.modified)
        is_scope = self.schema.scope in (field.name, field.attname)
        return column.name in named or is_scope or (field.editable and not _is_serial(field))

    def _id_name(self) -> str:
        key = self.table.lineage[0].pk_fields[0]
        names = [self.profile.external_id, "external_id"]
        if key.name == "id" and not (_is_serial(key) or key.has_default() or has_db_default(key)):
            self.stored["id_"] = field_column(key, read_only=True)
            names.append("id_")
        return next((name for name in names if name in self.stored), "") or self._stand_in(
            "external_id", models.CharField(_("external id"), max_length=255, blank=True)
        )

    def _time_name(self, headers: list[str], name: str, label: str) -> str:
        own = (n for n, c in self.stored.items() if c.field and c.kind in ("date", "datetime"))
        return next((n for n in own if plain(n) in headers), "") or self._stand_in(
            name, models.DateTimeField(label, blank=True, null=True)
        )

    def _stand_in(self, name: str, field: Field) -> str:
        name = f"source_{name}" if name in self.stored else name
        field.set_attributes_from_name(name)
        self._stand_ins[name] = replace(field_column(field, read_only=True), source="")
        return name

    @cached_property
    def secrets(self) -> dict[str, Column]:
        """The custom fields that hold passwords or tokens."""
        withheld = self.layout.withheld.items()
        return {name: c for name, c in withheld if c.origin == "custom" and c.role.secret}

    @cached_property
    def writable(self) -> dict[str, Column]:
        return self.stored | self.secrets

    @cached_property
    def encrypted(self) -> set[str]:
        all_custom = self.layout.json_name in encryption.encrypted_names(self.table)
        return {
            name
            for name, column in self.stored.items()
            if column.role.encrypted or (all_custom and column.origin == "custom")
        }

    @cached_property
    def unique_names(self) -> list[str]:
        """The fields that identify a record by themselves, the primary key first."""
        found = [
            (not column.field.primary_key, name)
            for name, column in self.stored.items()
            if column.field and column.field.unique and name not in self.encrypted
        ]
        return [name for _is_other, name in sorted(found) if name not in self.links]

    @cached_property
    def key_names(self) -> list[str]:
        """The columns of the primary key, if a file can give it."""
        by_field = {column.field: name for name, column in self.stored.items()}
        keys = self.table.lineage[0].pk_fields
        return [by_field[key] for key in keys] if all(key in by_field for key in keys) else []

    def named(self, *kinds: str) -> list[str]:
        """Return the model's own fields that have these match kinds, in the kinds' order."""
        own = [c for c in self.stored.values() if c.field and c.name not in self.encrypted]
        return [column.name for kind in kinds for column in own if column.role.match_kind == kind]

    @cached_property
    def name_parts(self) -> dict[str, str]:
        """The field for each part of a person's name that the model has, such as "first_name"."""
        fields = {kind: (self.named(kind) or [kind])[0] for kind in NAME_PARTS}
        return {kind: name for kind, name in fields.items() if name in self.stored}

    def who(self, values: Mapping[str, Any]) -> str:
        """Name the person or company that has these values, for a message."""
        others = [*self.named("full_name", "company", "email"), "name", self.id_name]
        for names in (self.named("first_name", "last_name"), *([name] for name in others)):
            if texts := [values[name] for name in names if isinstance(values.get(name), str)]:
                return " ".join(" ".join(texts)[:80].split())
        return ""

    def linked_model(self, name: str) -> type[models.Model]:
        link: Any = self.links[name].field
        model: type[models.Model] = link.related_model
        return model

    def can_wait(self, name: str) -> bool:
        """Whether a link can stay empty until an import brings the record that it names."""
        link: Any = self.links[name].field
        return link.null and name != self.scope_name and bool(find_schema(link.related_model))

    @property
    def has_serial_key(self) -> bool:
        return _is_serial(self.table.lineage[0].pk_fields[0])

    @cached_property
    def child_relations(self) -> list[Relation]:
        """The relations from other models whose rows would be lost with a record."""
        schema = self.schema
        return [
            relation
            for relation in schema.relations
            if not (relation.subclass or relation in schema.own_relations)
            and schema.role_of(relation).name != HISTORY
        ]

    def refuses(self, name: str, value: Any) -> bool:
        """Whether this value says "do not contact"."""
        column = self.stored.get(name)
        return bool(column and column.role.consent and column.role.consent.refuses(value))

    def values(self, row: Row) -> dict[str, Any]:
        """Return a stored record's values in the columns that an import writes."""
        record, custom = self.layout.record(row), self.layout.custom_values(row)
        return {
            name: record.get(name, row[c.source] if c.field else custom.get(c.source))
            for name, c in self.writable.items()
            if c.field or c.source in custom
        }

    def changes(self, row: Row, values: Mapping[str, Any]) -> Row:
        """Return the database columns to write so that the record has these values."""
        changes: Row = {}
        for name, value in values.items():
            column = self.writable[name]
            if column.field:
                changes[column.source] = column.blank() if value is None else value
            elif json_name := self.layout.json_name:
                custom = changes.setdefault(json_name, dict(self.layout.custom_values(row)))
                custom.pop(column.source, None)
                custom |= {} if is_empty(value) else {column.source: to_json(value)}
        return changes

    def typed(self, name: str, value: Any) -> Any:
        """Convert a row's value to its column's type. An empty cell gives `empty(name)`."""
        column = self.writable[name]
        if value is None:
            return self.empty(name)
        if column.kind not in ("text", "link", "list", "any") and type(value) in (str, int, float):
            with suppress(ValidationError):
                return column.parse(value)
        return value

    def empty(self, name: str) -> Any:
        """What an empty cell means: the field's default, if it has a constant one, or None."""
        field = column.field if (column := self.writable.get(name)) else None
        is_constant = field and field.has_default() and not callable(field.default)
        return field.default if field and is_constant and not field.is_relation else None

    def allows(self, user: Any, action: str) -> bool:
        """Whether the user may "add", "change" or "delete" records by importing."""
        return user is None or bool(user.has_perm(self._permission(action)))

    def require(self, user: Any, action: str) -> None:
        if not self.allows(user, action):
            sentence = _("This takes the permission “%(name)s”. Ask an administrator for it.")
            raise PermissionDenied(sentence % {"name": self._permission(action)})

    def _permission(self, action: str) -> str:
        return self.profile.permission or permission_name(action, self.schema.model)


def has_db_default(field: Field) -> bool:
    return field.db_default is not models.NOT_PROVIDED


def _is_serial(field: Field) -> bool:
    return isinstance(field, models.AutoField)
