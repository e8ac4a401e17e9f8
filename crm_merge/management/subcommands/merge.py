"""`dedupe merge --all`."""

import json
from argparse import ArgumentParser

from django.core.management.base import CommandError

from crm_merge import actions
from crm_merge.management.subcommands.base import Subcommand, counted
from crm_merge.models import Confidence, DuplicateSet, Run, RunEntry
from crm_merge.queries.runs import has_broker
from crm_merge.runs import held_reasons
from crm_merge.storage.reads import stream


class MergeCommand(Subcommand):
    help = "Merge the approved sets, and the others that have enough confidence."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--all", action="store_true", required=True, help="confirms that this is in bulk")
        add(
            "--confidence",
            choices=Confidence.values,
            default=Confidence.CERTAIN.value,
            help="the least that merges without approval (certain)",
        )
        add("--dry-run", action="store_true", help="report what would happen, and merge nothing")
        add("--background", action="store_true", help="queue the sets for a Celery worker")

    def run(self) -> None:
        options = self.options
        with self.progress("Checking" if options.dry_run else "Merging") as progress:
            run = actions.merge_all(
                self.schema.model,
                confidence=options.confidence,
                dry_run=options.dry_run,
                background=options.background,
                progress=progress,
            )
        if options.background and not run.finished_at:
            self._report_queued(run)
        else:
            self._report(run)
        self._report_the_less_confident()
        if run.failed:
            raise CommandError(f"{counted(run.failed, 'set')} failed to merge.")
        if not run.is_live and run.state != Run.State.DONE:
            raise CommandError(f"Run {run.pk} was {run.state} before its end.")

    def _report_queued(self, run: Run) -> None:
        self.say(f"Run {run.pk}: queued {counted(run.total, 'set')} for a worker.")
        if not has_broker():
            self.say(
                "No broker is set (CELERY_BROKER_URL), so only a running demo will pick them up. "
                "To merge them now, leave out --background."
            )

    def _report(self, run: Run) -> None:
        merged, held = counted(run.merged, "set"), f"{run.held:,}"
        if run.dry_run:
            self.say(f"Dry run: {merged} would merge and {held} would be held. Nothing changed.")
        else:
            self.say(f"Run {run.pk}: merged {merged}, held {held}.")
        for entry in stream(run.entries.exclude(outcome=RunEntry.Outcome.WOULD_MERGE)):
            self.say(f"  Set {entry.duplicate_set_id} ({entry.outcome}): {entry.message}")
        self._report_reasons(run)
        if run.merged and not run.dry_run:
            self.say(f"To take it back: dedupe undo --run {run.pk}")

    def _report_reasons(self, run: Run) -> None:
        reasons = held_reasons.reasons(run)
        if reasons:
            self.say("By reason (a set with several counts under each):")
        for reason in reasons:
            self.say(f"  {reason.text} ({counted(reason.sets, 'set')})")
            for number, offer in enumerate(reason.offers):
                self.say(f"    {'Or' if number else 'To free them'}: {offer.sentence}")
                self.say(f"      {json.dumps(offer.rule)}")
        if any(reason.offers for reason in reasons):
            model = f" --model {self.options.model}" if self.options.model else ""
            self.say(
                f"To use a rule: dedupe rules dump{model} > rules.json, add it at the end of "
                f'"rules", then dedupe rules load{model} rules.json and merge again.'
            )

    def _report_the_less_confident(self) -> None:
        unapproved = DuplicateSet.objects.filter(
            content_type=self.schema.content_type, state=DuplicateSet.State.OPEN, fingerprint=""
        )
        wanted = Confidence.at_least(self.options.confidence)
        if left := unapproved.exclude(confidence__in=wanted).count():
            self.say(f"Left for review: {counted(left, 'set')} below “{self.options.confidence}”.")
