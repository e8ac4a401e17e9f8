"""django-simple-history: a table of past versions beside each tracked model."""

from typing import Any

from simple_history.models import (  # type: ignore[import-untyped]
    HistoricalChanges,
    HistoricalRecords,
)


def why_history(model: Any) -> str | None:
    of_links = any(field.name == "m2m_history_id" for field in model._meta.concrete_fields)
    if of_links or issubclass(model, HistoricalChanges):
        return "django-simple-history keeps past versions in it."
    return None


def records_changes(receiver: Any) -> bool:
    return isinstance(getattr(receiver, "__self__", None), HistoricalRecords)
