"""What a person can do to a run."""

from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import queueing, runs
from crm_merge.errors import Refused
from crm_merge.models import Run


def pause_run(run: Run, *, user: access.User = None) -> Run:
    """Let the batches in hand end, and keep the other sets queued."""
    access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    if _still_live(run).in_process:
        sentence = _("This run belongs to the program that started it, and can only be cancelled.")
        raise Refused(sentence, code="in_process")
    runs.row(run).filter(state__in=Run.ACTIVE).update(state=Run.State.PAUSED)
    return _still_live(run)


def resume_run(run: Run, *, user: access.User = None) -> Run:
    access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    paused = runs.row(run).filter(state=Run.State.PAUSED)
    if paused.update(state=Run.State.QUEUED, touched_at=timezone.now()):
        runs.nudge(run)
        return run
    return _still_live(run)


def _still_live(run: Run) -> Run:
    runs.refresh(run)
    if not run.is_live:
        raise Refused(_("This run has already ended."), code="ended")
    return run


def may_cancel(user: access.User, run: Run) -> bool:
    return access.allowed(user, "merge_in_bulk") or run.user_id == user.pk


def cancel_run(run: Run, *, user: access.User = None) -> Run:
    """Stop a run for good. Its merges stand, and its waiting sets are open again."""
    if not may_cancel(user, run):
        access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    runs.end(run, Run.State.CANCELLED)
    return run


def can_be_retried(run: Run) -> bool:
    unreached = run.state != Run.State.DONE and run.left
    return bool(run.finished_at and not run.dry_run and (run.held or run.failed or unreached))


def retry_run(run: Run, *, user: access.User = None) -> Run:
    """Start a run on the sets that this one held, failed on or never reached, under today's
    version of its rules. The same request again returns the same run while that one lasts."""
    access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    runs.refresh(run)
    if not can_be_retried(run):
        raise Refused(_("This run has nothing to try again."), code="nothing_to_retry")
    if under_way := access.visible_runs(user).filter(retry_of=run, finished_at=None).first():
        return under_way
    version = run.rule_version
    return queueing.start_run(
        run.schema,
        rules=(version.rule_set or version) if run.own_rules else None,
        user=user,
        retry_of=run,
        name=run.name,
        series=run.series or f"retry {run.pk}",
        confidence=run.confidence,
        takes_approved=run.takes_approved,
        max_set_size=run.max_set_size,
        notify=run.notify,
        site_url=run.site_url,
    )
