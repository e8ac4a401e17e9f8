"""What it means for values to be empty, alike and in order."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from .contact_details import phone_key

Row = Mapping[str, Any]
"""A record's non-empty values, so that `field in row` means "has a value"."""

Key = Callable[[Any], Hashable]
"""A way to compare: two values are the same when their keys are equal."""

MUTABLE = (list, dict, set, bytearray)
#: The usual types that are not mutable.
SCALARS = frozenset({str, int, bool, float, Decimal, date, datetime, type(None)})
#: Types that have no empty value.
_FULL = frozenset({int, bool, date, datetime})


class Unusable(Exception):
    """A strategy, criterion or test met values that it cannot work with."""


def is_empty(value: object) -> bool:
    """Whether a value is `None`, blank text, `[]` or `{}`. `0` and `False` are values."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, (list, dict)) and not value)


def without_empties(record: Mapping[str, Any]) -> Row:
    # Most values are text, None, whole numbers or dates, and those need no call to `is_empty()`.
    return {
        field: value
        for field, value in record.items()
        if value is not None
        and (value.strip() if type(value) is str else type(value) in _FULL or not is_empty(value))
    }


def empty_like(value: object) -> Any:
    """What a field holds once this value is cleared from it."""
    return next((kind() for kind in (str, list, dict) if isinstance(value, kind)), None)


def detached(value: Any) -> Any:
    """The value, copied if changing it would change the record that it came from."""
    return deepcopy(value) if isinstance(value, MUTABLE) else value


def differ(first: object, second: object) -> bool:
    """Whether two values are unequal. One kind of empty is no different from another."""
    return first != second and not (is_empty(first) and is_empty(second))


def alike(first: object, second: object) -> bool:
    """Whether two values are equal, ignoring letter case and surrounding space in text."""
    if is_empty(first) or is_empty(second):
        return is_empty(first) and is_empty(second)
    return alike_key(first) == alike_key(second)


def alike_key(value: Any) -> Hashable:
    return value.strip().casefold() if isinstance(value, str) else _key(value, alike_key)


def exact_key(value: Any) -> Hashable:
    return value if isinstance(value, str) else _key(value, exact_key)


def _phone_key(value: Any) -> Hashable:
    if isinstance(value, str) or type(value) is int:
        return phone_key(str(value)) or alike_key(value)
    return _key(value, _phone_key)


KEYS: dict[str, Key] = {"alike": alike_key, "exact": exact_key, "phone": _phone_key}


def _key(value: Any, inner: Key) -> Hashable:
    if isinstance(value, bool):
        return (bool, value)
    if isinstance(value, (int, date)):
        return value
    if isinstance(value, (float, Decimal)):
        number = as_decimal(value)
        return (float, "nan") if number.is_nan() else number
    if isinstance(value, (list, tuple)):
        return (list, *map(inner, value))
    if isinstance(value, dict):
        return (dict, frozenset((name, inner(item)) for name, item in value.items()))
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    return value if isinstance(value, Hashable) else _ByEquality(value)


class _ByEquality:
    """Lets a value that has no hash serve as a key."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByEquality) and self.value == other.value


def is_number(value: object) -> bool:
    """Whether arithmetic makes sense: booleans, NaN and infinities are not numbers."""
    if isinstance(value, int):
        return not isinstance(value, bool)
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, Decimal) and value.is_finite()


def as_decimal(number: float | Decimal) -> Decimal:
    """The number as it is written: 0.1 is one tenth, not the nearest binary fraction."""
    if isinstance(number, float) and not number.is_integer():
        return Decimal(str(number))
    return Decimal(number)


def magnitudes(values: Sequence[Any]) -> Sequence[Any]:
    """Stand-ins that compare with each other, for values that are all numbers or all dates."""
    if all(isinstance(value, date) for value in values):
        return _moments(values)
    if not all(map(is_number, values)):
        raise Unusable
    return values if len(set(map(type, values))) == 1 else [as_decimal(v) for v in values]


def sortable(values: Sequence[Any]) -> Sequence[Any]:
    """Like `magnitudes`, for anything that has an order."""
    kinds = set(map(type, values))
    if len(kinds) == 1 and kinds <= {int, bool, date, timedelta, UUID}:
        return values
    if kinds == {datetime} and all(value.tzinfo is UTC for value in values):
        return values
    if kinds == {time} and len({value.utcoffset() is None for value in values}) == 1:
        return values
    if all(issubclass(kind, str) for kind in kinds):
        return [alike_key(value) for value in values]
    return magnitudes(values)


def _moments(values: Sequence[date]) -> list[datetime]:
    """A date counts as its midnight. A time without a zone has no place among times with one."""
    aware = {value.utcoffset() is not None for value in values if isinstance(value, datetime)}
    if len(aware) > 1:
        raise Unusable
    zone = UTC if True in aware else None
    return [v if isinstance(v, datetime) else datetime.combine(v, time(), zone) for v in values]


def read_date(text: str) -> date | None:
    """The date, or date and time, that this text gives in ISO form."""
    for read in (date.fromisoformat, datetime.fromisoformat):
        with suppress(ValueError):
            return read(text.strip())
    return None


def read_number(text: str) -> Decimal | None:
    with suppress(ArithmeticError):
        if (number := Decimal(text)).is_finite():
            return number
    return None


def read_uuid(text: str) -> UUID | None:
    with suppress(ValueError):
        return UUID(text.strip())
    return None


class Listed:
    """A document's list of values. JSON has no dates, decimals or UUIDs, so text names those."""

    def __init__(self, values: Sequence[Any], key: Key) -> None:
        self.values = tuple(map(detached, values))
        self._key = key
        self._places: dict[Hashable, int] = {}
        self._readings: dict[Hashable, int] = {}
        for place, value in enumerate(values):
            self._places.setdefault(key(value), place)
            if isinstance(value, str):
                for read in (read_date, read_number, read_uuid):
                    self._readings.setdefault(read(value), place)

    def place(self, value: Any) -> int | None:
        """Return the position of a non-empty value in the list, or None."""
        place = self._places.get(self._key(value))
        if place is None and isinstance(value, (date, Decimal, UUID)):
            place = self._readings.get(exact_key(value))
        if place is None and isinstance(value, datetime):
            place = self._readings.get(value.replace(tzinfo=None))
        return place
