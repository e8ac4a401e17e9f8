"""Undoing a merge or a run, and erasing a person from the history."""

import logging
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import clean_ups
from crm_merge.conf import setting
from crm_merge.errors import Refused, UndoRefused
from crm_merge.jobs import dispatch
from crm_merge.jobs.runner import Progress
from crm_merge.logs import log_done, who
from crm_merge.matching import scan_job
from crm_merge.merge.error_messages import EXPECTED_ERRORS, as_refusal
from crm_merge.models import CleanUp, Merge, Run, RunUndo
from crm_merge.registry import get_schema
from crm_merge.retention.erasure import erase_records
from crm_merge.runs.run_undo import UndoRunner, create_undo
from crm_merge.storage import journal, reads
from crm_merge.storage.transactions import atomically
from crm_merge.undo.execute import UndoResult, undo_in_transaction
from crm_merge.undo.plan import UndoPlan
from crm_merge.undo.planner import plan_undos

logger = logging.getLogger(__name__)


def preview_undo(merge: Merge, *, user: access.User = None) -> UndoPlan:
    """What undoing the merge would restore and keep, or why it cannot be done. Writes nothing."""
    access.require(user, "undo", "review")
    merge = _visible_merge(merge, user)
    if merge.undone_at:
        already = UndoRefused(_("This merge has already been undone."), code="undone")
        return UndoPlan(merge=merge, problems=already.problems)
    return plan_undos(merge.schema, [merge], lock=False, user=user)[0]


def undo(
    target: Merge | Run | CleanUp, *, user: access.User = None, progress: Progress | None = None
) -> UndoResult:
    """Undo a merge, a whole run or a whole clean-up, in this process.

    For one merge, a refusal raises UndoRefused. Otherwise the refusals are in the result and on
    the run's page. A merge that has been undone already is left as it is.
    """
    access.require(user, "undo")
    if isinstance(target, CleanUp):
        return clean_ups.undo_now(target, user, progress)
    if isinstance(target, Run):
        return _undo_run(target, user, progress)
    schema, merge_ids = target.schema, [_visible_merge(target, user).pk]
    try:
        result, _later = atomically(lambda: undo_in_transaction(schema, merge_ids, user))
    except EXPECTED_ERRORS as error:
        raise as_refusal(UndoRefused, error) from error
    if refusal := result.refused.get(target.pk):
        raise refusal
    target.refresh_from_db()
    if result.undone:
        log_done(logger, "Merge %d was undone by %s.", target.pk, who(user and user.pk))
    return result


def _visible_merge(merge: Merge, user: access.User) -> Merge:
    if current := access.visible_merges(user, merge.schema).filter(pk=merge.pk).first():
        return current
    raise PermissionDenied(_("You may not see the records of this merge."))


def start_undo(run: Run, *, user: access.User = None) -> RunUndo:
    """End the run and undo its merges: here if they fit in one batch, or else in a worker.

    The same request again returns the undo that is under way.
    """
    access.require_undo_run(user, run)
    if under_way := UndoRunner.unfinished().filter(run=run).first():
        return under_way
    if run.merges.filter(undone_at=None).count() > setting("BATCH_SIZE"):
        dispatch.require_celery()
    if not (undo := create_undo(run, user)):
        raise Refused(_("This run has no merge left to undo."), code="nothing_to_undo")
    runner = UndoRunner(undo)
    runner.retries = False  # The request must not wait for a lock.
    if dispatch.why_cannot_queue():
        while runner.work():
            pass
    elif undo.total > setting("BATCH_SIZE") or runner.work():
        runner.send()
    return undo


def _undo_run(run: Run, user: access.User, progress: Progress | None) -> UndoResult:
    access.require_undo_run(user, run)
    if not (undo := create_undo(run, user)):
        return UndoResult()
    runner = UndoRunner(undo, progress)
    runner.run_or_refuse()
    # A batch that was interrupted and tried again has not reported its first part.
    undone = run.merges.filter(undone_at__gte=undo.created_at).order_by("-pk")
    runner.result.undone[:] = undone.values_list("pk", flat=True)
    return runner.result


def erase(model: type[Model], pk: Any, *, user: access.User = None) -> int:
    """Erase what we hold about the person who has, or once had, this key.

    It covers every merge in their chain, and none of those can then be undone. The record itself
    is the host's, and stays. Returns the number of merges erased.
    """
    access.require(user, "configure")
    schema = get_schema(model)
    pk = schema.table.pk(pk)
    with transaction.atomic():
        access.require_visible(schema, user, [pk])
        schema, current = journal.current_records(schema, [pk]).get(pk, (schema, pk))
        rows = reads.rows_by_pk(schema.table, [current], lock=True)
        scan_job.forget_records_read()
        return erase_records(schema, [schema.table.key(current)], rows.values())
