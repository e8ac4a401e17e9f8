"""A run's bookkeeping: starting, counting, and ending."""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias

from django.db import transaction
from django.db.models import Exists, F, OuterRef
from django.utils import timezone

from crm_merge import access
from crm_merge.actions import states
from crm_merge.actions.batches import FAILED
from crm_merge.actions.states import State
from crm_merge.errors import MergeRefused
from crm_merge.models import DuplicateSet, RuleVersion, Run, RunEntry
from crm_merge.planning import rules
from crm_merge.schema.schema import Schema

logger = logging.getLogger(__name__)

#: Called after each batch with the number of sets done, and the number in all.
Progress: TypeAlias = Callable[[int, int], object]

WAITING = (State.QUEUED, State.MERGING)


def start(schema: Schema, version: RuleVersion, user: access.User, **values: Any) -> Run:
    return Run.objects.create(
        content_type=schema.content_type, rule_version=rules.saved(version), user=user, **values
    )


def entry(run: Run, keys: list[str], set_id: int | None, refusal: MergeRefused) -> RunEntry:
    return RunEntry(
        run=run,
        duplicate_set_id=set_id,
        keys=keys,
        outcome=RunEntry.Outcome.FAILED if refusal.code == FAILED else RunEntry.Outcome.HELD,
        code=refusal.code,
        field=refusal.problems[0].field or "",
        message=str(refusal),
    )


def count(run: Run, merged: int, entries: list[RunEntry]) -> None:
    """Add a batch to the run. Do this last, because workers queue for the run's row."""
    RunEntry.objects.bulk_create(entries)
    outcomes = [entry.outcome for entry in entries]
    Run.objects.filter(pk=run.pk).update(
        merged=F("merged") + merged,
        held=F("held") + outcomes.count(RunEntry.Outcome.HELD),
        failed=F("failed") + outcomes.count(RunEntry.Outcome.FAILED),
    )


def finish(run: Run, state: str = Run.State.DONE) -> None:
    """End the run, unless a set is still waiting in it or it has ended already."""
    waiting = DuplicateSet.objects.filter(run=OuterRef("pk"), state__in=WAITING)
    unfinished = Run.objects.filter(~Exists(waiting), pk=run.pk, finished_at=None)
    ended = unfinished.update(state=state, finished_at=timezone.now())
    run.refresh_from_db()
    if ended:
        counts = (run.merged, run.held, run.failed)
        logger.info("Run %d is %s: %d merged, %d held, %d failed.", run.pk, state, *counts)


def cancel(run: Run, *, user: access.User = None) -> Run:
    """Stop a run for good. Its merges stand, and its waiting sets are open again."""
    if user is None or user != run.user:
        access.require(user, "merge_in_bulk")
    access.require_run(user, run)
    with transaction.atomic():
        waiting = run.sets.filter(state__in=WAITING).select_for_update().order_by("pk")
        states.change(waiting.values_list("pk", flat=True), State.OPEN, run=None)
        finish(run, Run.State.CANCELLED)
    return run
