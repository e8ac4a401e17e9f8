"""Writing rows as CSV."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

from crm_merge.exports.sheet import ExportTable
from crm_merge.schema.cells import cell_text, guard

#: Without the byte order mark, Excel reads a file in the local code page instead of UTF-8.
BYTE_ORDER_MARK = "\ufeff"
# Numbers, phone numbers with their extensions, several of them, and a birthday like --05-17.
_NUMBERS = re.compile(r"[+-](?:[0-9 ().,;:/-]|(?<=[,;:] )\+|(?<=[,;])\+|(?:x|ext\.? ?)(?=[0-9]))*")


class _Echo:
    def write(self, line: str) -> str:
        return line


def lines(
    rows: Iterable[Sequence[Any]],
    *,
    raw: bool = False,
    separator: str = ",",
    guard_text: Callable[[str], str] = guard,
) -> Iterator[str]:
    """Yield a CSV line for each row. Unless `raw`, cells are escaped against formula injection."""

    def guarded(value: Any) -> str:
        if type(value) is str:
            return value and guard_text(value)
        text = cell_text(value)
        return text if isinstance(value, int | float | Decimal) else guard_text(text)

    writer = csv.writer(_Echo(), delimiter=separator)
    cell = cell_text if raw else guarded
    for row in rows:
        yield writer.writerow(map(cell, row))


def sheet_lines(sheet: ExportTable, *, raw: bool = False) -> Iterator[str]:
    return lines(
        chain([sheet.header], sheet.rows),
        raw=raw or sheet.for_loader,
        separator=sheet.separator,
        guard_text=guard if sheet.guards_numbers else guard_unless_number,
    )


def guard_unless_number(text: str) -> str:
    """Guard a cell, unless it is only digits and their punctuation, which can run nothing."""
    guarded = guard(text)
    return text if guarded != text and _NUMBERS.fullmatch(text) else guarded
