"""Taking a run from its start to its end: in one go, or in turns that workers share."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from uuid import uuid4

from celery.exceptions import SoftTimeLimitExceeded
from django import db
from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge.conf import setting
from crm_merge.errors import Refused, log_failure
from crm_merge.jobs import dispatch, leases
from crm_merge.matching import scan_job
from crm_merge.models import Run
from crm_merge.runs import dry_runs, lifecycle, select_sets, set_batches
from crm_merge.storage import analyze
from crm_merge.storage.transactions import is_contention, is_outage

logger = logging.getLogger(__name__)

#: After this long a worker sends the run to the back of the queue, behind any other task.
SLICE_SECONDS = 1.0
#: The waits for a database that is busy or away. After the last, the sweep takes over.
_OUTAGE_WAITS = (0.5, 1, 2, 4, 8, 16, 32)
_REVIEWS_AT_ONCE = 20


def work_to_end(run: Run, progress: lifecycle.Progress | None = None) -> None:
    """Work on the run until it ends or is paused."""
    lease = uuid4().hex
    while run.state in Run.ACTIVE:
        if not _retry_on_outage(run, lease):
            set_batches.release_claimed(run, lease)
            lifecycle.finish_if_done(run)
            if not run.in_process:
                return
            if run.is_live:  # Someone has one of its sets locked.
                time.sleep(0.1)
        elif progress:
            lifecycle.refresh(run)
            progress(run.done, run.total)


def work_time_slice(run_id: int, nudge: int | None = None) -> None:
    """What a worker does with a message: a short stretch of the run, then passing it on."""
    run = Run.objects.filter(pk=run_id, in_process=False, finished_at=None).first()
    if run is None:
        return
    between = _merge_reviewed_sets if run.kind != Run.Kind.REVIEW else lambda: None
    # Messages from before the latest nudge end here, or the sweep would pile them up.
    if _turn(run, between) and nudge in (None, run.nudges):
        dispatch.send(dispatch.MERGE_QUEUED, run.pk, run.nudges)


def _merge_reviewed_sets() -> None:
    """A person is waiting for these, so they go between any two steps of a bulk run."""
    waiting = Run.objects.filter(state=Run.State.QUEUED, kind=Run.Kind.REVIEW).order_by("pk")
    for run in waiting[:_REVIEWS_AT_ONCE]:
        _turn(run, lambda: None)


def _turn(run: Run, between: Callable[[], None]) -> bool:
    """Returns whether there is more to do."""
    lease, deadline = uuid4().hex, time.monotonic() + SLICE_SECONDS
    permission = "merge" if run.kind == Run.Kind.REVIEW else "merge_in_bulk"
    if problem := lifecycle.lost_permission(run, permission):
        lifecycle.stop(run, Run.State.STOPPED, problem)
    try:
        between()
        while (busy := _retry_on_outage(run, lease)) and time.monotonic() < deadline:
            between()
    except SoftTimeLimitExceeded:
        logger.warning("A turn of run %d reached Celery's time limit.", run.pk)
        set_batches.release_claimed(run, lease)
        # With nothing left to make smaller, the next turn waits for the sweep.
        return run.enrolled and set_batches.halve_batches(run)
    except (OperationalError, InterfaceError) as error:
        log_failure(logger, f"Run {run.pk} was left to the sweep", error)
        with suppress(db.Error):  # The lease then expires instead.
            set_batches.release_claimed(run, lease)
        return False
    except Exception as error:
        log_failure(logger, f"Run {run.pk} stopped", error)
        lifecycle.stop(run, Run.State.STOPPED, lifecycle.format_error(error))
        return False
    set_batches.release_claimed(run, lease)
    lifecycle.should_continue(run)
    lifecycle.finish_if_done(run)
    return busy and run.state in Run.ACTIVE


def _retry_on_outage(run: Run, lease: str) -> bool:
    """Take a step, waiting for a database that is busy or being restarted."""
    step = partial(_step, run, lease)
    for wait in _OUTAGE_WAITS:
        try:
            return step()
        except (OperationalError, InterfaceError) as error:
            if connection.in_atomic_block or not (is_outage(error) or is_contention(error)):
                raise
            trouble = "has lost the database" if is_outage(error) else "finds the database busy"
        logger.warning("Run %d %s, and tries again in %s s.", run.pk, trouble, wait)
        connection.close()
        time.sleep(wait)
        step = partial(_step, run, lease, again=True)
    return step()


def _step(run: Run, lease: str, *, again: bool = False) -> bool:
    """Do the next piece of the run. Returns whether there was one for this process."""
    if again:
        set_batches.release_claimed(run, lease)
    if not lifecycle.should_continue(run):
        return False
    if run.state == Run.State.QUEUED:
        waiting = lifecycle.run_row(run).filter(state=Run.State.QUEUED)
        waiting.update(state=Run.State.RUNNING, touched_at=timezone.now())
    if run.left > setting("BATCH_SIZE"):
        analyze.analyze_grown_tables(run.schema)
    if not run.enrolled:
        return _alone(run, _prepare)
    if run.dry_run:
        return _alone(run, dry_runs.check_next_batch)
    return set_batches.merge_next_batch(run, lease)


def _alone(run: Run, step: Callable[[Run], bool]) -> bool:
    if run.in_process:  # Its process has the lease throughout.
        return step(run)
    with leases.holding(run) as mine:
        if mine and run.expired_leases >= leases.MOST_EXPIRED:
            lifecycle.stop(
                run, Run.State.STOPPED, _("A worker died three times while working on it.")
            )
        return mine and run.state in Run.ACTIVE and step(run)


def _prepare(run: Run) -> bool:
    if run.enrolled:  # By the worker that had the lease just before.
        return True
    if run.scan_first and not _scan(run):
        return False
    select_sets.select_for_run(run)
    if not run.in_process and run.total:
        # This worker's own message is replaced by one for each worker that the run can use.
        lifecycle.wake_workers(run)
    return True


def _scan(run: Run) -> bool:
    """A scan covers every record, whoever asked; the run takes only what its user may see."""
    try:
        schema = scan_job.prepare(run.schema.model, None)
        scan_job.scan_now(schema, True, None, lambda *_counts: _merge_reviewed_sets())
    except Refused as refusal:
        if refusal.code != "scan_running":  # For that, the sweep brings the run back.
            lifecycle.stop(run, Run.State.STOPPED, str(refusal))
        return False
    return True
