"""Records' values as short text: labels and names, not codes and keys."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

from django.db import models
from django.utils import formats, timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.registry import find_schema
from crm_merge.schema.columns import Column
from crm_merge.storage import reads
from merge_rules import is_empty

LONGEST = 160


class Shown:
    """Give it every value first, so that each link column takes one query."""

    def __init__(self, values: Iterable[tuple[Column, Any]], user: access.User) -> None:
        keys = defaultdict(set)
        for column, value in values:
            if isinstance(column.field, models.ForeignKey) and value is not None:
                keys[column.field].add(value)
        self._names = {link: _names(link, wanted, user) for link, wanted in keys.items()}

    def text(self, column: Column, value: Any) -> str:
        """Empty for an empty value."""
        if is_empty(value):
            return ""
        if isinstance(column.field, models.ForeignKey):
            value = self._names[column.field].get(value) or _("A record that you cannot see")
        elif column.field and column.field.choices:
            value = next((label for key, label in column.field.flatchoices if key == value), value)
        text = _plain(value)
        return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


def _names(
    link: "models.ForeignKey[Any, Any]", keys: set[Any], user: access.User
) -> dict[Any, str]:
    model: Any = link.related_model
    schema, target = find_schema(model), link.target_field.attname
    rows = access.visible_records(schema, user) if schema else model._default_manager.all()
    return {getattr(row, target): str(row) for row in reads.where_in(rows, target, keys)}


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    if isinstance(value, datetime):
        local = timezone.localtime(value) if timezone.is_aware(value) else value
        return formats.date_format(local, "DATETIME_FORMAT")
    if isinstance(value, date):
        return formats.date_format(value)
    if isinstance(value, bytes | memoryview):
        return _("%(size)s bytes") % {"size": len(value)}
    return ", ".join(map(_plain, value)) if isinstance(value, list) else str(value)
