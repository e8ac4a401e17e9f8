"""`dedupe import`."""

from argparse import ArgumentParser
from dataclasses import fields
from pathlib import Path

from django.core.management.base import CommandError

from crm_merge.contacts.importing.cells import DATE_ORDERS, DECIMAL_MARKS
from crm_merge.contacts.importing.importer import import_file
from crm_merge.contacts.importing.outcome import ImportRefused, Options, Summary, some_of
from crm_merge.contacts.models import Contact
from crm_merge.management.subcommands.base import Subcommand, counted


def add_file_options(parser: ArgumentParser) -> None:
    """An option for each field of `Options`."""
    add = parser.add_argument
    add("--source", metavar="NAME", help="the system that its ids belong to (the file's name)")
    add("--set-column", metavar="HEADER", help="the column that groups duplicates (set_id)")
    add("--encoding", help="needed unless it is UTF-8, UTF-16 or cp1252")
    add("--date-order", choices=DATE_ORDERS, help="how to read 01/02/2024")
    add("--decimal-mark", choices=DECIMAL_MARKS, metavar="MARK", help="a point or a comma")


class Import(Subcommand):
    help = "Add the contacts in a CSV file: all of them, or none if a row is bad."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a .csv or .csv.gz file")
        add_file_options(parser)

    def run(self) -> None:
        if self.options.model and self.schema.model is not Contact:
            raise CommandError(f"Only contacts can be imported, not {self.schema.label}.")
        given = {f.name: getattr(self.options, f.name) or "" for f in fields(Options)}
        try:
            with self.progress("Importing") as progress:
                summary = import_file(self.options.file, Options(**given), progress=progress)
        except ImportRefused as error:
            raise CommandError(f"Nothing was imported.\n{error}") from error
        self._report(summary)

    def _report(self, summary: Summary) -> None:
        self.say(f"Imported {counted(summary.created, 'contact')} (source: {summary.source}).")
        if summary.known:
            self.say(f"Skipped {counted(summary.known, 'row')} already here.")
        if summary.sets:
            made = counted(summary.sets, "duplicate set")
            self.say(f"Made {made} of up to {summary.largest_set:,} contacts.")
        if new := [f"{field.name} ({field.type})" for field in summary.new_fields]:
            self.say(f"New custom fields: {some_of(new, 30)}.")
        for note in summary.notes:
            self.say(note)
