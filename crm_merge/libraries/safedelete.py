"""django-safedelete: a deleted row is only flagged, and a plain `save()` brings it back."""

from typing import Any

from safedelete.config import DELETED_BY_CASCADE_FIELD_NAME, FIELD_NAME
from safedelete.models import SafeDeleteModel


def field_role(field: Any) -> tuple[str, str] | None:
    flags = (FIELD_NAME, DELETED_BY_CASCADE_FIELD_NAME)
    if field.name in flags and issubclass(field.model, SafeDeleteModel):
        return "bookkeeping", "django-safedelete flags deleted records with it."
    return None


def save_options(model: Any) -> dict[str, Any] | None:
    return {"keep_deleted": True} if issubclass(model, SafeDeleteModel) else None
