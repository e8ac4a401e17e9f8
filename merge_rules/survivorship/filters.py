"""The tests of a `where`, which decide the records that take part."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from ..phones import is_valid_phone
from .contact_details import is_valid_email
from .values import Row, Unusable, as_decimal, is_number


@dataclass(frozen=True, slots=True, eq=False)
class Filter:
    """One test. Under `any`, the operand is a tuple of tests and the field is the first one's."""

    test: str
    field: str
    operand: Any

    def leaves(self) -> Iterator["Filter"]:
        """The tests within this one that read a field."""
        if self.test == "any":
            for inner in self.operand:
                yield from inner.leaves()
        else:
            yield self

    def passes(self, value: Any) -> bool:
        """Whether a value passes; an empty one is given as None."""
        test, operand = self.test, self.operand
        if value is None:
            return test in ("not_in", "not_contains") or (test, operand) == ("is", "empty")
        if test in ("in", "not_in"):
            return (operand.place(value) is not None) == (test == "in")
        if test in ("contains", "not_contains"):
            return _contains(value, operand) == (test == "contains")
        if test in ("at_least", "at_most"):
            value, bound = _on_one_scale(value, operand)
            return bool(value >= bound if test == "at_least" else value <= bound)
        if operand in ("filled", "empty"):
            return bool(operand == "filled")
        if not isinstance(value, str):
            raise Unusable
        return is_valid_email(value) if operand == "valid_email" else is_valid_phone(value)


def passing(
    where: Sequence[Filter], rows: Sequence[Row], skipped: Callable[[str], None]
) -> set[int]:
    """Return the positions of the rows that pass. `skipped` is called for each unusable field."""
    passed = set(range(len(rows)))
    for test in where:
        if (found := _apply(test, rows, skipped)) is not None:
            passed &= found
    return passed


def _apply(test: Filter, rows: Sequence[Row], skipped: Callable[[str], None]) -> set[int] | None:
    if test.test == "any":
        results = [_apply(inner, rows, skipped) for inner in test.operand]
        usable = [result for result in results if result is not None]
        return set().union(*usable) if usable else None
    try:
        return {at for at, row in enumerate(rows) if test.passes(row.get(test.field))}
    except Unusable:
        skipped(test.field)
        return None


def _contains(value: Any, text: str) -> bool:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise Unusable
    return any(text.casefold() in item.casefold() for item in items)


def _on_one_scale(value: Any, bound: Any) -> tuple[Any, Any]:
    """A date bound covers its whole day, and a time without a zone is read in the value's."""
    if is_number(value) and is_number(bound):
        return as_decimal(value), as_decimal(bound)
    if not (isinstance(value, date) and isinstance(bound, date)):
        raise Unusable
    if not (isinstance(value, datetime) and isinstance(bound, datetime)):
        return value.toordinal(), bound.toordinal()
    if bound.utcoffset() is None:
        return value.replace(tzinfo=None), bound
    if value.utcoffset() is None:
        raise Unusable
    return value, bound
