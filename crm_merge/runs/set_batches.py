"""One batch of a run: claim queued sets under a lease, and merge them.

Any number of workers can do this at once, and any of them can die at any point.
"""

import time
from collections.abc import Iterable
from functools import partial

from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge.conf import setting
from crm_merge.errors import FAILED, MergeRefused
from crm_merge.jobs import leases
from crm_merge.merge import execute, would_merge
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
    """Claim a batch and merge it. Return whether there was a set to claim."""
    claimed = atomically(lambda: _claim(run, lease))
    started = time.monotonic()
    if claimed and _merge(run, claimed, lease):
        _resize(run, len(claimed), time.monotonic() - started)
    return bool(claimed)


def release_claimed(run: Run, lease: str, *, count_attempt: bool = False) -> None:
    """Queue again the sets that this process has claimed and not merged."""
    _requeue(run, _in(run, State.MERGING).filter(lease=lease), count_attempt)


def release_expired(run: Run) -> None:
    """Queue again the sets of dead workers. Those that are being merged are locked, and stay."""
    _requeue(run, _in(run, State.MERGING).filter(lease_until__lt=timezone.now()), True)


def _requeue(run: Run, sets: QuerySet[DuplicateSet], count_attempt: bool) -> None:
    def requeue() -> None:
        locked = sets.order_by("pk").select_for_update(skip_locked=count_attempt)
        found = dict(locked.values_list("pk", "expired_leases"))
        states.change(found, State.QUEUED, expired_leases=F("expired_leases") + int(count_attempt))
        why = MergeRefused(_("A worker stopped three times while merging this set."), code=FAILED)
        if spent := [pk for pk, n in found.items() if n + count_attempt >= leases.MAX_ATTEMPTS]:
            hold(run, dict.fromkeys(spent, why))

    if sets.exists():
        atomically(requeue)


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


def _merge(run: Run, claimed: list[DuplicateSet], lease: str) -> bool:
    """Merge or hold the sets. Return False if all of them have been taken from this process."""
    schema = run.schema
    approved: list[MergeItem] = []
    others: list[MergeItem] = []
    refused_early: execute.Outcomes = {}
    for found, request in zip(claimed, states.requests_for(schema, claimed), strict=True):
        item = MergeItem(
            request=request if isinstance(request, MergeRequest) else MergeRequest(pks=()),
            set_id=found.pk,
            lease=lease,
            user=found.decided_by if found.is_approved else run.user,
            fingerprint=found.fingerprint or None,
            confidence=None if found.is_approved else run.confidence,
        )
        if isinstance(request, MergeRefused):
            refused_early[item] = request
        elif found.is_approved:
            approved.append(item)
        elif run.confidence:
            others.append(item)
        else:
            refused_early[item] = would_merge.not_approved()
    decided = False

    def record(outcomes: execute.Outcomes) -> None:
        nonlocal decided
        decided |= any(outcomes.values())
        _record(run, outcomes)

    if refused_early:
        atomically(lambda: record(refused_early))
    # An approval was given under the active rules, so a run's own rules never replace them.
    for items, rules in ((approved, None), (others, run.rule_version)):
        if items:
            planner = Planner(schema, choose_rules(schema, rules), user=run.user)
            merge_batches.merge_items(planner, items, run, record, partial(_postpone, run))
    return decided


def _postpone(run: Run, item: MergeItem, error: Exception) -> None:
    """Queue a set that met a lock or a timeout again, to go alone after all the others.

    A lock is waited for however long it lasts. A set that is too slow by itself is held in the end.
    On a queued set, `lease_until` is the time when it was postponed.
    """
    mine = _in(run, State.MERGING).filter(pk=item.set_id or 0, lease=item.lease)

    def postpone() -> None:
        if found := mine.select_for_update().only("expired_leases").first():
            attempts = found.expired_leases + is_slow_statement(error)
            if attempts >= leases.MAX_ATTEMPTS:
                hold(run, {found.pk: lifecycle.database_busy()})
            else:
                now = timezone.now()
                states.change([found.pk], State.QUEUED, lease_until=now, expired_leases=attempts)
                lifecycle.run_row(run).update(touched_at=now)

    atomically(postpone)


def _record(run: Run, outcomes: execute.Outcomes) -> None:
    refused = {item: why for item, why in outcomes.items() if isinstance(why, MergeRefused)}
    current = states.lock_many(item.set_id for item in refused if item.set_id)
    mine = {
        found.pk: why
        for item, why in refused.items()
        if (found := current.get(item.set_id or 0)) and found.lease == item.lease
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
