"""The periodic sweep, which picks up whatever a dead worker or an emptied broker left behind."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge.conf import setting
from crm_merge.errors import FAILED, MergeRefused, log_failure
from crm_merge.jobs import leases
from crm_merge.matching import scan_job
from crm_merge.merge import auto_merge_holds, late_rows, plan_sets
from crm_merge.merge.plan import Plan
from crm_merge.models import DuplicateSet, Run, RunUndo
from crm_merge.registry import schemas
from crm_merge.retention import erasure
from crm_merge.runs import lifecycle, run_undo, set_batches
from crm_merge.schema.schema import Schema
from crm_merge.sets import states
from crm_merge.sets.member_records import MemberRecords
from crm_merge.sets.states import State
from crm_merge.storage import sql
from crm_merge.storage.transactions import atomically, bisect_failures, is_interruption
from merge_rules import Problem

logger = logging.getLogger(__name__)

#: Held sets are looked at in turn, the longest unseen first, and no more than this in a sweep.
_HELD_SETS_PER_SWEEP = 1000
_SECONDS_FOR_HELD_SETS = 1

_added_steps: list[Callable[[], object]] = []


def add_step(step: Callable[[], object]) -> None:
    """For an optional app's `ready()`."""
    if step not in _added_steps:
        _added_steps.append(step)


def sweep() -> None:
    """A step that fails does not keep the others from their work."""
    unfinished = Run.objects.filter(finished_at=None).order_by("pk")
    steps: list[Callable[[], object]] = [lifecycle.end_abandoned]
    steps += [partial(_resume_run, run) for run in unfinished]
    steps += [
        partial(run_undo.wake_worker, undo) for undo in RunUndo.objects.filter(finished_at=None)
    ]
    steps += [scan_job.resume_scans, *_added_steps]
    steps += [
        partial(step, schema)
        for schema in schemas()
        for step in (recheck_held, late_rows.move_late_rows)
    ]
    for step in [*steps, erasure.expire_snapshots, _forget_old_dry_runs]:
        try:
            step()
        except Exception as error:
            if is_interruption(error):
                raise
            log_failure(logger, "A step of the sweep failed", error)


def _resume_run(run: Run) -> None:
    if run.in_process:
        lifecycle.clean_up_ended(run)
        return
    _expire_leases(run)
    lifecycle.should_continue(run)
    lifecycle.finish_if_done(run)
    if run.state in Run.ACTIVE:
        lifecycle.wake_workers(run)


def _expire_leases(run: Run) -> None:
    """Queue such sets again. A set that a worker is merging right now is locked, and is left."""
    late = run.sets.filter(state=State.MERGING, lease_until__lt=timezone.now())

    def expire() -> None:
        found = dict(late.select_for_update(skip_locked=True).values_list("pk", "expired_leases"))
        states.change(found, State.QUEUED, expired_leases=F("expired_leases") + 1)
        why = MergeRefused(_("A worker died three times while merging this set."), code=FAILED)
        if spent := {pk: why for pk, times in found.items() if times + 1 >= leases.MOST_EXPIRED}:
            set_batches.hold(run, spent)

    if late.exists():
        atomically(expire)


def _forget_old_dry_runs() -> None:
    cutoff = timezone.now() - timedelta(days=setting("SNAPSHOT_DAYS"))
    if old := Run.objects.filter(dry_run=True, finished_at__lt=cutoff).first():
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
    for chunk in sql.chunks(due, 100):
        bisect_failures(chunk, partial(_recheck, schema), failed, busy=failed)
        if time.monotonic() > deadline:
            break


def _recheck(schema: Schema, set_ids: Sequence[int]) -> list[int]:
    _drop_missing_members(schema, set_ids)
    found = DuplicateSet.objects.filter(pk__in=set_ids).select_related("run")
    sets = [s for s in found if s.state == State.HELD]
    reasons = {s: _why_still_held(s, plan) for s, plan in plan_sets.preview_sets(schema, sets)}
    with transaction.atomic():
        # Planning took no lock, so leave any set that someone has touched meanwhile.
        now = states.lock_many(set_ids)
        refusals = {
            s.pk: reason
            for s, reason in reasons.items()
            if s.pk in now and now[s.pk].changed_at == s.changed_at
        }
        states.change([pk for pk, refusal in refusals.items() if not refusal], State.OPEN)
        states.explain_holds({pk: refusal for pk, refusal in refusals.items() if refusal})
    return []


def _why_still_held(duplicate_set: DuplicateSet, plan: Plan | MergeRefused) -> MergeRefused | None:
    """A set that only lacks an approval stays held until an edit or a rule frees it."""
    if isinstance(plan, MergeRefused):
        return plan
    refusal = plan.refusal(duplicate_set.fingerprint)
    stored = [Problem(**problem) for problem in duplicate_set.problems]
    if (
        refusal
        or duplicate_set.is_approved
        or not any(p.code in auto_merge_holds.CODES for p in stored)
    ):
        return refusal
    if duplicate_set.run and duplicate_set.run.own_rules:
        # This plan has the active rules, which did not hold it. The next run looks at it again.
        refusal = MergeRefused.because(stored)
        refusal.plan = plan
        return refusal
    return auto_merge_holds.refusal_for(plan)


def _drop_missing_members(schema: Schema, set_ids: Sequence[int]) -> None:
    table = schema.table
    pks = [table.pk(key) for keys in states.member_keys(set_ids).values() for key in keys]
    if gone := set(pks) - MemberRecords(schema, pks, user=None, lock=False).rows.keys():
        with transaction.atomic():
            states.recount(states.remove_members(schema, table.keys(gone)))
