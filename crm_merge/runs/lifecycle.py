"""A run's bookkeeping: counting its sets, and ending it."""

import logging
from collections.abc import Iterable
from typing import Any

from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import FAILED, MergeRefused, Refused
from crm_merge.jobs import dispatch, leases
from crm_merge.logs import log_done, who
from crm_merge.models import DuplicateSet, Run, RunEntry
from crm_merge.models.runs import RunJob
from crm_merge.runs import summary_email
from crm_merge.sets import states
from crm_merge.sets.states import State
from crm_merge.storage import sql
from crm_merge.storage.transactions import atomically

logger = logging.getLogger(__name__)

_SETS_PER_RELEASE = 900


def started_by(user: access.User) -> dict[str, Any]:
    return {"user": user, "user_name": user.get_username() if user else ""}


def require_permission(job: RunJob, *permissions: str) -> None:
    """Raise Refused if the job's user has been deleted, or lacks one of these permissions."""
    if job.user_name and not (job.user and all(access.allowed(job.user, p) for p in permissions)):
        sentence = _("The user who started it no longer has permission for it.")
        raise Refused(sentence, code="permission")


def run_row(run: Run) -> QuerySet[Run]:
    return Run.objects.filter(pk=run.pk)


def refresh(run: Run) -> None:
    """Read what other processes change, and keep the user and rules that are already loaded."""
    counts = ["total", "merged", "held", "failed", "filtered_out", "batch_size", "nudges"]
    stored = run_row(run).values("state", "enrolled", "problem", "finished_at", *counts).get()
    vars(run).update(stored)


def add_pending(run: Run, column: str, ids: Iterable[int]) -> None:
    """Give the run a pending entry for each set or match. `column` is the entry's key to it."""
    names = ("run_id", column, "outcome", "code", "field", "message", "keys")
    pending = RunEntry.Outcome.PENDING.value
    sql.insert_rows(RunEntry, names, [(run.pk, pk, pending, "", "", "", []) for pk in ids])


def count_selected(run: Run, count: int) -> None:
    """Add to the run's total. If the run has ended, this rolls the caller's transaction back."""
    if not run_row(run).filter(state__in=Run.LIVE).update(total=F("total") + count):
        transaction.set_rollback(True)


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


def database_busy() -> MergeRefused:
    sentence = _("The database was too busy to merge this set in time. Try it again.")
    return MergeRefused(sentence, code="database_busy")


def record_batch(run: Run, merged: int, entries: list[RunEntry]) -> None:
    """Add a batch to the run. Do this last, because workers queue for the run's row."""
    if not (merged or entries):
        return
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
    waiting = DuplicateSet.objects.filter(run=OuterRef("pk"), state__in=states.IN_RUN)
    pending = RunEntry.objects.filter(run=OuterRef("pk"), outcome=RunEntry.Outcome.PENDING)
    live = run_row(run).filter(state__in=Run.LIVE, enrolled=True)
    live.filter(~Exists(waiting), ~Exists(pending)).update(state=Run.State.DONE)
    clean_up_ended(run)


def stop(run: Run, state: str, problem: str = "") -> None:
    """End the run early. Its merges are kept, and its waiting sets are open again."""
    if connection.in_atomic_block:
        # The run's row will stay locked, so its sets must be locked first.
        list(_waiting(run).select_for_update().order_by("pk").values_list("pk"))
    run_row(run).filter(state__in=Run.LIVE).update(state=state, problem=problem)
    clean_up_ended(run)


def clean_up_ended(run: Run) -> None:
    """Reopen the sets of a run that is over, and report its end. The sweep retries this."""
    refresh(run)
    if run.is_live or run.finished_at:
        return
    if run.state != Run.State.DONE:
        while _waiting(run).exists():
            atomically(lambda: _release_some(run))
        run.entries.filter(outcome=RunEntry.Outcome.PENDING).delete()
    # While a process still has the lease, no other run of the series may start.
    closed = run_row(run).filter(leases.free(), finished_at=None).update(finished_at=timezone.now())
    refresh(run)
    if closed:
        _log_end(run)
        summary_email.send(run)
        if run.clean_up_id and not run.in_process:
            dispatch.send(dispatch.CLEAN_UP, run.clean_up_id)


def _log_end(run: Run) -> None:
    # Not through its schema: the model may no longer be registered.
    model = ".".join(ContentType.objects.get_for_id(run.content_type_id).natural_key())
    done = "merged" if run.action == "merge" else f"{run.action}ed"
    log_done(
        logger,
        "Run %d (%s%s) of %s by %s is %s: %d %s, %d %s, %d held, %d failed.%s",
        *(run.pk, run.kind, ", dry run" if run.dry_run else ""),
        *(model, who(run.user_id), run.state),
        *(run.total, "matches" if run.takes_matches else "sets"),
        *(run.merged, f"would {run.action}" if run.dry_run else done, run.held, run.failed),
        run.problem and f" {run.problem}",
    )


def _waiting(run: Run) -> QuerySet[DuplicateSet]:
    return DuplicateSet.objects.filter(run=run, state__in=states.IN_RUN)


def _release_some(run: Run) -> None:
    """Reopen some of the run's waiting sets. They keep its id, so that a retry finds them."""
    some = list(_waiting(run).values_list("pk", flat=True)[:_SETS_PER_RELEASE])
    locked = states.lock_many(some).values()
    # A reviewer who cancels a queued set does not expect a schedule to merge it.
    withdrawn = run.kind == Run.Kind.REVIEW and run.state == Run.State.CANCELLED
    states.change(
        [found.pk for found in locked if found.run_id == run.pk and found.state in states.IN_RUN],
        State.OPEN,
        **states.UNDECIDED if withdrawn else {},
    )


def end_abandoned() -> None:
    """End the runs whose own process was killed."""
    abandoned = Q(leases.free(), touched_at__lt=timezone.now() - leases.length())
    for run in Run.objects.filter(abandoned, in_process=True, finished_at=None):
        stop(run, Run.State.INTERRUPTED)


def finish_runs_left_by(sets: Iterable[DuplicateSet]) -> None:
    """Finish each run that has nothing left to do. Pass the sets as they were before the change."""
    run_ids = {found.run_id for found in sets if found.state in states.IN_RUN}
    for run in Run.objects.filter(pk__in=run_ids, state__in=Run.ACTIVE):
        finish_if_done(run)
