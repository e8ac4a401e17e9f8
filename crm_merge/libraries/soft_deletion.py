"""The fields with which libraries, and hosts' own models, flag a row as deleted."""

import re
from typing import Any

from django.db import models

_FLAG = re.compile(r"(is_?)?(soft_?)?(deleted|removed|trashed)(_(at|on|date|flag))?|date_deleted")
_DETAIL = re.compile(r"deleted_by(_cascade)?")


def is_deleted_flag(field: Any) -> bool:
    """Whether the field is true, or has a time, only when its row is deleted."""
    is_time = isinstance(field, models.DateField) and field.null
    if not (is_time or isinstance(field, models.BooleanField)) or not _FLAG.fullmatch(field.name):
        return False
    # "Removed" may be about anything, unless the model has its own way to delete.
    return "removed" not in field.name or field.model.delete is not models.Model.delete


def field_role(field: Any) -> tuple[str, str] | None:
    if is_deleted_flag(field) or _DETAIL.fullmatch(field.name):
        return "bookkeeping", "It flags the record as deleted."
    return None
