"""Converting any model's values to JSON and back."""

import math
from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.duration import duration_iso_string
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout
from crm_merge.schema.roles.nested_secrets import without_secrets
from crm_merge.schema.tables import JSON_NULL
from crm_merge.storage import codec

_MOST_DIGITS = 1000

#: For each kind of column: the JSON types that it takes, and the message for any other type.
_TYPES: dict[str, tuple[tuple[type, ...], Any]] = {
    "text": ((str,), gettext_lazy("Give text.")),
    "choice": ((str,), gettext_lazy("Give text.")),
    "boolean": ((bool,), gettext_lazy("Give true or false.")),
    "integer": ((int,), gettext_lazy("Give a whole number.")),
    "float": ((int, float), gettext_lazy("Give a number.")),
    "decimal": ((str, int, float), gettext_lazy('Give a number, best as text like "12.50".')),
    "date": ((str,), gettext_lazy("Give a date like 2024-01-31.")),
    "datetime": ((str,), gettext_lazy("Give a date and time like 2024-01-31T09:30:00Z.")),
    "list": ((list,), gettext_lazy("Give a list.")),
    "link": ((str, int), gettext_lazy("Give the id of the linked record.")),
    "other": ((str, int, float), gettext_lazy("Give a value of this field's type, as text.")),
}


def plain(value: Any) -> Any:
    """Convert a value to JSON without loss. A decimal, NaN or infinity becomes text."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case Decimal():
            return f"{value:f}"
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date() | time():
            return value.isoformat()
        case timedelta():
            return duration_iso_string(value)
        case bytes() | bytearray() | memoryview():
            return b64encode(value).decode()
        case Mapping():
            return {str(name): plain(item) for name, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    return None if value is JSON_NULL else str(value)


def shown(column: Column, value: Any) -> Any:
    """Convert a column's value to JSON, with any secrets inside it masked.

    The value of a custom field class is shown as the database stores it.
    """
    if column.field and column.kind == "other":
        value = codec.comparable(column.field, value)
    return masked(value)


def masked(value: Any) -> Any:
    """Convert a record's value to JSON, and mask what it has under keys such as "api_key"."""
    return without_secrets(plain(value))


def record(layout: Layout, values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a record's stored columns to JSON. A layout has no excluded fields."""
    return {
        name: shown(column, values[name])
        for name, column in layout.columns.items()
        if name in values and column.is_stored
    }


def typed(column: Column, value: Any) -> Any:
    """Convert a JSON value to the column's type. Raises ValueError with a message for the user."""
    if value is None or column.kind not in _TYPES:
        return value
    types, sentence = _TYPES[column.kind]
    if value == "":
        return column.blank()
    if type(value) not in types:
        raise ValueError(sentence)
    try:
        parsed = column.parse(str(value) if column.kind in ("decimal", "other") else value)
    except (ValidationError, ArithmeticError):
        raise ValueError(sentence) from None
    if isinstance(parsed, Decimal):
        if not parsed.is_finite() or abs(parsed.adjusted()) > _MOST_DIGITS:
            raise ValueError(sentence)
    elif isinstance(parsed, int | timedelta):
        # SQLite stores a length of time in microseconds.
        size = parsed if isinstance(parsed, int) else parsed // timedelta(microseconds=1)
        if abs(size) >= 2**63:
            raise ValueError(_("This value is too large."))
    return parsed
