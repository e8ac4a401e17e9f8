"""Converting or linking: a `MergeBatch` whose items are matches rather than duplicate sets."""

from collections.abc import Hashable, Sequence
from typing import Any

from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import MergeRefused
from crm_merge.merge.across_models import unattended
from crm_merge.merge.across_models.planner import MatchPlanner, planner_for
from crm_merge.merge.across_models.request import MatchRequest
from crm_merge.merge.execute import MergeBatch, MergeItem, Outcomes, attempt_one
from crm_merge.merge.plan import Plan
from crm_merge.models import CrossMatch, DuplicateSet, Merge, Run
from crm_merge.rules.documents import choose_rules
from crm_merge.schema.matches import CONVERT, ModelMatch
from crm_merge.sets import decisions, record_filter, states
from crm_merge.storage import journal, reads, sql
from crm_merge.storage.chunking import chunks

State = CrossMatch.State


def plan_match(model_match: ModelMatch, request: MatchRequest, user: access.User) -> Plan:
    """Plan one conversion or link without locking. Raises MergeRefused if a record is gone."""
    (plan,) = _planner(model_match, request, user).plan([request])
    if isinstance(plan, MergeRefused):
        raise plan
    return plan


def apply_match(
    model_match: ModelMatch, request: MatchRequest, fingerprint: str | None, user: access.User
) -> Merge:
    """Convert or link now, or raise MergeRefused. A user's repeated request returns their entry."""
    item = MergeItem(request=request, user=user, fingerprint=fingerprint)
    outcome = attempt_one(MatchBatch, _planner(model_match, request, user), item)
    if isinstance(outcome, Merge):
        return outcome
    if outcome is None or outcome.code in ("converted", "already_linked"):
        earlier = _earlier_entry(model_match, request)
        if earlier and decisions.is_colleagues(earlier.user_id, user):
            raise decisions.already_merged(earlier, code=outcome.code if outcome else "merged")
        if earlier and fingerprint in (None, "", earlier.fingerprint):
            return earlier
    raise outcome or already_decided(CrossMatch.objects.get(pk=request.match_id or 0))


def already_decided(match: CrossMatch) -> MergeRefused:
    sentence = _("This match is no longer waiting for a decision: it is marked “%s”.")
    return MergeRefused(sentence % match.get_state_display(), code=match.state)


def _planner(model_match: ModelMatch, request: MatchRequest, user: access.User) -> MatchPlanner:
    access.require_visible(model_match.source, user, [request.source_pk])
    access.require_visible(model_match.target, user, [request.target_pk])
    return planner_for(model_match, choose_rules(model_match.survivor), user=user)


def _earlier_entry(model_match: ModelMatch, request: MatchRequest) -> Merge | None:
    """Return the entry that converted or linked these two records, unless it has been undone."""
    source, survivor = model_match.source, model_match.survivor
    entries = journal.not_undone(survivor).filter(kind=model_match.action).order_by("-pk")
    entries = entries.filter(living_key=survivor.table.key(request.survivor))
    if model_match.action == CONVERT:
        key = source.table.key(request.source_pk)
        entries = entries.filter(records__content_type=source.content_type, records__key=key)
    if request.match_id:
        entries = entries.filter(matches=request.match_id)
    return entries.first()


class MatchBatch(MergeBatch):
    planner: MatchPlanner

    def merge(self, items: Sequence[MergeItem]) -> Outcomes:
        # Targets first: a merge of two accounts also locks them before their contacts.
        model_match, requests = self.planner.model_match, _requests(items)
        reads.lock(model_match.target.table, (request.target_pk for request in requests))
        reads.lock(model_match.source.table, (request.source_pk for request in requests))
        return super().merge(items)

    def _records_written(self, item: MergeItem) -> Sequence[Hashable]:
        (request,) = _requests([item])
        return [("source", request.source_pk), ("survivor", request.survivor)]

    def _still_wanted(
        self, items: Sequence[MergeItem], sets: dict[int, DuplicateSet]
    ) -> list[MergeItem]:
        ids = {item: r.match_id for item, r in zip(items, _requests(items), strict=True)}
        locked = CrossMatch.objects.select_for_update().order_by("pk").values_list("pk", "state")
        found = dict(reads.where_in(locked, "pk", sorted(filter(None, ids.values()))))
        for item, match_id in ids.items():
            if match_id and found.get(match_id) not in CrossMatch.LIVE:
                self.outcomes[item] = None
        return [item for item in items if item not in self.outcomes]

    def _check(self, plans: dict[MergeItem, Plan], sets: dict[int, DuplicateSet]) -> None:
        refusals = {item: plan.refusal(item.fingerprint) for item, plan in plans.items()}
        for confidence in {item.confidence for item in plans if item.confidence}:
            items = [i for i, why in refusals.items() if i.confidence == confidence and not why]
            own = [plans[item] for item in items]
            found = unattended.refusals_for(self.planner.model_match, own, confidence)
            refusals.update(zip(items, found, strict=True))
        self.outcomes |= {item: why for item, why in refusals.items() if why}

    def _outside_filter(self, run: Run, items: list[MergeItem]) -> list[MergeItem]:
        pairs = [(request.source_pk, request.target_pk) for request in _requests(items)]
        outside = record_filter.pairs_outside(self.planner.model_match, run.where, pairs, run.user)
        return [item for item, pair in zip(items, pairs, strict=True) if pair in outside]

    def _after_writing(self, plans: dict[MergeItem, Plan], merge_ids: dict[MergeItem, int]) -> None:
        """Mark each match as carried out, and close whatever else was waiting for its record."""
        model_match, requests = self.planner.model_match, _requests(list(merge_ids))
        source, target = model_match.source, model_match.target
        keys = source.table.keys(request.source_pk for request in requests)
        is_conversion = model_match.action == CONVERT
        if is_conversion:
            states.recount(states.remove_members(source, keys), keep_queued=True)
        live = CrossMatch.objects.filter(state__in=CrossMatch.LIVE)
        ours = live.filter(content_type=source.content_type, match_content_type=target.content_type)
        columns = ours.values_list("key", "match_key", "pk")
        stored = {(key, to): pk for key, to, pk in reads.where_in(columns, "key", keys)}
        state, now = State.CONVERTED if is_conversion else State.LINKED, timezone.now()
        done: list[tuple[Any, ...]] = [
            (state.value, merge_id, item.user and item.user.pk, now, [], match_id)
            for (item, merge_id), key, r in zip(merge_ids.items(), keys, requests, strict=True)
            if (match_id := r.match_id or stored.get((key, target.table.key(r.target_pk))))
        ]
        names = ["state", "merge_id", "decided_by_id", "changed_at", "problems"]
        sql.update_rows(CrossMatch, names, done)
        for some in chunks(keys):
            as_source = Q(content_type=source.content_type, key__in=some)
            as_target = Q(match_content_type=source.content_type, match_key__in=some)
            others = live.filter(as_source | as_target) if is_conversion else ours.filter(as_source)
            others.update(state=State.CLOSED, problems=[], changed_at=now)


def _requests(items: Sequence[MergeItem]) -> list[MatchRequest]:
    requests: list[Any] = [item.request for item in items]
    return requests
