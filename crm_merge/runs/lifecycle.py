"""A run's bookkeeping: starting, counting, and ending."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any, TypeAlias

from django import db
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import FAILED, MergeRefused
from crm_merge.jobs import dispatch, leases
from crm_merge.logs import log_done, who
from crm_merge.models import DuplicateSet, RuleVersion, Run, RunEntry, RunUndo
from crm_merge.rules import documents
from crm_merge.runs import summary_email
from crm_merge.schema.schema import Schema
from crm_merge.sets import states
from crm_merge.sets.states import State
from crm_merge.storage.transactions import atomically

logger = logging.getLogger(__name__)

#: Called after each batch with the number of sets done, and the number in all.
Progress: TypeAlias = Callable[[int, int], object]

WAITING = (State.QUEUED, State.MERGING)

_SETS_PER_RELEASE = 900


def start(schema: Schema, version: RuleVersion, user: access.User, **values: Any) -> Run:
    return Run.objects.create(
        content_type=schema.content_type,
        rule_version=documents.save_version(version),
        **started_by(user),
        **values,
    )


def started_by(user: access.User) -> dict[str, Any]:
    return {"user": user, "user_name": user.get_username() if user else ""}


def lost_permission(work: Run | RunUndo, permission: str) -> str | None:
    """Why the work may not go on, if its user has gone or may no longer do it."""
    if not work.user_name or (work.user and access.allowed(work.user, permission)):
        return None
    return _("The user who started it no longer has permission for it.")


def format_error(error: Exception) -> str:
    """An error's own text could quote a record, and this is sent by email."""
    return _("It met an error (%s). The worker's log says where.") % type(error).__name__


def run_row(run: Run) -> QuerySet[Run]:
    return Run.objects.filter(pk=run.pk)


def refresh(run: Run) -> None:
    """Read what other processes change, and keep the user and rules that are already loaded."""
    counts = ["total", "merged", "held", "failed", "batch_size", "nudges"]
    run.refresh_from_db(fields=["state", "enrolled", "problem", "finished_at", *counts])


def wake_workers(run: Run) -> None:
    """Send for as many workers as the run can keep busy."""
    run_row(run).update(nudges=F("nudges") + 1)
    refresh(run)
    alone = run.dry_run or not run.enrolled or connection.vendor == "sqlite"
    batches = ceil(run.left / setting("BATCH_SIZE"))
    workers = 1 if alone else min(max(batches, 1), setting("WORKERS_PER_RUN"))
    dispatch.send(dispatch.MERGE_QUEUED, run.pk, run.nudges, copies=workers)


def held_entry(run: Run, keys: list[str], set_id: int | None, refusal: MergeRefused) -> RunEntry:
    first, *others = dict.fromkeys((p.code, p.field or "") for p in refusal.problems)
    return RunEntry(
        run=run,
        duplicate_set_id=set_id,
        keys=keys,
        outcome=RunEntry.Outcome.FAILED if refusal.code == FAILED else RunEntry.Outcome.HELD,
        code=refusal.code,
        field=first[1],
        other_problems=[list(other) for other in others] or None,
        message=str(refusal),
    )


def not_approved() -> MergeRefused:
    sentence = _("This set is no longer approved, and the run takes only approved sets.")
    return MergeRefused(sentence, code="not_approved")


def database_busy() -> MergeRefused:
    sentence = _("The database was too busy to merge this set in time. Try it again.")
    return MergeRefused(sentence, code="database_busy")


def record_batch(run: Run, merged: int, entries: list[RunEntry]) -> None:
    """Add a batch to the run. Do this last, because workers queue for the run's row."""
    RunEntry.objects.bulk_create(entries)
    outcomes = [entry.outcome for entry in entries]
    run_row(run).update(
        merged=F("merged") + merged,
        held=F("held") + outcomes.count(RunEntry.Outcome.HELD),
        failed=F("failed") + outcomes.count(RunEntry.Outcome.FAILED),
        touched_at=timezone.now(),
    )
    if RunEntry.Outcome.FAILED in outcomes:
        run.refresh_from_db(fields=["failed"])


def fails_too_often(run: Run) -> bool:
    return run.failed >= setting("MAX_FAILURES")


def should_continue(run: Run) -> bool:
    """Whether to start another batch. Stops a run in which too many sets have failed."""
    refresh(run)
    if run.is_live and fails_too_often(run):
        stop(run, Run.State.STOPPED, _("Too many sets failed."))
    return run.state in Run.ACTIVE


def finish_if_done(run: Run) -> None:
    """Mark the run as done, unless a set is still waiting in it or it has ended already."""
    waiting = DuplicateSet.objects.filter(run=OuterRef("pk"), state__in=WAITING)
    pending = RunEntry.objects.filter(run=OuterRef("pk"), outcome=RunEntry.Outcome.PENDING)
    live = run_row(run).filter(state__in=Run.LIVE, enrolled=True)
    live.filter(~Exists(waiting), ~Exists(pending)).update(state=Run.State.DONE)
    clean_up_ended(run)


def stop(run: Run, state: str, problem: str = "") -> None:
    """End the run early. Its merges stand, and its waiting sets are open again."""
    if connection.in_atomic_block:
        # The run's row will stay locked, so its sets must be locked first.
        list(_waiting(run).select_for_update().order_by("pk").values_list("pk"))
    run_row(run).filter(state__in=Run.LIVE).update(state=state, problem=problem)
    clean_up_ended(run)


def clean_up_ended(run: Run) -> None:
    """Clear up after a run that is over. The sweep repeats this if it is cut short."""
    refresh(run)
    if run.is_live or run.finished_at:
        return
    if run.state != Run.State.DONE:
        while _waiting(run).exists():
            atomically(lambda: _release_some(run))
        run.entries.filter(outcome=RunEntry.Outcome.PENDING).delete()
    # A process that is still at work, such as on a scan, keeps the run's series to itself.
    closed = run_row(run).filter(leases.free(), finished_at=None).update(finished_at=timezone.now())
    refresh(run)
    if closed:
        _log_end(run)
        summary_email.send(run)


def _log_end(run: Run) -> None:
    # Not through its schema: the model may no longer be registered.
    model = ".".join(ContentType.objects.get_for_id(run.content_type_id).natural_key())
    log_done(
        logger,
        "Run %d (%s%s) of %s by %s is %s: %d sets, %d %s, %d held, %d failed.%s",
        *(run.pk, run.kind, ", dry run" if run.dry_run else ""),
        *(model, who(run.user_id), run.state, run.total),
        *(run.merged, "would merge" if run.dry_run else "merged", run.held, run.failed),
        run.problem and f" {run.problem}",
    )


def _waiting(run: Run) -> QuerySet[DuplicateSet]:
    return DuplicateSet.objects.filter(run=run, state__in=WAITING)


def _release_some(run: Run) -> None:
    """The sets go on naming the run, so that a retry finds them."""
    some = list(_waiting(run).values_list("pk", flat=True)[:_SETS_PER_RELEASE])
    locked = states.lock_many(some).values()
    # Whoever takes back the set that they queued does not expect a schedule to merge it.
    withdrawn = run.kind == Run.Kind.REVIEW and run.state == Run.State.CANCELLED
    states.change(
        [found.pk for found in locked if found.run_id == run.pk and found.state in WAITING],
        State.OPEN,
        **states.NO_APPROVAL if withdrawn else {},
    )


@contextmanager
def running_in_process(run: Run) -> Iterator[None]:
    """Work on a run in this process, and end it however the work ends."""
    try:
        with leases.holding(run):
            yield
    except BaseException as error:
        with suppress(db.Error):  # The sweep then ends it.
            stopped = isinstance(error, KeyboardInterrupt)
            stop(run, Run.State.CANCELLED if stopped else Run.State.INTERRUPTED)
        raise
    should_continue(run)
    finish_if_done(run)


def end_abandoned() -> None:
    """End the runs whose own process was killed."""
    silent = Q(leases.free(), touched_at__lt=timezone.now() - leases.length())
    for run in Run.objects.filter(silent, in_process=True, finished_at=None):
        stop(run, Run.State.INTERRUPTED)
