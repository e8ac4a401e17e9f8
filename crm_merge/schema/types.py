"""The type of a model field, in the words that rules use."""

from django.db import models

from crm_merge.schema.tables import Field, stored_as

_KINDS: list[tuple[type | tuple[type, ...], str]] = [
    (models.BooleanField, "boolean"),
    (models.IntegerField, "integer"),
    (models.DecimalField, "decimal"),
    (models.FloatField, "float"),
    (models.DateTimeField, "datetime"),
    (models.DateField, "date"),
    ((models.CharField, models.TextField), "text"),
    (models.JSONField, "any"),
]


def kind_of(field: Field) -> str:
    if field.is_relation:
        return "link"
    field = stored_as(field)
    if field.get_internal_type() == "ArrayField":
        return "list"
    kind = next((kind for classes, kind in _KINDS if isinstance(field, classes)), "other")
    return "choice" if kind == "text" and field.choices else kind
