"""Opening a file of any supported format. Its content decides, not its name."""

import gzip
import hashlib
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from crm_merge.errors import Refused
from crm_merge.imports.readers.csv_sheet import CsvSheet
from crm_merge.imports.readers.markup import MARKUP, MarkupSheet
from crm_merge.imports.readers.sheets import InputSheet
from crm_merge.imports.readers.streams import (
    BLOCK,
    Bytes,
    Opener,
    Source,
    check_size,
    refusing_damage,
)
from crm_merge.imports.readers.text import Text
from crm_merge.imports.readers.xlsx import Workbook, XlsxSheet
from crm_merge.imports.results import ImportRefused, Options, quoted, some_of

if TYPE_CHECKING:
    from crm_merge.imports.readers.table import FileTable
    from crm_merge.imports.readers.xls import XlsSheet

MOST_SHEETS = 200
_TABLE_FILES = (".csv", ".tsv", ".vcf")
_SAVE_AS = "Save it as .xlsx or CSV."
_OTHER_FORMATS = re.compile(rb"%PDF-|\x89PNG|\xff\xd8\xff|7z\xbc\xaf|Rar!|!BDN|SQLite format")


class InputFile:
    """A file that can be read any number of times, in memory that does not grow with it."""

    def __init__(self, source: Source, options: Options | None = None) -> None:
        self.options = options or Options()
        self._content = Bytes(source)
        self._start = self._content.read_at(0, 16)
        #: The tables that have been found in it, by the way in which each was looked for.
        self.tables: dict[object, FileTable] = {}

    def digest(self) -> str:
        digest = hashlib.sha256()
        for at in range(0, self._content.size, BLOCK):
            digest.update(self._content.read_at(at, BLOCK))
        return digest.hexdigest()

    def sheet_names(self) -> list[str]:
        """List a workbook's sheets or an archive's files. Errors are left for reading to report."""
        with suppress(ImportRefused):
            return ([sheet.tab for sheet in self._tabs] or self._members)[:MOST_SHEETS]
        return []

    def sheets(self) -> Iterator[InputSheet]:
        """Return the sheet that the options name, or else each visible one."""
        wanted = self.options.sheet
        names = some_of(list(map(quoted, self.sheet_names())), 10)
        if self._tabs and not wanted:
            yield from (sheet for sheet in self._tabs[:MOST_SHEETS] if not sheet.is_hidden)
        elif self._tabs:
            if not (found := [sheet for sheet in self._tabs if sheet.tab == wanted]):
                raise ImportRefused(f"There is no sheet {quoted(wanted)}. --sheet takes {names}.")
            yield found[0]
        elif self._archive:
            if not self._members:
                raise ImportRefused(
                    f"This is neither an .xlsx workbook nor an archive of a CSV file. {_SAVE_AS}"
                )
            if len(members := [name for name in self._members if wanted in ("", name)]) != 1:
                raise ImportRefused(f"Choose a file with --sheet: {names}.")
            yield self._member(members[0])
        elif self._start.startswith(b"\x1f\x8b"):
            content = self._content
            yield self._text(lambda: cast(IO[bytes], gzip.GzipFile(fileobj=content.open())))
        elif _OTHER_FORMATS.match(self._start):
            raise ImportRefused("This is not a table. Import a CSV, Excel or vCard file.")
        else:
            yield self._text(self._content.open)

    def lines(self) -> Iterator[str]:
        """Return all the text of every sheet, hidden or not, to search in."""
        members = map(self._member, self._members) if self._members else self.sheets()
        for sheet in self._tabs or members:
            yield from sheet.lines()

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        if not self._start.startswith(b"PK\x03\x04"):
            return None
        with refusing_damage(ValueError, NotImplementedError):
            archive = zipfile.ZipFile(self._content.open())
        check_size(sum(member.file_size for member in archive.infolist()), self._content.size)
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise ImportRefused("This archive has a password. Unpack it first.")
        return archive

    @cached_property
    def _tabs(self) -> Sequence["XlsxSheet | XlsSheet"]:
        mark = self.options.decimal_mark or "."
        if self._start.startswith(b"\xd0\xcf\x11\xe0"):
            from crm_merge.imports.readers.xls import xls_sheets  # Few files need its library.

            return xls_sheets(self._content, mark)
        names = self._archive.namelist() if self._archive else []
        if self._archive and "_rels/.rels" in names and "xl/workbook.bin" not in names:
            return Workbook(self._archive, self._content.size, mark).sheets
        return []

    @cached_property
    def _members(self) -> list[str]:
        names = self._archive.namelist() if self._archive else []
        return [n for n in names if n.lower().endswith(_TABLE_FILES) and "__MACOSX" not in n]

    def _member(self, name: str) -> InputSheet:
        archive = self._archive
        assert archive
        with refusing_damage(NotImplementedError):
            return self._text(lambda: archive.open(name))

    def _text(self, opener: Opener) -> InputSheet:
        text = Text(opener, self._content.size, self.options.encoding)
        if not (text.start or any(map(str.strip, text.blocks()))):
            raise ImportRefused("The file is empty.")
        if text.start.upper().startswith("BEGIN:VCARD"):
            from crm_merge.imports.readers.vcard import VcardSheet  # Few files need its library.

            return VcardSheet(text)
        return MarkupSheet(text) if MARKUP.match(text.start) else CsvSheet(text)


@contextmanager
def reading(
    file: str | os.PathLike[str] | bytes | IO[bytes], options: Options
) -> Iterator[InputFile]:
    """Open a file that is not being imported. What cannot be read raises Refused."""
    try:
        yield InputFile(Path(file) if isinstance(file, str | os.PathLike) else file, options)
    except ImportRefused as error:
        raise Refused(str(error), code="bad_file") from error
