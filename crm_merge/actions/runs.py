"""What a person can do to a run."""

from collections.abc import Iterable
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import Refused
from crm_merge.jobs import leases
from crm_merge.merge.planner import Planner
from crm_merge.models import Confidence, Run
from crm_merge.registry import get_schema
from crm_merge.rules.documents import choose_rules
from crm_merge.runs import lifecycle, select_sets, worker
from crm_merge.runs.given_sets import merge_groups
from crm_merge.schema.schema import Schema
from crm_merge.storage import analyze, sql

#: With fewer sets left, fresh statistics would cost more than they save.
_WORTH_ANALYSING = 2000


def pause_run(run: Run, *, user: access.User = None) -> Run:
    """Let the batches in hand end, and keep the other sets queued."""
    access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    if _still_live(run).in_process:
        sentence = _("This run belongs to the program that started it, and can only be cancelled.")
        raise Refused(sentence, code="in_process")
    lifecycle.run_row(run).filter(state__in=Run.ACTIVE).update(state=Run.State.PAUSED)
    return _still_live(run)


def resume_run(run: Run, *, user: access.User = None) -> Run:
    access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    paused = lifecycle.run_row(run).filter(state=Run.State.PAUSED)
    if paused.update(state=Run.State.QUEUED, touched_at=timezone.now()):
        lifecycle.wake_workers(run)
        return run
    return _still_live(run)


def _still_live(run: Run) -> Run:
    lifecycle.refresh(run)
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
    lifecycle.stop(run, Run.State.CANCELLED)
    return run


def can_be_retried(run: Run) -> bool:
    unreached = run.state != Run.State.DONE and run.left
    return bool(run.finished_at and not run.dry_run and (run.held or run.failed or unreached))


def retry_run(run: Run, *, user: access.User = None) -> Run:
    """Start a run on the sets that this one held, failed on or never reached, under today's
    version of its rules. The same request again returns the same run while that one lasts."""
    access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    lifecycle.refresh(run)
    if not can_be_retried(run):
        raise Refused(_("This run has nothing to try again."), code="nothing_to_retry")
    if under_way := access.visible_runs(user).filter(retry_of=run, finished_at=None).first():
        return under_way
    version = run.rule_version
    return start_run(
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


def merge_many(
    model: type[Model],
    sets: Iterable[Iterable[Any]],
    *,
    rules: Any = None,
    user: access.User = None,
    progress: lifecycle.Progress | None = None,
) -> Run:
    """Merge sets given as keys, in batches. One that cannot merge is held; the others go on."""
    access.require(user, "merge_in_bulk")
    schema = get_schema(model)
    waiting = [list(keys) for keys in sets]
    version = choose_rules(schema, rules)
    run = lifecycle.start(
        schema,
        version,
        user,
        state=Run.State.RUNNING,
        total=len(waiting),
        in_process=True,
        own_rules=rules is not None,
        confidence=Confidence.POSSIBLE,
    )
    planner = Planner(schema, run.rule_version, user=user)
    done = 0
    with lifecycle.running_in_process(run):
        for batch in sql.chunks(waiting, setting("BATCH_SIZE")):
            if not lifecycle.should_continue(run):
                break
            if run.total - done > _WORTH_ANALYSING:
                analyze.analyze_grown_tables(schema)
            merge_groups(planner, run, batch)
            done += len(batch)
            if progress:
                progress(done, run.total)
    return run


def merge_all(
    model: type[Model],
    *,
    confidence: str = Confidence.CERTAIN,
    rules: Any = None,
    dry_run: bool = False,
    background: bool = False,
    user: access.User = None,
    progress: lifecycle.Progress | None = None,
) -> Run:
    """Merge the approved sets, and the others that have at least this confidence.

    `rules` applies only to sets that nobody approved. A dry run changes no record and no set.
    """
    lifecycle.end_abandoned()
    run = _create_run(
        get_schema(model),
        rules,
        user,
        confidence=Confidence(confidence).value,
        dry_run=dry_run,
        in_process=not background,
    )
    if background:
        with leases.holding(run) as mine:
            if mine and not run.enrolled:
                select_sets.select_for_run(run)
        lifecycle.finish_if_done(run)
        if run.is_live:
            lifecycle.wake_workers(run)
    else:
        with lifecycle.running_in_process(run):
            worker.work_to_end(run, progress)
    return run


def start_run(schema: Schema, *, rules: Any = None, user: access.User, **options: Any) -> Run:
    """Leave even the choice of sets to a worker. The options are the run's fields."""
    run = _create_run(schema, rules, user, **options)
    lifecycle.wake_workers(run)
    return run


def _create_run(schema: Schema, rules: Any, user: access.User, **options: Any) -> Run:
    access.require(user, "merge_in_bulk")
    version, own_rules = choose_rules(schema, rules), rules is not None
    try:
        with transaction.atomic():
            return lifecycle.start(
                schema, version, user, own_rules=own_rules, enrolled=False, **options
            )
    except IntegrityError:
        if not options.get("series"):
            raise
        raise Refused(_("The last run like this one has not ended yet."), code="overlap") from None
