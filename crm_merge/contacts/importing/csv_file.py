"""A CSV file as numbered rows of text. Another format needs only to offer the same."""

import csv
import gzip
import hashlib
import re
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bs4 import UnicodeDammit

from crm_merge.contacts.importing.outcome import ImportRefused, Problem
from crm_merge.exports.formulas import unguard

MAX_BYTES = 500 * 1024 * 1024
MAX_LINE = 10_000_000
SEPARATORS = (",", ";", "\t", "|")

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CsvFile:
    text: str
    encoding: str
    digest: str

    def rows(self, separator: str, *, strict: bool = True) -> Iterator[Row]:
        reader = csv.reader(
            self._lines(), delimiter=separator, skipinitialspace=True, strict=strict
        )
        line = 1
        try:
            for cells in reader:
                yield line, [cell and unguard(cell.strip()) for cell in cells]
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise ImportRefused(problems=[Problem(line, "", _explain(error))]) from None

    def _lines(self) -> Iterator[str]:
        for number, match in enumerate(_LINE.finditer(self.text), 1):
            if match.end() - match.start() > MAX_LINE:
                cause = f"it is longer than the limit of {MAX_LINE:,} characters."
                raise ImportRefused(problems=[Problem(number, "", cause)])
            yield match[0]


def read_csv(path: Path, encoding: str = "") -> CsvFile:
    data = _content(path)
    if data.startswith(_WORKBOOK_STARTS):
        raise ImportRefused("This is a workbook or a zip archive. Save the sheet as CSV.")
    text, encoding = _decode(data, encoding) if data else ("", "")
    # PostgreSQL cannot store NUL, and a byte order mark is no part of the first header.
    text = text.replace("\0", "").replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise ImportRefused("The file is empty.")
    return CsvFile(
        text=unicodedata.normalize("NFC", text),
        encoding=encoding,
        digest=hashlib.sha256(data).hexdigest(),
    )


def _content(path: Path) -> bytes:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if not (too_large := path.stat().st_size > MAX_BYTES):
            with opener(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ImportRefused(f"{path} is not a whole gzip file: {error}.") from None
    except OSError as error:
        raise ImportRefused(f"Cannot read {path}: {error.strerror}.") from None
    if too_large or len(data) > MAX_BYTES:
        raise ImportRefused(f"The file is over the limit of {MAX_BYTES >> 20} MB. Split it.")
    return data


def _decode(data: bytes, encoding: str) -> tuple[str, str]:
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (LookupError, UnicodeError) as error:
            raise ImportRefused(f"Cannot read the file as {encoding}: {error}.") from None
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup
    if text is None or decoded.contains_replacement_characters or "\0" in text[:4]:
        raise ImportRefused("The file is not UTF-8 text. Name its encoding with --encoding.")
    return text, decoded.original_encoding or "utf-8"


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        limit = f"{csv.field_size_limit():,}"
        return f"a cell is over the limit of {limit} characters, or a quote is never closed."
    if "end of data" in str(error):
        return "a quote is never closed. Is the file cut short?"
    return 'text follows a closing quote. Inside a quoted cell, write a quote twice: "".'
