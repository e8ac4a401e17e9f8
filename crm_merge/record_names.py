"""Display names for records of any model, and searching by name."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any
from uuid import UUID

from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db.models import CharField, Model, Q, QuerySet, TextField, prefetch_related_objects
from django.utils.text import capfirst

from crm_merge import access
from crm_merge.registry import registrations_of
from crm_merge.schema.roles import field_roles
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Field, table_of
from crm_merge.storage import reads, text_search
from merge_rules.matching.rules import NAME_KINDS

_IDENTIFYING = re.compile("name|mail|phone|mobile|company|external|subject")
_SEARCHED_KINDS = (*NAME_KINDS, "email", "phone", "mobile", "company")


def shown_fields(model: type[Model]) -> list[Field]:
    """The fields of any model that may appear on a page."""
    hidden = {name for schema in registrations_of(model) for name in schema.exclude}
    roles = field_roles(table_of(model))
    return [
        field
        for field in table_of(model).fields.values()
        if hidden.isdisjoint((field.name, field.attname)) and not roles[field.attname].is_withheld
    ]


def naming_fields(model: type[Model]) -> list[Field]:
    """Return the model's name, email and similar text fields, or else its first three."""
    roles = field_roles(table_of(model))
    texts: list[Field] = [f for f in shown_fields(model) if isinstance(f, CharField | TextField)]
    texts = [field for field in texts if not (field.choices or roles[field.attname].encrypted)]
    return [field for field in texts if _IDENTIFYING.search(field.name)] or texts[:3]


def visible_rows(model: type[Model], user: access.User) -> QuerySet[Any]:
    """The rows of any model, without those that a registration hides from the user."""
    rows = table_of(model).query()
    for schema in registrations_of(model):
        if access.is_limited(schema, user):
            rows = rows.filter(pk__in=access.visible_records(schema, user).values("pk"))
    return rows


def names_of(records: Iterable[Model]) -> list[str]:
    """The names of records of one model. Links that `__str__` follows are fetched together."""
    records, names = list(records), []
    followed: set[str] = set()
    for at, record in enumerate(records):
        names.append(_name(record))
        if new := record._state.fields_cache.keys() - followed:
            followed |= new
            prefetch_related_objects(records[at + 1 :], *(n for n in new if hasattr(record, n)))
    return names


def _name(record: Model) -> str:
    # Django's default `__str__` shows only the key. A model's own may follow a dangling link.
    with suppress(ObjectDoesNotExist):
        name = str(record).strip() if type(record).__str__ is not Model.__str__ else ""
        if name and not _contains_secret(record, name):
            return name
    roles, fields = field_roles(table_of(type(record))), naming_fields(type(record))
    filled = {f.attname: value for f in fields if (value := getattr(record, f.attname))}
    by_kind = {roles[column].match_kind: str(value) for column, value in reversed(filled.items())}
    if "first_name" in by_kind and "last_name" in by_kind:
        return f"{by_kind['first_name']} {by_kind['last_name']}"
    return str(next(iter(filled.values()), None) or capfirst(record._meta.verbose_name))


def _contains_secret(record: Model, name: str) -> bool:
    """Whether the name contains a secret, as `str()` of REST framework's `Token` does."""
    values = (vars(record).get(column) for column in _secret_columns(type(record)))
    return any(isinstance(value, str | UUID) and value and str(value) in name for value in values)


@cache
def _secret_columns(model: type[Model]) -> list[str]:
    excluded = {name for schema in registrations_of(model) for name in schema.exclude}
    roles = field_roles(table_of(model))
    return [column for column, role in roles.items() if role.secret or column in excluded]


def linked_names(link: Any, values: Iterable[Any], user: access.User) -> dict[Any, str]:
    """Return the name of each visible record that these foreign key values point to."""
    target = link.target_field.attname
    records = list(reads.where_in(visible_rows(link.related_model, user), target, values))
    return dict(zip((getattr(r, target) for r in records), names_of(records), strict=True))


def records_by_key(schema: Schema, keys: Iterable[str], user: access.User) -> dict[str, Any]:
    """Those of these records that exist and that the user may see."""
    table = schema.table
    visible = access.visible_records(schema, user).order_by()
    return {table.key(r.pk): r for r in reads.where_in(visible, "pk", map(table.pk, keys))}


def names_by_key(schema: Schema, keys: Iterable[str], user: access.User) -> dict[str, str]:
    records = records_by_key(schema, keys, user)
    return dict(zip(records, names_of(records.values()), strict=True))


def searched_fields(model: type[Model]) -> list[Field]:
    """Return the naming fields, and any other that holds a name, an email or a phone number."""
    roles, naming = field_roles(table_of(model)), naming_fields(model)
    texts = (f for f in shown_fields(model) if isinstance(f, CharField | TextField))
    return naming + [
        field
        for field in texts
        if roles[field.attname].match_kind in _SEARCHED_KINDS
        and not (field in naming or roles[field.attname].encrypted)
    ]


def name_filter(model: type[Model], text: str) -> Q:
    """Return a filter for the records that have every word in one of their searched fields."""
    names = [field.name for field in searched_fields(model)]
    return text_search.matches(names, text_search.terms(text))


def search(schema: Schema, text: str) -> Q:
    """Return a filter for the records that have this text in their name or as their key."""
    condition, pk = name_filter(schema.model, text), as_pk(schema, text)
    return condition if pk is None else condition | Q(pk=pk)


def as_pk(schema: Schema, text: str) -> Any:
    """Return the primary key that a search's text could be, or None."""
    if not schema.table.composite:
        with suppress(ValidationError, ValueError):
            return schema.table.pk(text.removeprefix("#"))
    return None
