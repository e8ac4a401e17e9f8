"""`dedupe report`."""

from argparse import ArgumentParser
from pathlib import Path

from django.core.management.base import CommandError

from crm_merge.exports.report_file import report_html
from crm_merge.management.failures import writing
from crm_merge.management.subcommands.base import Subcommand, counted
from crm_merge.queries.report import build_report


class ReportCommand(Subcommand):
    help = "Write a data quality report as one HTML file."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("--out", required=True, type=Path, metavar="FILE", help=".html or -")

    def run(self) -> None:
        path: Path = self.options.out
        if str(path) != "-" and path.suffix.lower() not in (".html", ".htm"):
            raise CommandError("Give --out a name that ends in .html.")
        report = build_report(self.schema, None)
        if str(path) == "-":
            self.stdout.write(report_html(report))
            return
        with writing(path):
            path.write_text(report_html(report), encoding="utf-8")
        self.say(
            f"Wrote {path}: {counted(report.now.records, 'record')}. The duplicate rate is "
            f"{report.now.rate:.1%}, and was {report.before.rate:.1%} before merging."
        )
        if not report.scanned:
            self.say("No scan has run, so there may be more duplicates. Run `dedupe scan`.")
