"""The one merge path. A batch is one transaction, and a single merge is a batch of one."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from django.db import transaction

from crm_merge import access, signals
from crm_merge.errors import MergeRefused
from crm_merge.logs import log_done, who
from crm_merge.matching import follow_up, saved_records
from crm_merge.matching.across_models import upkeep
from crm_merge.merge import apply, would_merge
from crm_merge.merge.batch_order import BatchOrder
from crm_merge.merge.error_messages import EXPECTED_ERRORS, as_refusal
from crm_merge.merge.plan import Plan
from crm_merge.merge.planner import Planner
from crm_merge.models import DuplicateSet, Merge, Run
from crm_merge.rules import documents
from crm_merge.schema.schema import Schema
from crm_merge.sets import decisions, merge_request, record_filter, search_text, states
from crm_merge.sets.member_records import MemberRecords
from crm_merge.sets.merge_request import MergeRequest
from crm_merge.storage import codec, encryption, journal, snapshots
from crm_merge.storage.transactions import RowClaims, atomically

logger = logging.getLogger(__name__)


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
    #: For a set that nobody approved: the lowest confidence that it must still have.
    confidence: str | None = None
    #: Merge even if another person has approved the set.
    overrule: bool = True


#: A merge's id, why there is none, or None for a set that someone else has dealt with.
Outcome: TypeAlias = int | MergeRefused | None
Outcomes: TypeAlias = dict[MergeItem, Outcome]


def merge_one(schema: Schema, item: MergeItem, rules: Any = None) -> Merge:
    """Merge one set now, or raise MergeRefused. A user's repeated request returns their merge."""
    access.require_visible(schema, item.user, item.request.pks)
    planner = Planner(schema, documents.choose_rules(schema, rules), user=item.user)
    if isinstance(outcome := attempt_one(MergeBatch, planner, item), Merge):
        return outcome
    if (outcome is None or outcome.code == "merged_away") and (same := _same_merge(planner, item)):
        if decisions.is_colleagues(same.user_id, item.user):
            raise decisions.already_merged(same, code=outcome.code if outcome else "merged")
        return same
    raise outcome or decisions.already_decided(DuplicateSet.objects.get(pk=item.set_id or 0))


def attempt_one(
    batch_class: type["MergeBatch"], planner: Planner, item: MergeItem
) -> Merge | MergeRefused | None:
    """Run a batch of one item in a transaction of its own."""
    try:
        outcome = atomically(lambda: batch_class(planner, None).merge([item]))[item]
    except EXPECTED_ERRORS as error:
        return as_refusal(MergeRefused, error)
    if not isinstance(outcome, int):
        return outcome
    merge = Merge.objects.get(pk=outcome)
    what = (outcome, planner.schema.table.label, who(item.user and item.user.pk))
    if merge.kind == Merge.Kind.MERGE:
        log_done(
            logger, "Merge %d of %s by %s made one record of %d.", *what, len(item.request.pks)
        )
    else:
        log_done(logger, "Merge %d of %s by %s is of the kind “%s”.", *what, merge.kind)
    return merge


def _same_merge(planner: Planner, item: MergeItem) -> Merge | None:
    """Return the earlier merge that did exactly what the item asks for, if there is one."""
    schema, request = planner.schema, item.request
    earlier = journal.not_undone(schema).filter(
        records__content_type=schema.content_type,
        records__key__in=schema.table.keys(request.pks[:2]),
    )
    for merge in earlier.order_by("-pk"):
        if {merge.survivor, *merge.losers} != set(request.pks):
            continue
        if request.survivor not in (None, merge.survivor):
            return None
        if item.fingerprint:
            return merge if item.fingerprint == merge.fingerprint else None
        overrides, _ = merge_request.typed_overrides(schema, planner.layout, request.overrides)
        asked = merge_request.choices_as_json(schema, request, overrides)
        chosen = encryption.decrypt_choices(schema.table, snapshots.choices_in(merge.snapshot))
        same = all(
            codec.canonical(asked[part]) == codec.canonical(chosen.get(part))
            for part in asked.keys() - {"survivor"}
        )
        return merge if same else None
    return None


class MergeBatch:
    """One attempt to merge some sets, inside a transaction.

    An item that shares a row with an earlier one gets no outcome, and waits for the next attempt.
    """

    def __init__(self, planner: Planner, run: Run | None) -> None:
        self.planner = planner
        self.schema = planner.schema
        self.run = run
        self.outcomes: Outcomes = {}

    def merge(self, items: Sequence[MergeItem]) -> Outcomes:
        claims = RowClaims()
        items = [item for item in items if claims.free(self._records_written(item))]
        pks = [pk for item in items for pk in item.request.pks]
        # Always lock records first and sets second, so that two merges cannot deadlock.
        members = MemberRecords(self.schema, pks, user=self.planner.user, lock=True)
        sets = states.lock_many(item.set_id for item in items if item.set_id)
        with signals._merging(), saved_records.deferred() as saved:
            order = BatchOrder(self.planner)
            plans = self._plan(self._still_wanted(items, sets), members, order)
            self._check(plans, sets)
            for item in [i for i in self.outcomes if plans.get(i) in order.overtaking]:
                del plans[item], self.outcomes[item]  # It may pass when its turn comes.
            if self.run and self.run.where:
                for item in self._outside_filter(self.run, list(plans)):
                    self.outcomes[item] = record_filter.outside_refusal()
            self._send_pre_merge(plans)
            if ready := {item: plan for item, plan in plans.items() if item not in self.outcomes}:
                self._apply(ready, saved[self.schema])
        return self.outcomes

    def _records_written(self, item: MergeItem) -> Sequence[Hashable]:
        return item.request.pks

    def _still_wanted(
        self, items: Sequence[MergeItem], sets: dict[int, DuplicateSet]
    ) -> list[MergeItem]:
        keys = states.member_keys(sets)
        for item in items:
            if item.set_id is None:
                continue
            current = sets.get(item.set_id)
            if current is None or not current.is_live or item.lease not in (None, current.lease):
                self.outcomes[item] = None
            elif keys[item.set_id] != set(self.schema.table.keys(item.request.pks)):
                self.outcomes[item] = states.members_changed()
            elif not item.overrule and decisions.approved_by_colleague(current, item.user):
                self.outcomes[item] = decisions.already_decided(current)
        return [item for item in items if item not in self.outcomes]

    def _plan(
        self, items: Sequence[MergeItem], members: MemberRecords, order: BatchOrder
    ) -> dict[MergeItem, Plan]:
        plans, requests = {}, [item.request for item in items]
        planned = self.planner.plan(requests, members, [item.user for item in items])
        for item, plan in zip(items, planned, strict=True):
            if isinstance(plan, MergeRefused):
                self.outcomes[item] = plan
            elif order.admits(plan):
                plans[item] = plan
        return plans

    def _check(self, plans: dict[MergeItem, Plan], sets: dict[int, DuplicateSet]) -> None:
        planned = [
            would_merge.PlannedSet(plan, i.fingerprint, sets.get(i.set_id or 0), i.confidence)
            for i, plan in plans.items()
        ]
        refusals = would_merge.refusals_for(self.schema, planned)
        self.outcomes |= {item: why for item, why in zip(plans, refusals, strict=True) if why}

    def _outside_filter(self, run: Run, items: list[MergeItem]) -> list[MergeItem]:
        """Test the records again now that they are locked: one may have been edited since."""
        pks = (pk for item in items for pk in item.request.pks)
        outside = record_filter.RecordFilter(self.schema, run.where, run.user).outside(pks)
        return [item for item in items if not outside.isdisjoint(item.request.pks)]

    def _send_pre_merge(self, plans: dict[MergeItem, Plan]) -> None:
        if not signals.pre_merge.has_listeners(self.schema.model):
            return
        for item, plan in plans.items():
            try:
                if item not in self.outcomes:
                    with transaction.atomic():
                        signals.pre_merge.send(self.schema.model, plan=plan, user=item.user)
            except MergeRefused as refusal:
                self.outcomes[item] = refusal

    def _apply(self, plans: dict[MergeItem, Plan], to_index: set[str]) -> None:
        merge_ids = apply.apply(
            self.schema,
            [apply.Approved(plan, item.user) for item, plan in plans.items()],
            version_id=documents.save_version(self.planner.version).pk,
            run_id=self.run.pk if self.run else None,
        )
        # What a survivor takes from a loser is found under the loser. No entry has a typed value,
        # or one from another model.
        keys = self.schema.table.keys
        if to_index:
            to_index.difference_update(keys(pk for plan in plans.values() for pk in plan.rows))
        to_index.update(
            keys(p.survivor for p in plans.values() if p.request.overrides or not p.losers)
        )
        done = dict(zip(plans, merge_ids, strict=True))
        self._after_writing(plans, done)
        self.outcomes |= done
        follow_up.start(self.schema, merge_ids)
        if signals.post_merge.has_listeners(self.schema.model):
            merges = Merge.objects.in_bulk(merge_ids)
            for (item, plan), merge_id in zip(plans.items(), merge_ids, strict=True):
                signals.post_merge.send(
                    self.schema.model, plan=plan, merge=merges[merge_id], user=item.user
                )

    def _after_writing(self, plans: dict[MergeItem, Plan], merge_ids: dict[MergeItem, int]) -> None:
        """Mark each merge's own set as merged. A merge without one may still overlap live sets."""
        decider = None if self.run else next(iter(plans)).user
        states.mark_merged({i.set_id: pk for i, pk in merge_ids.items() if i.set_id}, decider)
        table = self.schema.table
        keys = {item: table.keys([plan.survivor, *plan.losers]) for item, plan in plans.items()}
        without_set = {merge_ids[item]: own for item, own in keys.items() if not item.set_id}
        states.update_overlapping(self.schema, without_set, decider)
        merged = [key for own in keys.values() for key in own]
        search_text.forget_links_to(self.schema, merged)
        upkeep.after_merge(self.schema, merged)
