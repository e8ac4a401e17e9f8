"""Column values as JSON and back, exactly: to the microsecond, the last digit and the byte."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache, partial
from hashlib import sha256
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.utils.dateparse import parse_duration
from django.utils.duration import duration_iso_string

from crm_merge.schema.tables import JSON_NULL, Field, Row, Table, is_generated, stored_as

Convert = Callable[[Any], Any]


def _moment(value: datetime) -> str:
    return (value if value.tzinfo is None else value.astimezone(UTC)).isoformat()


# A value that JSON lacks is written as {"$": [tag, text]}.
_TAGS: dict[str, tuple[type | tuple[type, ...], Convert, Convert]] = {
    "datetime": (datetime, _moment, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "duration": (timedelta, duration_iso_string, parse_duration),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": ((bytes, bytearray, memoryview), lambda v: b64encode(v).decode(), b64decode),
}

# Fields whose values are JSON's own or have a tag.
_PLAIN = (
    *(models.CharField, models.TextField, models.IntegerField, models.FloatField),
    *(models.BooleanField, models.DecimalField, models.DateField, models.TimeField),
    *(models.DurationField, models.UUIDField, models.BinaryField, models.FileField),
    *(models.FilePathField, models.GenericIPAddressField),
)
_PLAIN_VALUES = {str, int, float, bool, bytes, datetime, date, time, timedelta, Decimal, UUID}


_TAG_BY_TYPE = {kind: (tag, write) for tag, (kind, write, _) in _TAGS.items()}


@lru_cache(maxsize=64)
def _tagged_day_or_time(value: date) -> Any:
    """A merge writes each several times over, and formatting one is slow."""
    return {"$": ("date" if type(value) is date else "datetime", value.isoformat())}


def _tagged(value: Any) -> Any:
    if type(value) is date or (type(value) is datetime and value.tzinfo is UTC):
        return _tagged_day_or_time(value)
    if exact := _TAG_BY_TYPE.get(type(value)):
        return {"$": [exact[0], exact[1](value)]}
    for tag, (kind, write, _) in _TAGS.items():
        if isinstance(value, kind):
            return {"$": [tag, write(value)]}
    return None if value is JSON_NULL else str(value)


#: A value that may only be compared is written as {"$masked": keyed hash}.
MASK = "$masked"


def is_mask(value: Any) -> bool:
    return type(value) is dict and value.keys() == {MASK}


def untagged(value: Any) -> Any:
    if type(value) is dict and len(value) == 1:
        if MASK in value:
            return "••••••"
        match value.get("$"):
            case [str(tag), str(text)] if tag in _TAGS:
                # A JSON column's own value may have this shape too.
                with suppress(ValueError, ArithmeticError):
                    return _TAGS[tag][2](text)
    return [untagged(item) for item in value] if type(value) is list else value


dumps: Callable[[Any], str] = json.JSONEncoder(
    default=_tagged, check_circular=False, separators=(",", ":")
).encode

#: The same text for the same data, whatever the order of its keys.
canonical: Callable[[Any], str] = json.JSONEncoder(
    default=_tagged, check_circular=False, separators=(",", ":"), sort_keys=True
).encode


def digest(value: Any) -> str:
    return sha256(canonical(value).encode()).hexdigest()


@cache
def _converters(column: Field) -> tuple[Convert, Convert] | None:
    """How to write and read a field whose values need more than a tag."""
    field: Any = stored_as(column)
    if isinstance(field, models.JSONField):
        return (
            lambda value: json.dumps(None if value is JSON_NULL else value, cls=field.encoder),
            lambda text: JSON_NULL if text == "null" else json.loads(text, cls=field.decoder),
        )
    if hasattr(type(field), "from_db_value"):
        return partial(_write_custom, field), partial(_read_custom, field)
    if isinstance(field, _PLAIN):
        return None
    field = copy(field)
    field.attname = "value"  # A generated column's output field has no name of its own.
    return lambda value: field.value_to_string(SimpleNamespace(value=value)), field.to_python


def is_plain(value: Any) -> bool:
    return type(value) in _PLAIN_VALUES


def _write_custom(field: Any, value: Any) -> Any:
    """A field may convert later than `get_prep_value`, as many that encrypt do. What it has not
    converted must not be given to its `from_db_value`."""
    prepared = field.get_prep_value(value)
    return {"$plain": value} if is_plain(value) and prepared == value else prepared


def _read_custom(field: Any, stored: Any) -> Any:
    if type(stored) is dict and stored.keys() == {"$plain"}:
        return untagged(stored["$plain"])
    if field.get_internal_type() == "JSONField" and isinstance(stored, dict | list):
        # The database would give it JSON text, as it does Wagtail's StreamField.
        return field.from_db_value(json.dumps(stored), None, connections[DEFAULT_DB_ALIAS])
    return field.from_db_value(untagged(stored), None, connections[DEFAULT_DB_ALIAS])


def encode(field: Field, value: Any) -> Any:
    converters = _converters(field)
    return converters[0](value) if converters and value is not None else value


def comparable(field: Field, value: Any) -> Any:
    """The same for the same value each time, even where the field encrypts it afresh."""
    return value if is_plain(value) else encode(field, value)


def decode(field: Field, stored: Any) -> Any:
    converters = _converters(field)
    return converters[1](stored) if converters and stored is not None else untagged(stored)


@cache
def converted_columns(table: Table) -> dict[str, Field]:
    return {name: field for name, field in table.fields.items() if _converters(field)}


def encode_row(table: Table, row: Row) -> Row:
    """A whole or partial row, ready for `dumps`."""
    special = converted_columns(table)
    if not special:
        return row
    return row | {name: encode(field, row[name]) for name, field in special.items() if name in row}


def differing(table: Table, row: Row, wanted: Row) -> Row:
    """Those of the wanted values that can be written, and that the row does not have."""
    fields = table.fields
    return {
        name: value
        for name, value in wanted.items()
        if not is_generated(fields[name]) and not same(fields[name], row[name], value)
    }


def same(field: Field, first: Any, second: Any) -> bool:
    """Whether two values are stored alike, which holds for NaN and objects without equality."""
    if isinstance(stored_as(field), models.JSONField):
        return canonical(first) == canonical(second)
    return bool(first == second) or dumps(encode(field, first)) == dumps(encode(field, second))
