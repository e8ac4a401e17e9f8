"""`dedupe export`."""

from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path

from django.core.management.base import CommandError

from crm_merge.exports.csv_file import lines, write_csv
from crm_merge.exports.tables import EXPORTS, Rows
from crm_merge.management.subcommands.base import Subcommand, counted


class Export(Subcommand):
    help = "Write the records, the unsettled duplicate sets, or the merges to a CSV file."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("what", choices=list(EXPORTS), help="'contacts' means the records of any model")
        add("--out", required=True, type=Path, metavar="FILE", help=".csv, .csv.gz, or - to print")
        add("--raw", action="store_true", help="do not guard against formulas: for loaders only")

    def run(self) -> None:
        # After a failed write, the open cursor must go before its connection does.
        with closing(EXPORTS[self.options.what](self.schema)) as rows:
            self._write(rows, self.options.out, self.options.raw)

    def _write(self, rows: Rows, path: Path, raw: bool) -> None:
        if str(path) == "-":
            for line in lines(rows, raw=raw):
                self.stdout.write(line, ending="")
            return
        if path.suffix.lower() in (".xlsx", ".xls"):
            raise CommandError("Exports are CSV. Give --out a name that ends in .csv.")
        try:
            written = write_csv(path, rows, raw=raw)
        except OSError as error:
            raise CommandError(f"Cannot write {path}: {error.strerror}.") from error
        self.say(f"Wrote {counted(written, 'row')} to {path}.")
