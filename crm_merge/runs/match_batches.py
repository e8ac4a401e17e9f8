"""A run that converts or links: choosing its matches, and working through them in order.

Its queue is its pending entries. One worker at a time takes them, so that two leads of one contact
are converted one after the other.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.merge.across_models import unattended
from crm_merge.merge.across_models.execute import MatchBatch
from crm_merge.merge.across_models.planner import MatchPlanner, planner_for
from crm_merge.merge.across_models.request import current_pairs, make_request
from crm_merge.merge.error_messages import as_refusal
from crm_merge.merge.execute import MergeItem, Outcomes
from crm_merge.merge.plan import Plan
from crm_merge.models import Confidence, CrossMatch, Run, RunEntry
from crm_merge.runs import lifecycle, merge_batches
from crm_merge.sets.record_filter import pairs_outside
from crm_merge.storage import reads, sql
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import atomically, bisect_failures

State = CrossMatch.State

#: With one of these refusals there is nothing left to do for a match, so it is closed.
_DONE_ALREADY = ("converted", "already_linked")


def candidates(run: Run) -> QuerySet[CrossMatch]:
    """Return the matches that the run could take, before its filter and cap."""
    wanted = Q(confidence__in=Confidence.at_least(run.confidence), state__in=CrossMatch.LIVE)
    # A run that was cut short keeps no list of what it did not reach.
    if run.retry_of and run.retry_of.state == Run.State.DONE:
        wanted &= Q(pk__in=RunEntry.objects.filter(run=run.retry_of_id).values("match"))
    matches = access.visible_matches(run.user, run.schema)
    return matches.filter(wanted, match_content_type=run.match_content_type_id)


def select_for_run(run: Run, among: Iterable[int] | None = None) -> None:
    """Give the run its matches, or the rest of them. Held ones come last, so they use up no cap."""
    query = candidates(run).values_list("pk", "state")
    found = query if among is None else reads.where_in(query, "pk", among)
    listed = set(run.entries.values_list("match", flat=True))
    match_ids = [pk for _held, pk in sorted((state == State.HELD, pk) for pk, state in found)]
    match_ids = [pk for pk in match_ids if pk not in listed]
    if run.where:
        outside = _outside_filter(run, match_ids)
        match_ids = [pk for pk in match_ids if pk not in outside]
        lifecycle.run_row(run).update(filtered_out=len(outside))
    if run.max_sets:
        del match_ids[max(run.max_sets - run.total, 0) :]
    for chunk in chunks(match_ids):
        atomically(partial(_select_some, run, chunk))
    lifecycle.run_row(run).update(enrolled=True, touched_at=timezone.now())
    lifecycle.refresh(run)


def _outside_filter(run: Run, match_ids: list[int]) -> set[int]:
    """Return the matches of which either record does not pass the run's filter."""
    model_match, outside = run.model_match, set()
    for chunk in chunks(match_ids):
        matches = list(CrossMatch.objects.filter(pk__in=chunk))
        pairs = current_pairs(model_match, matches)
        failing = pairs_outside(model_match, run.where, pairs, run.user)
        outside |= {m.pk for m, pair in zip(matches, pairs, strict=True) if pair in failing}
    return outside


def _select_some(run: Run, match_ids: Sequence[int]) -> None:
    lifecycle.add_pending(run, "match_id", match_ids)
    lifecycle.count_selected(run, len(match_ids))


def next_batch(run: Run) -> bool:
    """Convert, link or check the next matches. Return whether there were any."""
    pending = run.entries.filter(outcome=RunEntry.Outcome.PENDING)
    entries = dict(pending.values_list("match", "pk")[: setting("BATCH_SIZE")])
    if entries:
        _MatchRunBatch(run, entries).work()
    return bool(entries)


class _MatchRunBatch:
    def __init__(self, run: Run, entries: dict[int, int]) -> None:
        self.run, self.entries, model_match = run, entries, run.model_match
        self.planner: MatchPlanner = planner_for(model_match, run.rule_version, user=run.user)
        live = CrossMatch.objects.filter(state__in=CrossMatch.LIVE)
        matches = sorted(reads.where_in(live, "pk", entries), key=lambda m: entries[m.pk])
        self.matches = {
            MergeItem(
                request=make_request(model_match, *pair, match_id=match.pk),
                user=run.user,
                confidence=run.confidence,
            ): match
            for match, pair in zip(matches, current_pairs(model_match, matches), strict=True)
        }

    def work(self) -> None:
        items = list(self.matches)
        if decided := self.entries.keys() - {match.pk for match in self.matches.values()}:
            atomically(lambda: self._take(decided))
        if items and self.run.dry_run:
            bisect_failures(items, self._check, self._failed_check)
        elif items:
            merge_batches.merge_items(self.planner, items, self.run, self._record, batch=MatchBatch)

    def _take(self, match_ids: Iterable[int]) -> bool:
        """Delete these matches' pending entries. There are none if the run was cancelled."""
        taken = RunEntry.objects.filter(pk__in=[self.entries[pk] for pk in match_ids]).delete()
        return bool(taken[0])

    def _held(self, item: MergeItem, refusal: MergeRefused) -> RunEntry:
        entry = lifecycle.held_entry(self.run, [self.matches[item].key], None, refusal)
        entry.match = self.matches[item]
        return entry

    def _record(self, outcomes: Outcomes) -> None:
        self._take(self.matches[item].pk for item in outcomes)
        refused = {item: why for item, why in outcomes.items() if isinstance(why, MergeRefused)}
        locked = CrossMatch.objects.filter(state__in=CrossMatch.LIVE).select_for_update()
        ids = sorted(self.matches[item].pk for item in refused)
        live = set(reads.where_in(locked.order_by("pk").values_list("pk", flat=True), "pk", ids))
        now, entries = timezone.now(), []
        rows: list[tuple[Any, ...]] = []
        for item, why in refused.items():
            if (pk := self.matches[item].pk) in live and why.code in _DONE_ALREADY:
                rows.append((State.CLOSED.value, [], now, pk))
            elif pk in live:
                rows.append((State.HELD.value, list(map(asdict, why.problems)), now, pk))
                entries.append(self._held(item, why))
        sql.update_rows(CrossMatch, ["state", "problems", "changed_at"], rows)
        done = [
            self.matches[item].pk for item, outcome in outcomes.items() if isinstance(outcome, int)
        ]
        CrossMatch.objects.filter(pk__in=[*done, *live]).update(run=self.run)
        lifecycle.record_batch(self.run, len(done), entries)

    def _check(self, items: Sequence[MergeItem]) -> list[MergeItem]:
        """Report what a real run would do with each match, taken alone."""
        outcomes = dict(zip(items, self.planner.plan([i.request for i in items]), strict=True))
        plans = {item: plan for item, plan in outcomes.items() if isinstance(plan, Plan)}
        model_match, confidence = self.planner.model_match, self.run.confidence
        refusals = unattended.refusals_for(model_match, [*plans.values()], confidence)
        outcomes |= {item: why for item, why in zip(plans, refusals, strict=True) if why}
        self._record_check(outcomes)
        return []

    def _failed_check(self, item: MergeItem, error: Exception) -> None:
        self._record_check({item: as_refusal(MergeRefused, error)})

    def _record_check(self, outcomes: dict[MergeItem, Plan | MergeRefused]) -> None:
        would = [self.matches[item] for item, plan in outcomes.items() if isinstance(plan, Plan)]
        outcome = RunEntry.Outcome.WOULD_MERGE
        entries = [RunEntry(run=self.run, match=m, keys=[m.key], outcome=outcome) for m in would]
        entries += [
            self._held(item, why)
            for item, why in outcomes.items()
            if isinstance(why, MergeRefused) and why.code not in _DONE_ALREADY
        ]

        def record() -> None:
            if self._take(self.matches[item].pk for item in outcomes):
                lifecycle.record_batch(self.run, len(would), entries)

        atomically(record)
