"""Undoing a whole run in the background, with its progress and refusals stored."""

import logging
import time

from celery.exceptions import SoftTimeLimitExceeded
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access, dispatch
from crm_merge.actions import leases, runs, undoing, working
from crm_merge.conf import setting
from crm_merge.errors import Refused, log_failure
from crm_merge.models import Merge, Run, RunUndo, UndoEntry
from crm_merge.storage.transactions import atomically

logger = logging.getLogger(__name__)


def start_undo(run: Run, *, user: access.User = None) -> RunUndo:
    """End the run and undo its merges: one batch of them at once, and more through a worker.

    The same request again returns the undo that is under way.
    """
    undoing.require_undo_run(user, run)
    runs.end(run, Run.State.CANCELLED)
    with transaction.atomic():
        runs.row(run).update(touched_at=timezone.now())  # Two requests take turns here.
        earlier = RunUndo.objects.filter(run=run)
        if under_way := earlier.filter(finished_at=None).first():
            return under_way
        if not (total := run.merges.filter(undone_at=None).count()):
            raise Refused(_("This run has no merge left to undo."), code="nothing_to_undo")
        earlier.delete()
        undo = RunUndo.objects.create(run=run, total=total, **runs.started_by(user))
    if total <= setting("BATCH_SIZE"):
        take_turn(undo.pk)
        undo.refresh_from_db()
    else:
        nudge(undo)
    return undo


def nudge(undo: RunUndo) -> None:
    _row(undo).update(nudges=F("nudges") + 1)
    undo.refresh_from_db(fields=["nudges"])
    dispatch.send(dispatch.UNDO_RUN, undo.pk, undo.nudges)


def to_come(undo: RunUndo) -> QuerySet[Merge]:
    standing = Merge.objects.filter(run=undo.run_id, undone_at=None)
    return standing if undo.reached is None else standing.filter(pk__lt=undo.reached)


def take_turn(undo_id: int, nudge: int | None = None) -> None:
    """One worker at a time, because a chain of merges must be undone in order."""
    if not (undo := RunUndo.objects.filter(pk=undo_id, finished_at=None).first()):
        return
    deadline = time.monotonic() + working.TURN_SECONDS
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
            _end(undo, runs.met(error))
    if not undo.finished_at and nudge in (None, undo.nudges):
        dispatch.send(dispatch.UNDO_RUN, undo.pk, undo.nudges)


def _lost_permission(undo: RunUndo) -> str | None:
    problems = (runs.lost_permission(undo, name) for name in undoing.permissions_to_undo(undo.run))
    return next(filter(None, problems), None)


def _undo_batch(undo: RunUndo) -> None:
    size = setting("BATCH_SIZE")
    merge_ids = list(to_come(undo).order_by("-pk").values_list("pk", flat=True)[: size + 1])
    result = undoing.undo_merges(undo.run.schema, merge_ids[:size], undo.user)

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
    undoing.log_run_undone(undo.run_id, undo.user_id, undo.total - standing, standing)


def _row(undo: RunUndo) -> QuerySet[RunUndo]:
    return RunUndo.objects.filter(pk=undo.pk)
