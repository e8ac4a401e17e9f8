"""Finding the table in a file: its sheet, its separator and its header."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from anyascii import anyascii

from crm_merge.imports.readers.body import Body
from crm_merge.imports.readers.files import InputFile
from crm_merge.imports.readers.sheets import InputSheet, Row, in_batches
from crm_merge.imports.results import SKIP, ImportRefused, Problems, quoted, some_of

MAX_COLUMNS = 5_000
HEADER_WITHIN = 30
HEAD_ROWS = 100

_COVER = re.compile(
    r"cover( ?(sheet|page))?|read ?me|instructions?|about|info(rmation)?|notes?|summary|overview"
    r"|contents|legend|key|(data )?dictionary|fields|example|deckblatt|hinweise|anleitung|portada",
    re.IGNORECASE,
)
_FOREIGN_WORD = re.compile(r'[^\s,;|"]*[^\x00-\x7f][^\s,;|"]*')
_PERSON = re.compile(r"^person[\W_]+(?=\w)(?!source)", re.IGNORECASE)
_NOT_LETTERS, _NOT_PLAIN = re.compile(r"[\W_]"), re.compile(r"[^a-z0-9]")
#: Our exports whose rows are not records, each with a pattern for its header.
_NOT_RECORDS = {
    name: re.compile(pattern)
    for name, pattern in {
        "removals": "[^,]*,surviving_id",
        "conversions": "[^,]*,converted_into_id,account_id",
        "differences": "external_id,id,column,imported,now,.*",
        "dropped": "merge_id,surviving_id,surviving_external_id,field,.*",
        "merges": "old_id,surviving_id,old_external_id,.*",
        "matches": "external_id,match_model,match_external_id,.*",
    }.items()
}


@dataclass(frozen=True, slots=True, kw_only=True)
class FileTable:
    sheet: InputSheet
    #: Empty unless it is a CSV file.
    separator: str
    header_line: int
    headers: list[str]
    #: The first rows of data, each as wide as the header.
    head: list[Row] = field(default_factory=list)
    #: What was assumed about the file, for the report.
    notes: list[str] = field(default_factory=list)

    def batches(self, problems: Problems, notes: list[str]) -> Iterator[list[Row]]:
        """The rows of data, each as wide as the header. What is left out is reported."""
        return in_batches(Body(self, problems, notes).rows(self.sheet.rows(self.separator)))


def find_table(
    file: InputFile,
    is_known: Callable[[str], bool],
    *,
    or_fullest_row: bool = False,
    allow_review: bool = False,
) -> FileTable:
    """Find the header: the early row that names the most fields, under any separator.

    A header counts as known if `is_known` says so or the options map it. If no row has one, the
    file is refused, or with `or_fullest_row` the first of its fullest rows is the header. Our own
    review workbook is refused, unless `allow_review`, and so are our exports that hold no records.
    """
    mapped = set(map(plain, file.options.mapping)) - {""}

    def count_known(cells: list[str]) -> int:
        distinct = set(cells[:MAX_COLUMNS]) - {""}
        return sum(is_known(cell) or (bool(mapped) and plain(cell) in mapped) for cell in distinct)

    found = [table for sheet in file.sheets() if (table := _table_in(sheet, count_known))]
    if not allow_review and any(is_review(table.headers) for table in found):
        raise ImportRefused(
            "This is a list of duplicate sets to review, and its records are here already. "
            "To apply its decisions, use `dedupe decide`."
        )
    tables = [table for table in found if count_known(table.headers)]
    if not (tables or (found and or_fullest_row)):
        raise ImportRefused(
            f"None of the first {HEADER_WITHIN} rows is a header. It must name at least one field, "
            "such as Name, Email or Phone, with commas, semicolons or tabs between the names."
        )
    table = _main_table(tables or found, count_known)
    if (width := len(table.headers)) > MAX_COLUMNS:
        raise ImportRefused(f"The file has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    if table.sheet.tab and not file.options.sheet:
        others = [quoted(one.sheet.tab) for one in tables if one is not table and one.head]
        left = f", and not {some_of(others)}" if others else ""
        table.notes.append(
            f"Read the sheet {quoted(table.sheet.tab)}{left}. --sheet chooses another."
        )
    if not (file.options.encoding or (table.sheet.encoding or "utf").startswith("utf")):
        table.notes.append(_encoding_note(table.sheet))
    return table


def plain(header: str) -> str:
    """A header without its case, spacing, accents and punctuation."""
    letters = _NOT_LETTERS.sub("", _PERSON.sub("", header[:200]))
    return letters.lower() if letters.isascii() else _NOT_PLAIN.sub("", anyascii(letters).lower())


def is_review(headers: list[str]) -> bool:
    """Whether these are the columns of `export sets`. An export of records starts with `id`."""
    words = set(map(plain, headers))
    has_decision = "decision" in words or {"outcome", "survivorreason"} <= words
    return has_decision and bool(words & {"set", "setid"}) and headers[0] != "id"


def _refuse_our_lists(sheet: InputSheet) -> None:
    for separator in sheet.separators or [""]:
        for _line, cells in islice(sheet.rows(separator, strict=False), 1):
            for name, header in _NOT_RECORDS.items():
                if header.fullmatch(",".join(cells)):
                    raise ImportRefused(
                        f"This file is from `dedupe export {name}`, and its rows are not records. "
                        "The exports that can be imported are `contacts` and `as-imported`."
                    )


def _table_in(sheet: InputSheet, count_known: Callable[[list[str]], int]) -> FileTable | None:
    def merit(reading: tuple[str, int, list[str]]) -> tuple[int, int]:
        """A title such as `Company`, alone in its row, scores low."""
        known, filled = count_known(reading[2]), sum(map(bool, reading[2]))
        return known, (filled > 1 if known else filled)

    _refuse_our_lists(sheet)
    readings = (
        (separator, line, cells)
        for separator in sheet.separators or [""]
        for line, cells in islice(
            sheet.rows(separator, strict=False), 1 if sheet.is_cards else HEADER_WITHIN
        )
        if any(cells)
    )
    if not (best := max(readings, key=merit, default=None)):
        return None
    separator, line, headers = best
    table = FileTable(sheet=sheet, separator=separator, header_line=line, headers=headers)
    first = islice(sheet.rows(separator, strict=False), HEADER_WITHIN + HEAD_ROWS)
    rows = Body(table, Problems(SKIP), []).rows(first)
    table.head.extend(next(in_batches(islice(rows, HEAD_ROWS)), []))
    return table


def _main_table(tables: list[FileTable], count_known: Callable[[list[str]], int]) -> FileTable:
    """Choose the first sheet that is a real list. A cover sheet can name a few fields too."""
    tables = [table for table in tables if table.head] or tables
    tables = [table for table in tables if not _COVER.fullmatch(table.sheet.tab.strip())] or tables
    widths = [count_known(table.headers) for table in tables]
    # `Name | Ann Quill` above `Company | Acme` is a form: its field names run downwards.
    sizes = [
        0
        if known < 2 and count_known([cells[0] for _, cells in table.head])
        else known * min(len(table.head), 10)
        for known, table in zip(widths, tables, strict=True)
    ]
    largest = max(sizes)
    return next(
        table
        for table, known, size in zip(tables, widths, sizes, strict=True)
        if size == largest or (2 * known > max(widths) and 2 * size >= largest)
    )


def _encoding_note(sheet: InputSheet) -> str:
    foreign = (line[:1000] for line in sheet.lines() if not line.isascii())
    words = dict.fromkeys(w for line in islice(foreign, 5) for w in _FOREIGN_WORD.findall(line))
    shown = ", ".join(map(quoted, islice(words, 3)))
    return (
        f"The file is not UTF-8 and was read as {sheet.encoding}: {shown}. "
        "If that looks wrong, it needs --encoding."
    )
