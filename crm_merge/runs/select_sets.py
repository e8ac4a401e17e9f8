"""Choosing a run's sets, in transactions short enough for any number of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from crm_merge import access
from crm_merge.models import Confidence, DuplicateSet, Run, RunEntry
from crm_merge.runs import lifecycle
from crm_merge.sets import states
from crm_merge.sets.record_filter import RecordFilter
from crm_merge.sets.states import State
from crm_merge.storage import analyze
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import atomically

#: A set in which one of these changes before it is locked is left for the next run.
_WATCHED = ("state", "size", "changed_at")


def candidates(run: Run) -> QuerySet[DuplicateSet]:
    """Return the sets that the run could take, before its filter and cap. It need not be saved."""
    wanted = Q(pk__in=[])
    if run.confidence:
        wanted |= Q(fingerprint="", confidence__in=Confidence.at_least(run.confidence))
    if run.takes_approved:
        wanted |= ~Q(fingerprint="")
    if run.max_set_size:
        wanted &= Q(size__lte=run.max_set_size)
    sets = access.visible_sets(run.user, run.schema)
    return sets.filter(wanted, _available(run))


def _available(run: Run) -> Q:
    if run.retry_of_id:
        listed = RunEntry.objects.filter(run=run.retry_of_id).values("duplicate_set")
        return Q(Q(run=run.retry_of_id) | Q(pk__in=listed), state__in=[State.OPEN, State.HELD])
    # Of held sets, only those whose problem can go away by itself.
    free = Q(state=State.OPEN) | Q(state=State.HELD, checked_at__isnull=False)
    if run.in_process:
        # There may be no worker. One that does have such a set finds its lease gone.
        others = Run.objects.filter(finished_at=None).exclude(state=Run.State.PAUSED)
        free |= Q(state__in=states.IN_RUN, run__in=others.exclude(pk=run.pk))
    return free


def select_for_run(run: Run) -> None:
    """Give the run its sets, or the rest of them. Held sets come last, so they use up no cap."""
    analyze.analyze_grown_tables(run.schema)
    found = candidates(run).values_list("pk", *_WATCHED)
    listed = set(run.entries.values_list("duplicate_set", flat=True))
    seen = [values for values in found if values[0] not in listed]
    if run.where:
        outside = _outside_filter(run, [values[0] for values in seen])
        seen = [values for values in seen if values[0] not in outside]
        lifecycle.run_row(run).update(filtered_out=len(outside))
    seen.sort(key=lambda values: (values[1] == State.HELD, values[0]))
    if run.max_sets:
        del seen[max(run.max_sets - run.total, 0) :]
    for chunk in chunks(seen):
        atomically(partial(_select_some, run, chunk))
    lifecycle.run_row(run).update(enrolled=True, touched_at=timezone.now())
    lifecycle.refresh(run)
    if run.in_process and not run.dry_run:
        for former in Run.objects.filter(state__in=Run.ACTIVE, in_process=False):
            lifecycle.finish_if_done(former)


def _outside_filter(run: Run, set_ids: list[int]) -> set[int]:
    """Return the sets that have a member which does not pass the run's filter."""
    members = states.member_keys(set_ids)
    record_filter = RecordFilter(run.schema, run.where, run.user)
    outside = record_filter.outside_keys(key for keys in members.values() for key in keys)
    return {pk for pk, keys in members.items() if not outside.isdisjoint(keys)}


def _select_some(run: Run, seen: Sequence[tuple[Any, ...]]) -> None:
    set_ids = [values[0] for values in seen]
    if run.dry_run:
        lifecycle.add_pending(run, "duplicate_set_id", set_ids)
    else:
        locked = DuplicateSet.objects.filter(pk__in=set_ids).select_for_update(skip_locked=True)
        unchanged = set(seen).intersection(locked.values_list("pk", *_WATCHED))
        set_ids = [values[0] for values in unchanged]
        states.change(set_ids, State.QUEUED, run=run, expired_leases=0)
    lifecycle.count_selected(run, len(set_ids))
