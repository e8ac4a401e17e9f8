import os
from argparse import ArgumentParser
from typing import Any

from django.db.models import Count, QuerySet

from crm_merge import actions
from crm_merge.management.subcommands import where
from crm_merge.management.subcommands.base import Subcommand, counted
from crm_merge.models import Confidence, CrossMatch, DuplicateSet
from crm_merge.queries.cross_matches import current_matches
from crm_merge.registry import matched_models, model_matches
from crm_merge.sets import record_filter

#: Each takes a few hundred megabytes, and they all wait for one database.
_MOST_PROCESSES = 8


class ScanCommand(Subcommand):
    help = "Find a model's duplicates, and its matches with other models."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--incremental",
            action="store_true",
            help="compare only the records that have changed since the last scan",
        )
        where.add_option(parser)
        parser.add_argument(
            "--processes",
            type=int,
            default=min(_usable_cores(), _MOST_PROCESSES),
            metavar="N",
            help=f"use at most N processes (default: one for each core, up to {_MOST_PROCESSES})",
        )
        parser.add_argument("--background", action="store_true", help="leave it to a worker")

    def run(self) -> None:
        model, incremental = self.schema.model, self.options.incremental
        tests = where.parse(self.options.where, [self.schema, *matched_models(self.schema)])
        if self.options.background:
            queued = actions.start_scan(model, incremental=incremental, where=tests)
            self.say(f"{queued} is queued.")
            self.warn_if_no_broker("To scan now, leave out --background.")
            return
        with self.progress("Scanning", threaded=False) as show:
            scan = actions.scan(
                model,
                incremental=incremental,
                where=tests,
                progress=show,
                processes=self.options.processes,
            )
        for line in record_filter.describe(scan.where):
            self.say(f"Only: {line}.")
        changed = f", {scan.changed:,} of them new or changed" if scan.incremental else ""
        self.say(
            f"Scanned {counted(scan.records, 'record')}{changed}: "
            f"{counted(scan.sets_created, 'new set')}, {scan.sets_updated:,} changed, "
            f"{scan.sets_closed:,} closed."
        )
        waiting = DuplicateSet.objects.filter(
            content_type=self.schema.content_type, state=DuplicateSet.State.OPEN
        )
        self.say(f"Open sets: {_by_confidence(waiting)}.")
        self._report_matches()

    def _report_matches(self) -> None:
        """Count the open matches with each other model, and name the models left to scan."""
        others = {}
        for match in model_matches(self.schema):
            other = match.target if match.source is self.schema else match.source
            if not other.model._default_manager.exists():
                continue
            ours, theirs = (s.model._meta.verbose_name_plural for s in (match.source, match.target))
            found = current_matches(match, None).filter(state=CrossMatch.State.OPEN)
            self.say(f"Open matches of {ours} with {theirs}: {_by_confidence(found)}.")
            others[other.label] = other.model._meta.verbose_name_plural
        for label, plural in others.items() if not self.options.model else ():
            self.say(f"To find the duplicates among {plural}, run: dedupe scan --model {label}")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _by_confidence(rows: QuerySet[Any]) -> str:
    counts = dict(rows.values_list("confidence").annotate(Count("pk")))
    return ", ".join(f"{counts.get(name, 0):,} {name}" for name in Confidence.values)
