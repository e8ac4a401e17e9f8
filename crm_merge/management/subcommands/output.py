"""The base class for subcommands that write a table to `--out`."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from django.core.management.base import CommandError, OutputWrapper

from crm_merge.exports.csv_file import sheet_lines
from crm_merge.exports.files import save
from crm_merge.exports.record_rows import BATCH
from crm_merge.exports.sheet import ExportTable, Rows
from crm_merge.management.failures import writing
from crm_merge.management.subcommands.base import Subcommand, counted

_OTHER_FORMATS = (".xls", ".xlsm", ".xlsb", ".ods", ".tsv", ".json", ".zip", ".xlsx.gz")


class TableCommand(Subcommand):
    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add = parser.add_argument
        about = ".csv, .csv.gz or .xlsx; without it, or with -, the CSV is printed"
        add("--out", default=Path("-"), type=Path, metavar="FILE", help=about)
        add("--raw", action="store_true", help="do not guard against formulas: for loaders only")

    def check_out(self) -> None:
        """Refuse a format that cannot be written, before any work is done."""
        if self.options.out.name.lower().endswith(_OTHER_FORMATS):
            raise CommandError("Give --out a name that ends in .csv, .csv.gz or .xlsx.")

    def write(self, sheet: ExportTable) -> None:
        path: Path = self.options.out
        # After a failed write, close the row generator before its database connection closes.
        with closing(sheet.rows):
            if str(path) == "-":
                self._print(sheet)
            else:
                self._save(sheet, path)

    def _print(self, sheet: ExportTable) -> None:
        for line in sheet_lines(sheet, raw=self.options.raw):
            self.stdout.write(line, ending="")
        self.stdout = OutputWrapper(sys.stderr)  # Keep later messages out of the data.

    def _save(self, sheet: ExportTable, path: Path) -> None:
        with self.progress("Exporting") as progress:
            tracked = replace(sheet, rows=_rows_with_progress(sheet, progress))
            with writing(path):
                written = save(path, tracked, raw=self.options.raw)
        self.say(f"Wrote {counted(written, 'row')} to {path}.")


def _rows_with_progress(sheet: ExportTable, progress: Callable[[int, int], None]) -> Rows:
    for done, row in enumerate(sheet.rows):
        if done % BATCH == 0:
            progress(done, sheet.total)
        yield row
