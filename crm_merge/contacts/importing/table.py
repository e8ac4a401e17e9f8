"""Finding the header in a file, and telling data from what surrounds it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from crm_merge.contacts.importing.csv_file import SEPARATORS, CsvFile, Row
from crm_merge.contacts.importing.outcome import ImportRefused, Problems, on_lines, quoted

MAX_COLUMNS = 5_000
HEADER_WITHIN = 30

_TOTAL = re.compile(r"(grand |sub)?totals?\b.{0,30}|sum:?", re.IGNORECASE)
_UNIT = re.compile(r"\W*|[(\[]\D{1,12}[)\]]|kg|km|cm|USD|EUR|GBP")
_LETTER = re.compile(r"[^\W\d]")


@dataclass(frozen=True, slots=True, kw_only=True)
class Table:
    file: CsvFile
    separator: str
    header_line: int
    headers: list[str]

    def rows(self) -> Iterator[Row]:
        """The rows that hold something, from below the header."""
        for line, cells in self.file.rows(self.separator):
            # Files that were joined end to end repeat their header.
            if line > self.header_line and any(cells) and cells != self.headers:
                yield line, cells


def find_table(file: CsvFile, is_known: Callable[[str], bool]) -> Table:
    """Take as the header the early row, under whichever separator, that names the most fields."""
    readings = (
        (sum(map(is_known, set(cells[:MAX_COLUMNS]))), separator, line, cells)
        for separator in SEPARATORS
        for line, cells in islice(file.rows(separator, strict=False), HEADER_WITHIN)
    )
    known, separator, line, headers = max(readings, key=lambda r: r[0], default=(0, "", 0, []))
    if not known:
        raise ImportRefused(
            f"None of the first {HEADER_WITHIN} rows is a header. It must name at least one "
            "contact field, such as external_id, first_name, last_name or email, with commas, "
            "semicolons or tabs between the names."
        )
    if len(headers) > MAX_COLUMNS:
        raise ImportRefused(f"The file has {len(headers):,} columns; the limit is {MAX_COLUMNS:,}.")
    return Table(file=file, separator=separator, header_line=line, headers=headers)


def check_shape(table: Table, problems: Problems, notes: list[str]) -> int:
    """Report rows that do not fit the header, or are no contacts. Returns the number of rows."""
    width = len(table.headers)
    # A separator at the end of each line adds a nameless column that no row needs to have.
    named = max(at for at, header in enumerate(table.headers, 1) if header)
    above, short = [], []
    count, previous_empty = 0, False
    footer: Row | None = None
    last: Row | None = None
    for line, cells in table.file.rows(table.separator):
        if line < table.header_line and any(cells):
            above.append(line)
        elif line > table.header_line and any(cells):
            count, last = count + 1, (line, cells)
            if count == 1 and not cells[0] and all(map(_UNIT.fullmatch, cells)):
                problems.add(line, "", "it looks like a row of units, not a contact. Delete it.")
            if any(cells[width:]):
                cause = f"it has {len(cells)} cells and the header has {width}."
                problems.add(line, "", f"{cause} Put quotes around cells that hold the separator.")
            if len(cells) < named:
                short.append(line)
            if named == 1 or any(cells[1:]):
                footer = None
            elif not footer and (previous_empty or len(cells) == 1):
                footer = line, cells
        previous_empty = not any(cells)

    if footer := footer or (last if last and _is_total(last[1]) else None):
        text = quoted(next(filter(None, footer[1])))
        problems.add(footer[0], "", f"{text} looks like a footer or a total. Delete it.")
    if above:
        notes.append(f"Skipped what stands above the header ({on_lines(above)}).")
    if short:
        notes.append(f"Some rows end early; their last cells count as empty ({on_lines(short)}).")
    return count


def _is_total(cells: list[str]) -> bool:
    first, *others = filter(None, cells)
    return bool(_TOTAL.fullmatch(first)) and not any(map(_LETTER.search, others))
