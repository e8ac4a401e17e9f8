from argparse import ArgumentParser

from django.db.models import Count

from crm_merge import actions
from crm_merge.management.subcommands.base import Subcommand, counted
from crm_merge.models import Confidence, DuplicateSet


class ScanCommand(Subcommand):
    help = "Find duplicates and store them as sets."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--incremental",
            action="store_true",
            help="compare only the records that have changed since the last scan",
        )
        parser.add_argument("--background", action="store_true", help="leave it to a worker")

    def run(self) -> None:
        model, incremental = self.schema.model, self.options.incremental
        if self.options.background:
            self.say(f"{actions.start_scan(model, incremental=incremental)} is queued.")
            return
        with self.progress("Scanning") as show:
            scan = actions.scan(model, incremental=incremental, progress=show)
        changed = f", {scan.changed:,} of them new or changed" if scan.incremental else ""
        self.say(
            f"Scanned {counted(scan.records, 'record')}{changed}: "
            f"{counted(scan.sets_created, 'new set')}, {scan.sets_updated:,} changed, "
            f"{scan.sets_closed:,} closed."
        )
        waiting = DuplicateSet.objects.filter(
            content_type=self.schema.content_type, state=DuplicateSet.State.OPEN
        )
        counts = dict(waiting.values_list("confidence").annotate(Count("pk")))
        parts = ", ".join(f"{counts.get(name, 0):,} {name}" for name in Confidence.values)
        self.say(f"Open sets: {parts}.")
