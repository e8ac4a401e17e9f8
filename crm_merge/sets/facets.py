"""A model's owner and source, by which its queue can be filtered and sorted."""

from typing import Any

from django.conf import settings
from django.db.models import Case, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Cast, Left, Lower, NullIf
from django.db.models.lookups import Exact
from django.utils import translation

from crm_merge import access, record_names
from crm_merge.libraries.choices import choices_of, holds_several
from crm_merge.registry import registrations_of
from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from crm_merge.storage import text_search

FACET_NAMES = ("owner", "source")
_SORTED_LENGTH = 100


def facets(schema: Schema) -> dict[str, Column]:
    """Return the model's `owner` and `source` columns, if it has them."""
    columns = schema.fixed_layout.columns
    found = (columns[name] for name in FACET_NAMES if name in columns)
    return {c.name: c for c in found if c.field and c.kind in ("text", "choice", "link")}


def value_contains(column: Column, text: str, user: access.User) -> Q:
    """Return a filter for the records whose value, label or linked record has this text."""
    field: Any = column.field
    if column.kind == "link":
        return Q(**{f"{field.name}__in": linked_rows(column, text, user)})
    if column.kind == "text":
        return text_search.contains(field.name, text)
    if holds_several(field):
        return text_search.lists_any(field.name, choice_codes(column, text))
    return Q(**{f"{field.name}__in": choice_codes(column, text)})


def linked_rows(column: Column, text: str, user: access.User) -> QuerySet[Any]:
    """Return the visible rows that a link can point to, and that have these words in their name."""
    field: Any = column.field
    model = field.related_model
    return record_names.visible_rows(model, user).filter(record_names.name_filter(model, text))


def choice_codes(column: Column, text: str) -> list[Any]:
    wanted = text_search.fold(text)
    choices = choices_of(column.field)
    return [code for code, label in choices if wanted in text_search.fold(str(label))]


def hides_links(column: Column, user: access.User) -> bool:
    """Whether the column is a link to records of which `visible_to` may hide some from the user."""
    field: Any = column.field
    linked = registrations_of(field.related_model) if column.kind == "link" else []
    return any(access.is_limited(schema, user) for schema in linked)


def sort_path(column: Column) -> str:
    """Return the lookup that a record is sorted by. For a link, it is the linked record's name."""
    field: Any = column.field
    names = record_names.naming_fields(field.related_model) if column.kind == "link" else []
    return f"{field.name}__{names[0].name}" if names else str(field.name)


def sort_labels(column: Column) -> dict[str, str]:
    """Return the text that a choice is sorted by, for each code that is not just its label.

    It is in the project's own language, because all users share a large queue's copies.
    """
    choices = choices_of(column.field) if column.kind == "choice" else []
    with translation.override(settings.LANGUAGE_CODE):
        labels = {str(code): text_search.fold(str(label)) for code, label in choices if code != ""}
    return {code: label for code, label in labels.items() if label != code.lower()}


def sort_text(column: Column) -> NullIf:
    stored = Cast(sort_path(column), TextField())
    labels = (When(Exact(stored, code), then=Value(to)) for code, to in sort_labels(column).items())
    shown = Case(*labels, default=stored, output_field=TextField())
    return NullIf(Lower(Left(shown, _SORTED_LENGTH)), Value(""), output_field=TextField())
