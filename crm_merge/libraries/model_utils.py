"""django-model-utils: a flag for soft deletion."""

from typing import Any

from model_utils.models import SoftDeletableModel


def field_role(field: Any) -> tuple[str, str] | None:
    if field.name == "is_removed" and issubclass(field.model, SoftDeletableModel):
        return "bookkeeping", "django-model-utils flags deleted records with it."
    return None
