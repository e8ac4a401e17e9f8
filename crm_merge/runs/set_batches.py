"""One batch of a run: claim queued sets under a lease, and merge them.

Any number of workers can do this at once, and any of them can die at any point.
"""

import time
from collections.abc import Iterable
from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.jobs import leases
from crm_merge.merge import execute
from crm_merge.merge.execute import MergeItem
from crm_merge.merge.planner import Planner
from crm_merge.models import DuplicateSet, Run
from crm_merge.rules.documents import choose_rules
from crm_merge.runs import lifecycle, merge_batches
from crm_merge.sets import states
from crm_merge.sets.merge_request import MergeRequest
from crm_merge.sets.states import State
from crm_merge.storage import reads
from crm_merge.storage.transactions import atomically, is_slow_statement

#: Batches shrink until they hold their locks for about this long.
_LONGEST_BATCH_SECONDS = 1
_SMALLEST_BATCH = 10
_RECORDS_PER_SET = 4


def merge_next_batch(run: Run, lease: str) -> bool:
    """Returns whether there was a set to claim."""
    claimed = atomically(lambda: _claim(run, lease))
    if claimed:
        started = time.monotonic()
        _merge(run, claimed, lease)
        _resize(run, len(claimed), time.monotonic() - started)
    return bool(claimed)


def release_claimed(run: Run, lease: str) -> None:
    """Queue again whatever is still under this lease, as it is after a lost connection."""
    mine = _in(run, State.MERGING).filter(lease=lease).order_by("pk").values_list("pk", flat=True)
    if mine.exists():
        atomically(lambda: states.change(mine.select_for_update(), State.QUEUED))


def _in(run: Run, state: str) -> QuerySet[DuplicateSet]:
    return DuplicateSet.objects.filter(run=run, state=state)


def _claim(run: Run, lease: str) -> list[DuplicateSet]:
    size = run.batch_size or setting("BATCH_SIZE")
    # As a range, so that only the run's index gives this order. Otherwise PostgreSQL may go by
    # the primary key, past every set that is already merged.
    queued = DuplicateSet.objects.filter(run=run, state__range=(State.QUEUED, State.QUEUED))
    queued = queued.order_by("state", "pk").select_for_update(skip_locked=True)
    fresh = queued.filter(lease_until=None).values_list("pk", "size", "expired_leases")
    postponed = queued.order_by("lease_until").values_list("pk", flat=True)
    set_ids = _one_batch(fresh[:size], size) or list(postponed[:1])
    states.change(set_ids, State.MERGING, lease=lease, lease_until=leases.expiry())
    sets = DuplicateSet.objects.only("choices", "fingerprint", "decided_by").order_by("pk")
    return list(reads.where_in(sets.prefetch_related("decided_by"), "pk", set_ids))


def _one_batch(queued: Iterable[tuple[int, int, int]], size: int) -> list[int]:
    batch: list[int] = []
    records = 0
    for pk, members, expired_leases in queued:
        if expired_leases:
            # It goes alone, in case it is what killed the last worker.
            return batch or [pk]
        records += members
        if batch and records > _RECORDS_PER_SET * size:
            break
        batch.append(pk)
    return batch


def _resize(run: Run, sets: int, seconds: float) -> None:
    most = setting("BATCH_SIZE")
    fitting = min(max(int(sets * _LONGEST_BATCH_SECONDS / seconds), _SMALLEST_BATCH), most)
    slow = seconds > _LONGEST_BATCH_SECONDS
    if (slow or sets == run.batch_size) and fitting != (run.batch_size or most):
        lifecycle.run_row(run).update(batch_size=fitting)


def halve_batches(run: Run) -> bool:
    """Make the run's batches smaller. Returns False if they are single sets already."""
    if half := (run.batch_size or setting("BATCH_SIZE")) // 2:
        lifecycle.run_row(run).update(batch_size=half)
    return bool(half)


def _merge(run: Run, claimed: list[DuplicateSet], lease: str) -> None:
    schema = run.schema
    approved: list[MergeItem] = []
    others: list[MergeItem] = []
    unfit: execute.Outcomes = {}
    for found, request in zip(claimed, states.requests_for(schema, claimed), strict=True):
        job = MergeItem(
            request=request if isinstance(request, MergeRequest) else MergeRequest(pks=()),
            set_id=found.pk,
            lease=lease,
            user=found.decided_by if found.is_approved else run.user,
            fingerprint=found.fingerprint or None,
            confidence=None if found.is_approved else run.confidence,
        )
        if isinstance(request, MergeRefused):
            unfit[job] = request
        elif found.is_approved:
            approved.append(job)
        elif run.confidence:
            others.append(job)
        else:
            unfit[job] = lifecycle.not_approved()
    if unfit:
        atomically(lambda: _record(run, unfit))
    # An approval was given under the active rules, so a run's own rules never replace them.
    for jobs, rules in ((approved, None), (others, run.rule_version)):
        if jobs:
            planner = Planner(schema, choose_rules(schema, rules), user=run.user)
            merge_batches.merge_items(
                planner, jobs, run, partial(_record, run), partial(_postpone, run)
            )


def _postpone(run: Run, job: MergeItem, error: Exception) -> None:
    """Queue a set that met a lock or a timeout again, to go alone after all the others.

    A lock is waited for however long it lasts. A set that is too slow by itself is held in the end.
    On a queued set, `lease_until` is the time when it was postponed.
    """
    mine = _in(run, State.MERGING).filter(pk=job.set_id or 0, lease=job.lease)

    def postpone() -> None:
        if found := mine.select_for_update().only("expired_leases").first():
            attempts = found.expired_leases + is_slow_statement(error)
            if attempts >= leases.MOST_EXPIRED:
                hold(run, {found.pk: lifecycle.database_busy()})
            else:
                now = timezone.now()
                states.change([found.pk], State.QUEUED, lease_until=now, expired_leases=attempts)
                lifecycle.run_row(run).update(touched_at=now)

    atomically(postpone)


def _record(run: Run, outcomes: execute.Outcomes) -> None:
    refused = {job: why for job, why in outcomes.items() if isinstance(why, MergeRefused)}
    current = states.lock_many(job.set_id for job in refused if job.set_id)
    mine = {
        found.pk: why
        for job, why in refused.items()
        if (found := current.get(job.set_id or 0)) and found.lease == job.lease
    }
    hold(run, mine, merged=sum(isinstance(outcome, int) for outcome in outcomes.values()))


def hold(run: Run, refusals: dict[int, MergeRefused], *, merged: int = 0) -> None:
    """Hold these locked sets, and count them in the run."""
    states.hold(refusals)
    keys = states.member_keys(refusals)
    lifecycle.record_batch(
        run,
        merged,
        [lifecycle.held_entry(run, sorted(keys[pk]), pk, refusals[pk]) for pk in refusals],
    )
