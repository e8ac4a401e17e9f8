"""django-polymorphic: each row names its own subclass."""

from typing import Any

from polymorphic.models import PolymorphicModel


def field_role(field: Any) -> tuple[str, str] | None:
    if field.name == "polymorphic_ctype" and issubclass(field.model, PolymorphicModel):
        return "bookkeeping", "django-polymorphic keeps the record's class in it."
    return None
