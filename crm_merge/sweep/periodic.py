"""The periodic sweep, which picks up whatever a dead worker or an emptied broker left behind."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.utils import timezone

from crm_merge import hooks
from crm_merge.conf import setting
from crm_merge.errors import log_failure
from crm_merge.imports import retention
from crm_merge.imports.uploads import drafts
from crm_merge.imports.uploads.undo_job import ImportUndoRunner
from crm_merge.imports.uploads.worker import UploadRunner
from crm_merge.matching import follow_up
from crm_merge.matching.scan_job import ScanRunner
from crm_merge.merge import late_rows
from crm_merge.models import CleanUp, DuplicateSet, Run
from crm_merge.registry import schemas
from crm_merge.retention import erasure
from crm_merge.runs import clean_ups, lifecycle, recheck, set_batches
from crm_merge.runs.clean_up_undo import CleanUpUndoRunner
from crm_merge.runs.run_undo import UndoRunner
from crm_merge.runs.worker import RunRunner
from crm_merge.schema.schema import Schema
from crm_merge.sets import assignments, notes, search_text, visits
from crm_merge.sets.states import State
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import bisect_failures, is_interruption

logger = logging.getLogger(__name__)

#: A sweep checks at most this many held sets, starting with those checked longest ago.
_HELD_SETS_PER_SWEEP = 1000
_SECONDS_FOR_HELD_SETS = 1


def sweep() -> None:
    """Run each step of the sweep. One that fails does not stop the others."""
    steps: list[Callable[[], object]] = [clean_ups.end_abandoned]
    steps += [partial(_recover_run, run) for run in Run.objects.filter(finished_at=None)]
    steps += [clean_ups.CleanUpRunner.resend, CleanUpUndoRunner.resend]
    steps += [RunRunner.resend, UndoRunner.resend, ScanRunner.resend, UploadRunner.resend]
    steps += [ImportUndoRunner.resend]
    steps += [drafts.expire, retention.expire_changes, *hooks.get("sweep_steps")]
    steps += [
        partial(step, schema)
        for schema in schemas()
        for step in (
            recheck.after_rule_changes,
            recheck_held,
            late_rows.move_late_rows,
            follow_up.run_waiting,
            assignments.release_unreachable,
            search_text.refresh_some,
        )
    ]
    steps += [notes.expire_choices, visits.forget_lapsed]
    for step in [*steps, erasure.expire_snapshots, _forget_old_dry_runs]:
        try:
            step()
        except Exception as error:
            if is_interruption(error):
                raise
            log_failure(logger, "A step of the sweep failed", error)


def _recover_run(run: Run) -> None:
    """Take back the sets of dead workers, and close a run whose end was cut short."""
    if run.in_process:
        lifecycle.clean_up_ended(run)
    else:
        set_batches.release_expired(run)
        lifecycle.finish_if_done(run)


def _forget_old_dry_runs() -> None:
    cutoff = timezone.now() - timedelta(days=setting("SNAPSHOT_DAYS"))
    for jobs in (Run.objects.filter(clean_up=None), CleanUp.objects.all()):
        if old := jobs.filter(dry_run=True, finished_at__lt=cutoff).first():
            old.delete()


def recheck_held(schema: Schema) -> None:
    """Reopen held sets whose problem has gone, and close those left with one record."""
    held = DuplicateSet.objects.filter(
        content_type=schema.content_type, state=State.HELD, checked_at__isnull=False
    )
    due = list(held.order_by("checked_at").values_list("pk", flat=True)[:_HELD_SETS_PER_SWEEP])

    def failed(set_id: int, error: Exception) -> None:
        log_failure(logger, f"Held set {set_id} could not be checked", error)
        held.filter(pk=set_id).update(checked_at=timezone.now())

    deadline = time.monotonic() + _SECONDS_FOR_HELD_SETS
    for chunk in chunks(due, 100):
        bisect_failures(chunk, partial(recheck.recheck_held_sets, schema), failed, busy=failed)
        if time.monotonic() > deadline:
            break
