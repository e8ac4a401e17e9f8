"""What a worker does: claim a run's queued sets under a lease, and merge them.

Any number of workers can do this at once, and any of them can die at any point.
"""

from collections.abc import Sequence
from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from crm_merge.actions import batches, runs, states
from crm_merge.actions.batches import Job
from crm_merge.actions.states import State
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.models import DuplicateSet, Run
from crm_merge.planning.plan import Request
from crm_merge.planning.planner import Planner
from crm_merge.planning.rules import choose_rules
from crm_merge.storage.transactions import atomically


def work(run: Run, progress: runs.Progress | None = None) -> None:
    """Merge the run's sets until none is left to claim."""
    while work_batch(run):
        if progress:
            run.refresh_from_db()
            progress(run.done, run.total)
    runs.finish(run)


def work_batch(run: Run) -> bool:
    """Claim and merge one batch. Returns whether there was one."""
    lease = uuid4().hex
    claimed = atomically(lambda: _claim(run, lease))
    schema = run.schema
    approved: list[Job] = []
    others: list[Job] = []
    unfit: batches.Outcomes = {}
    for found, request in zip(claimed, states.requests_for(schema, claimed), strict=True):
        job = Job(
            request=request if isinstance(request, Request) else Request(pks=()),
            set_id=found.pk,
            lease=lease,
            user=found.decided_by if found.is_approved else run.user,
            fingerprint=found.fingerprint or None,
            confidence=None if found.is_approved else run.confidence,
        )
        if isinstance(request, MergeRefused):
            unfit[job] = request
        else:
            (approved if found.is_approved else others).append(job)
    if unfit:
        atomically(lambda: _record(run, unfit))
    # An approval was given under the active rules, so a run's own rules never replace them.
    for jobs, rules in ((approved, None), (others, run.rule_version)):
        if jobs:
            planner = Planner(schema, choose_rules(schema, rules), user=run.user)
            batches.merge_all(planner, jobs, run, lambda outcomes: _record(run, outcomes))
    return bool(claimed)


def _claim(run: Run, lease: str) -> list[DuplicateSet]:
    state = Run.objects.filter(pk=run.pk).values_list("state", flat=True).first()
    if state not in Run.ACTIVE:
        return []
    queued = DuplicateSet.objects.filter(run=run, state=State.QUEUED).order_by("pk")
    queued = queued.select_for_update(skip_locked=True).defer("outline")
    claimed = _one_batch(list(queued.prefetch_related("decided_by")[: setting("BATCH_SIZE")]))
    until = timezone.now() + timedelta(seconds=setting("LEASE_SECONDS"))
    states.change([found.pk for found in claimed], State.MERGING, lease=lease, lease_until=until)
    if claimed and state == Run.State.QUEUED:
        Run.objects.filter(pk=run.pk, state=state).update(state=Run.State.RUNNING)
    return claimed


def _one_batch(sets: Sequence[DuplicateSet]) -> list[DuplicateSet]:
    """A set that has outlived a lease goes alone, in case it is what killed the worker."""
    batch: list[DuplicateSet] = []
    records = 0
    for found in sets:
        if batch and (found.expired_leases or batch[0].expired_leases):
            break
        if batch and records + found.size > 4 * setting("BATCH_SIZE"):
            break
        batch.append(found)
        records += found.size
    return batch


def _record(run: Run, outcomes: batches.Outcomes) -> None:
    refused = {job: why for job, why in outcomes.items() if isinstance(why, MergeRefused)}
    current = states.lock_many(job.set_id for job in refused if job.set_id)
    mine = {
        found.pk: (job, why)
        for job, why in refused.items()
        if (found := current.get(job.set_id or 0)) and found.lease == job.lease
    }
    states.hold({pk: why for pk, (_job, why) in mine.items()})
    keys = run.schema.table.keys
    entries = [runs.entry(run, keys(job.request.pks), pk, why) for pk, (job, why) in mine.items()]
    runs.count(run, sum(isinstance(outcome, int) for outcome in outcomes.values()), entries)
