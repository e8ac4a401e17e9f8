"""Starting and controlling a clean-up, which works through several models in the right order."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import Model
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import runs
from crm_merge.conf import setting
from crm_merge.errors import Refused
from crm_merge.jobs import dispatch
from crm_merge.jobs.runner import Progress
from crm_merge.models import CleanUp, CleanUpUndo, Confidence, Run
from crm_merge.registry import get_schema, schemas
from crm_merge.runs import clean_up_undo, clean_ups
from crm_merge.runs.clean_up_undo import CleanUpUndoRunner
from crm_merge.runs.clean_ups import CleanUpRunner, StepProgress
from crm_merge.undo.execute import UndoResult


def clean_up(
    models: Iterable[type[Model]] | None = None,
    *,
    where: Any = None,
    confidence: str = Confidence.CERTAIN,
    scan: bool = True,
    dry_run: bool = False,
    background: bool = False,
    user: access.User = None,
    progress: StepProgress | None = None,
    **fields: Any,
) -> CleanUp:
    """Scan, merge, convert and link these models, or all the registered ones, in the right order.

    A dry run changes no record. `fields` are more fields of the `CleanUp`.
    """
    access.require(user, "merge_in_bulk")
    if scan:
        access.require(user, "configure")
    chosen = schemas() if models is None else [get_schema(model) for model in models]
    if not chosen:
        raise Refused(_("A clean-up needs at least one registered model."), code="no_models")
    # One at a time, so that a second click starts nothing.
    labels = sorted({schema.label for schema in chosen})
    started = clean_ups.start(
        chosen,
        user,
        series=f"user {user and user.pk} {labels} {'dry run' if dry_run else 'merge'}",
        where=where,
        confidence=Confidence(confidence).value,
        scan_first=scan,
        dry_run=dry_run,
        in_process=not background,
        **fields,
    )
    if not background:
        CleanUpRunner(started, progress).run_in_process()
    return started


def pause_clean_up(clean_up: CleanUp, *, user: access.User = None) -> CleanUp:
    """Pause the current run, and start no other."""
    _require_control(user, clean_up)
    with transaction.atomic():
        _lock_live(clean_up)
        if clean_up.in_process:
            sentence = _("This belongs to the program that started it, and can only be cancelled.")
            raise Refused(sentence, code="in_process")
        clean_ups.set_state(clean_up, Run.State.PAUSED)
        clean_up.runs.filter(state__in=Run.ACTIVE).update(state=Run.State.PAUSED)
    return clean_up


def resume_clean_up(clean_up: CleanUp, *, user: access.User = None) -> CleanUp:
    _require_control(user, clean_up)
    with transaction.atomic():
        _lock_live(clean_up)
        if clean_up.state == Run.State.PAUSED:
            dispatch.require_celery()
            has_begun = clean_up.runs.exists()
            clean_ups.set_state(clean_up, Run.State.RUNNING if has_begun else Run.State.QUEUED)
            CleanUpRunner(clean_up).send()
        for run in clean_up.runs.filter(state=Run.State.PAUSED):
            runs.resume_run(run)
    return clean_up


def _require_control(user: access.User, clean_up: CleanUp) -> None:
    access.require(user, "merge_in_bulk")
    access.require_clean_up(user, clean_up)


def _lock_live(clean_up: CleanUp) -> None:
    clean_ups.lock(clean_up)
    if not clean_up.is_live:
        raise Refused(_("This clean-up has already ended."), code="ended")


def cancel_clean_up(clean_up: CleanUp, *, user: access.User = None) -> CleanUp:
    """Stop a clean-up for good. What it has done is kept, and its other steps never begin."""
    if not runs.may_cancel(user, clean_up):
        access.require(user, "merge_in_bulk")
    access.require_clean_up(user, clean_up)
    clean_ups.stop(clean_up, Run.State.CANCELLED)
    return clean_up


def start_undo(clean_up: CleanUp, *, user: access.User = None) -> CleanUpUndo:
    """End the clean-up and undo it: here if it is small, or else in a worker.

    The same request again returns the undo that is under way.
    """
    access.require_undo_clean_up(user, clean_up)
    if under_way := CleanUpUndo.objects.filter(clean_up=clean_up, finished_at=None).first():
        return under_way
    is_large = clean_up.merges.filter(undone_at=None).count() > setting("BATCH_SIZE")
    if is_large or not clean_up.finished_at:
        dispatch.require_celery()
    if not (undo := clean_up_undo.create_undo(clean_up, user)):
        raise Refused(_("This clean-up has nothing left to undo."), code="nothing_to_undo")
    runner = CleanUpUndoRunner(undo)
    if undo.total > setting("BATCH_SIZE") or not clean_up.finished_at:
        runner.send()
    else:
        runner.retries = False  # The request must not wait for a lock.
        runner.run_in_process()
    undo.refresh_from_db()
    return undo


def undo_now(clean_up: CleanUp, user: access.User, progress: Progress | None) -> UndoResult:
    """End the clean-up and undo it in this process."""
    access.require_undo_clean_up(user, clean_up)
    if not (undo := clean_up_undo.create_undo(clean_up, user)):
        return UndoResult()
    runner = CleanUpUndoRunner(undo, progress)
    runner.run_or_refuse()
    return runner.result


def waiting_for(clean_up: CleanUp) -> CleanUp | None:
    """Return the earlier clean-up that must end before this one begins."""
    return clean_ups.waiting_for(clean_up)
