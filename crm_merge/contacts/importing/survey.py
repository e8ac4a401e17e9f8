"""Settling each column's type and style from all of its cells, before any row is stored.

A column starts with every reading that it could have, and each cell strikes out those that it
does not fit. Where two readings remain and disagree, nothing is guessed.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from crm_merge.contacts.importing.cells import DATE_ORDERS, DECIMAL_MARKS, READERS
from crm_merge.contacts.importing.columns import Column
from crm_merge.contacts.importing.outcome import Options, Problems, quoted
from crm_merge.contacts.importing.table import Table
from crm_merge.exports.cells import as_text

Reading = tuple[str, str]
"""A type and a style."""

# A new field gets a type only if all its cells have that type's plainest shape. Leading zeros,
# plus signs and runs of ten digits belong to ids and phone numbers, which must stay as typed.
_SHAPES: dict[str, Callable[[str], object]] = {
    "boolean": re.compile(r"true|false|yes|no|y|n", re.IGNORECASE).fullmatch,
    "integer": re.compile(r"0|-?[1-9][0-9]{0,8}").fullmatch,
    "decimal": re.compile(r"-?(?!0[0-9]|[0-9]{10,}$)[0-9][0-9.,\u00a0\u202f]*").fullmatch,
    "date": re.compile(r"(?![0-9]+$)[^:]*").fullmatch,
    "datetime": re.compile(r"(?![0-9]+$).*").fullmatch,
    "list": lambda text: text.startswith("[") and text == as_text(READERS["list"](text, "")),
}
_IDENTIFIER = re.compile(r"(^|_)(id|code|zip|postcode|phone|fax|sku)(_|$)")


def settle_columns(
    table: Table, columns: list[Column], options: Options, problems: Problems
) -> list[Column]:
    """Fill in each column's `type` and `style`, leaving out nameless columns that are empty."""
    # Spreadsheets that use a decimal comma separate their cells with something else.
    marks = (".",) if table.separator == "," else DECIMAL_MARKS
    numbers = (options.decimal_mark,) if options.decimal_mark else marks
    dates = (options.date_order,) if options.date_order else DATE_ORDERS
    styles = {"integer": numbers, "decimal": numbers, "date": dates, "datetime": dates}

    surveys = [_Survey(column, styles) for column in columns]
    unsettled = [survey for survey in surveys if survey.is_open]
    for line, cells in table.rows():
        if not unsettled:
            break
        for survey in unsettled:
            if survey.column.index < len(cells) and (text := cells[survey.column.index]):
                survey.see(line, text)
        unsettled = [survey for survey in unsettled if survey.is_open]
    for survey in surveys:
        survey.conclude(problems)
    return [survey.column for survey in surveys if survey.column.header or survey.is_filled]


class _Survey:
    def __init__(self, column: Column, styles: Mapping[str, tuple[str, ...]]) -> None:
        self.column = column
        types = list(_SHAPES) if column.is_new else [column.type]
        if column.is_new and _IDENTIFIER.search(column.name):
            types = ["boolean", "date", "datetime", "list"]
        self.readings = [(type_, style) for type_ in types for style in styles.get(type_, ("",))]
        self.is_filled = not column.is_new
        self._with_fraction: set[str] = set()
        self._doubts: dict[str, tuple[int, str]] = {}

    @property
    def is_open(self) -> bool:
        return len(self.readings) > (0 if self.column.is_new else 1)

    def see(self, line: int, text: str) -> None:
        self.is_filled = True
        values = {r: v for r in self.readings if (v := self._read(r, text)) is not None}
        # A cell that fits no reading makes a new field text. In a known field it is a bad cell,
        # which is reported when its row is read.
        if values or self.column.is_new:
            self.readings = list(values)
        first_of_type: dict[str, Any] = {}
        for (type_, style), value in values.items():
            if first_of_type.setdefault(type_, value) != value:
                self._doubts.setdefault(type_, (line, text))
            if type_ == "decimal" and style in text:
                self._with_fraction.add(style)

    def _read(self, reading: Reading, text: str) -> Any:
        type_, style = reading
        if self.column.is_new and not _SHAPES[type_](text):
            return None
        try:
            # Whether a number is whole says nothing about which mark its column uses.
            return READERS["decimal" if type_ == "integer" else type_](text, style)
        except ValueError:
            return None

    def conclude(self, problems: Problems) -> None:
        column = self.column
        type_, style = self.readings[0] if self.readings and self.is_filled else ("text", "")
        if type_ in self._doubts and sum(t == type_ for t, _ in self.readings) > 1:
            line, text = self._doubts[type_]
            problems.add(line, column.label, f"{quoted(text)} {_ambiguity(type_)}")
        elif column.is_new and type_ == "decimal" and style not in self._with_fraction:
            type_ = "text"  # Groups of digits with no fraction anywhere: 10.100.200.
        column.type, column.style = type_, style


def _ambiguity(type_: str) -> str:
    if type_ in ("date", "datetime"):
        return "could be day first or month first. Add --date-order dmy or --date-order mdy."
    return "could have a decimal or a thousands mark. Add --decimal-mark . or --decimal-mark ,"
