"""Undoing a whole run in the background, with its progress and refusals stored."""

import logging
import time

from celery.exceptions import SoftTimeLimitExceeded
from django.db import InterfaceError, OperationalError
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.access import require_undo_run
from crm_merge.conf import setting
from crm_merge.errors import log_failure
from crm_merge.jobs import dispatch, leases
from crm_merge.logs import log_done, who
from crm_merge.models import Merge, Run, RunUndo, UndoEntry
from crm_merge.runs import lifecycle, worker
from crm_merge.storage import sql
from crm_merge.storage.transactions import atomically
from crm_merge.undo import execute
from crm_merge.undo.execute import UndoResult, undo_merges

logger = logging.getLogger(__name__)


def wake_worker(undo: RunUndo) -> None:
    _row(undo).update(nudges=F("nudges") + 1)
    undo.refresh_from_db(fields=["nudges"])
    dispatch.send(dispatch.UNDO_RUN, undo.pk, undo.nudges)


def remaining_merges(undo: RunUndo) -> QuerySet[Merge]:
    standing = Merge.objects.filter(run=undo.run_id, undone_at=None)
    return standing if undo.reached is None else standing.filter(pk__lt=undo.reached)


def work_time_slice(undo_id: int, nudge: int | None = None) -> None:
    """One worker at a time, because a chain of merges must be undone in order."""
    if not (undo := RunUndo.objects.filter(pk=undo_id, finished_at=None).first()):
        return
    deadline = time.monotonic() + worker.SLICE_SECONDS
    with leases.holding(undo) as mine:
        if not mine or undo.finished_at:
            return
        if undo.expired_leases >= leases.MOST_EXPIRED:
            _end(undo, _("A worker died three times while working on it."))
        elif problem := _lost_permission(undo):
            _end(undo, problem)
        try:
            while not undo.finished_at:
                _undo_batch(undo)
                if time.monotonic() > deadline:
                    break
        except (OperationalError, InterfaceError, SoftTimeLimitExceeded) as error:
            log_failure(logger, f"{undo} was left to the sweep", error)
            return
        except Exception as error:
            log_failure(logger, f"{undo} stopped", error)
            _end(undo, lifecycle.format_error(error))
    if not undo.finished_at and nudge in (None, undo.nudges):
        dispatch.send(dispatch.UNDO_RUN, undo.pk, undo.nudges)


def _lost_permission(undo: RunUndo) -> str | None:
    problems = (
        lifecycle.lost_permission(undo, name) for name in access.permissions_to_undo(undo.run)
    )
    return next(filter(None, problems), None)


def _undo_batch(undo: RunUndo) -> None:
    size = setting("BATCH_SIZE")
    merge_ids = list(
        remaining_merges(undo).order_by("-pk").values_list("pk", flat=True)[: size + 1]
    )
    result = execute.undo_merges(undo.run.schema, merge_ids[:size], undo.user)

    def record() -> None:
        UndoEntry.objects.bulk_create(
            UndoEntry(undo=undo, merge_id=pk, code=refusal.code, message=str(refusal))
            for pk, refusal in result.refused.items()
        )
        _row(undo).update(reached=undo.reached, touched_at=timezone.now())

    undo.reached = min(merge_ids[:size], default=undo.reached)
    atomically(record)
    if len(merge_ids) <= size:
        _end(undo)


def _end(undo: RunUndo, problem: str = "") -> None:
    undo.finished_at = timezone.now()
    _row(undo).update(finished_at=undo.finished_at, problem=problem)
    standing = Merge.objects.filter(run=undo.run_id, undone_at=None).count()
    log_run_undone(undo.run_id, undo.user_id, undo.total - standing, standing)


def _row(undo: RunUndo) -> QuerySet[RunUndo]:
    return RunUndo.objects.filter(pk=undo.pk)


def undo_now(run: Run, user: access.User, progress: lifecycle.Progress | None) -> UndoResult:
    require_undo_run(user, run)
    lifecycle.stop(run, Run.State.CANCELLED)
    merge_ids = list(run.merges.filter(undone_at=None).order_by("-pk").values_list("pk", flat=True))
    result = UndoResult()
    for chunk in sql.chunks(merge_ids, setting("BATCH_SIZE")):
        result.add(undo_merges(run.schema, chunk, user))
        if progress:
            progress(len(result.undone) + len(result.refused), len(merge_ids))
    counts = (len(result.undone), len(result.refused))
    log_run_undone(run.pk, user and user.pk, *counts)
    return result


def log_run_undone(run_id: int, user_id: object, undone: int, standing: int) -> None:
    sentence = "The undo of run %d by %s has ended: %d merges undone, %d stand."
    log_done(logger, sentence, run_id, who(user_id), undone, standing)
