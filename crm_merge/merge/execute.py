"""The one merge path. A batch is one transaction, and a single merge is a batch of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from django.db import transaction
from django.utils.translation import gettext as _

from crm_merge import access, signals
from crm_merge.errors import MergeRefused
from crm_merge.merge import apply, auto_merge
from crm_merge.merge.error_messages import EXPECTED_ERRORS, as_refusal
from crm_merge.merge.plan import Plan
from crm_merge.merge.planner import Planner
from crm_merge.models import DuplicateSet, Merge, Run
from crm_merge.rules import documents
from crm_merge.sets import states
from crm_merge.sets.member_records import MemberRecords
from crm_merge.sets.merge_request import MergeRequest
from crm_merge.storage.transactions import RowClaims, atomically


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class MergeItem:
    """One set to merge."""

    request: MergeRequest
    user: access.User = None
    #: Merge only the plan that has this fingerprint.
    fingerprint: str | None = None
    set_id: int | None = None
    #: Merge only while the set has this lease.
    lease: str | None = None
    #: For a set that nobody approved: the least confidence that it must still have.
    confidence: str | None = None


#: A merge's id, why there is none, or None for a set that someone else has dealt with.
Outcome: TypeAlias = int | MergeRefused | None
Outcomes: TypeAlias = dict[MergeItem, Outcome]


def merge_one(planner: Planner, job: MergeItem) -> Outcome:
    """Unexpected errors reach the caller."""
    try:
        return atomically(lambda: MergeBatch(planner, None).merge([job]))[job]
    except EXPECTED_ERRORS as error:
        return as_refusal(MergeRefused, error)


class MergeBatch:
    """One attempt, inside a transaction. Jobs that get no outcome must wait for the next."""

    def __init__(self, planner: Planner, run: Run | None) -> None:
        self.planner = planner
        self.schema = planner.schema
        self.run = run
        self.outcomes: Outcomes = {}

    def merge(self, jobs: Sequence[MergeItem]) -> Outcomes:
        claims = RowClaims()
        jobs = [job for job in jobs if claims.free(job.request.pks)]
        pks = [pk for job in jobs for pk in job.request.pks]
        # Always records first and sets second, so that two merges cannot deadlock.
        members = MemberRecords(self.schema, pks, user=self.planner.user, lock=True)
        sets = states.lock_many(job.set_id for job in jobs if job.set_id)
        with signals._merging():
            plans = self._plan(self._still_wanted(jobs, sets), members)
            self._check_unattended(plans, sets)
            self._ask_receivers(plans)
            if ready := {job: plan for job, plan in plans.items() if job not in self.outcomes}:
                self._apply(ready)
        return self.outcomes

    def _still_wanted(
        self, jobs: Sequence[MergeItem], sets: dict[int, DuplicateSet]
    ) -> list[MergeItem]:
        keys = states.member_keys(sets)
        for job in jobs:
            if job.set_id is None:
                continue
            current = sets.get(job.set_id)
            if current is None or not current.is_live or job.lease not in (None, current.lease):
                self.outcomes[job] = None
            elif keys[job.set_id] != set(self.schema.table.keys(job.request.pks)):
                sentence = _("The set's records have changed. Review it again.")
                self.outcomes[job] = MergeRefused(sentence, code="stale")
        return [job for job in jobs if job not in self.outcomes]

    def _plan(self, jobs: Sequence[MergeItem], members: MemberRecords) -> dict[MergeItem, Plan]:
        claims, plans, requests = RowClaims(), {}, [job.request for job in jobs]
        planned = self.planner.plan(requests, members, [job.user for job in jobs])
        for job, plan in zip(jobs, planned, strict=True):
            if isinstance(plan, MergeRefused):
                self.outcomes[job] = plan
                continue
            if not claims.free(plan.related.members | plan.related.touched, plan.consulted):
                continue
            if refusal := plan.refusal(job.fingerprint):
                self.outcomes[job] = refusal
            else:
                plans[job] = plan
        return plans

    def _check_unattended(
        self, plans: dict[MergeItem, Plan], sets: dict[int, DuplicateSet]
    ) -> None:
        for lowest in {job.confidence for job in plans if job.confidence}:
            jobs = [job for job in plans if job.confidence == lowest]
            pairs = [(sets[job.set_id], plans[job]) for job in jobs if job.set_id]
            found = auto_merge.reasons_to_hold(self.schema, pairs, lowest)
            self.outcomes |= {job: why for job, why in zip(jobs, found, strict=True) if why}

    def _ask_receivers(self, plans: dict[MergeItem, Plan]) -> None:
        if not signals.pre_merge.has_listeners(self.schema.model):
            return
        for job, plan in plans.items():
            try:
                if job not in self.outcomes:
                    with transaction.atomic():
                        signals.pre_merge.send(self.schema.model, plan=plan, user=job.user)
            except MergeRefused as refusal:
                self.outcomes[job] = refusal

    def _apply(self, plans: dict[MergeItem, Plan]) -> None:
        merge_ids = apply.apply(
            self.schema,
            [apply.Approved(plan, job.user) for job, plan in plans.items()],
            version_id=documents.save_version(self.planner.version).pk,
            run_id=self.run.pk if self.run else None,
        )
        self.outcomes |= dict(zip(plans, merge_ids, strict=True))
        if signals.post_merge.has_listeners(self.schema.model):
            merges = Merge.objects.in_bulk(merge_ids)
            for (job, plan), merge_id in zip(plans.items(), merge_ids, strict=True):
                signals.post_merge.send(
                    self.schema.model, plan=plan, merge=merges[merge_id], user=job.user
                )
