"""Handing sets to a run: one that a person approved, or all that are confident enough."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import Case, Model, Q, QuerySet, When
from django.utils import timezone

from crm_merge import access, dispatch
from crm_merge.actions import previewing, runs, states, unattended, working
from crm_merge.actions.states import State
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.models import Confidence, DuplicateSet, Run, RunEntry
from crm_merge.planning.plan import Plan
from crm_merge.planning.rules import choose_rules
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.storage import codec, sql


def approve(
    duplicate_set: DuplicateSet,
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    fingerprint: str | None = None,
    user: access.User = None,
) -> Plan:
    """Store a person's choices and the plan that they give, for the next bulk run to merge."""
    access.require(user, "merge")
    with transaction.atomic():
        current = states.lock(duplicate_set, user)
        if not current.is_live:
            raise states.not_waiting(current)
        plan = previewing.preview_set(
            current, survivor=survivor, overrides=overrides, collisions=collisions, user=user
        )
        if refusal := plan.refusal(fingerprint):
            raise refusal
        states.change(
            [current.pk],
            State.QUEUED if current.state in runs.WAITING else State.OPEN,
            choices=codec.dumps(plan.choices),
            fingerprint=plan.fingerprint,
            outline=plan.outline,
            decided_by=user,
            expired_leases=0,
        )
    return plan


def queue(
    duplicate_set: DuplicateSet,
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    fingerprint: str | None = None,
    user: access.User = None,
) -> Run:
    """Approve the set and have a worker merge it. The same request again returns the same run."""
    access.require(user, "merge")
    with transaction.atomic():
        current = states.lock(duplicate_set, user)
        done = current.merge if current.state == State.MERGED else None
        if done and done.run and fingerprint in (None, done.fingerprint):
            return done.run
        plan = approve(
            current,
            survivor=survivor,
            overrides=overrides,
            collisions=collisions,
            fingerprint=fingerprint,
            user=user,
        )
        run = current.run if current.state in runs.WAITING else None
        if run is None or run.state not in Run.ACTIVE:
            run = runs.start(current.schema, plan.rule_version, user, total=1)
            states.change([current.pk], State.QUEUED, run=run)
        dispatch.send(dispatch.MERGE_QUEUED, run.pk)
    return run


def merge_all(
    model: type[Model],
    *,
    confidence: str = Confidence.CERTAIN,
    rules: Any = None,
    dry_run: bool = False,
    background: bool = False,
    user: access.User = None,
    progress: runs.Progress | None = None,
) -> Run:
    """Merge the approved sets, and the others that have at least this confidence.

    `rules` applies only to sets that nobody approved. A dry run changes no record and no set.
    """
    access.require(user, "merge_in_bulk")
    schema = get_schema(model)
    wanted = Q(confidence__in=Confidence.at_least(confidence)) | ~Q(fingerprint="")
    sets = available(schema, user, take_over=not background).filter(wanted)
    values = {"confidence": confidence, "dry_run": dry_run, "in_process": dry_run}
    with transaction.atomic():
        run = runs.start(schema, choose_rules(schema, rules), user, **values)
        set_ids = enrol(run, sets)
    if dry_run:
        rehearse(run, set_ids, progress)
    elif background and set_ids:
        dispatch.send(dispatch.MERGE_QUEUED, run.pk)
    else:
        try:
            working.work(run, progress)
        except KeyboardInterrupt:
            runs.cancel(run)
            raise
    return run


def available(schema: Schema, user: access.User, *, take_over: bool) -> QuerySet[DuplicateSet]:
    """Open sets, then held ones whose problem may have gone.

    With `take_over`, also those waiting for a worker that may not exist or has died.
    """
    free = Q(state=State.OPEN) | Q(state=State.HELD, checked_at__isnull=False)
    if take_over:
        unclaimed = Q(state=State.QUEUED) | Q(state=State.MERGING, lease_until__lt=timezone.now())
        free |= unclaimed & Q(run__in=Run.objects.filter(state__in=Run.ACTIVE))
    sets = access.visible_sets(user).filter(free, content_type=schema.content_type)
    return sets.order_by(Case(When(state=State.HELD, then=1), default=0), "pk")


def enrol(run: Run, sets: QuerySet[DuplicateSet]) -> list[int]:
    """Make these the run's sets. Call it in the transaction that started the run."""
    if not run.dry_run:
        sets = sets.select_for_update(skip_locked=True, of=["self"])
    found = dict(sets.values_list("pk", "run"))
    run.total = len(found)
    run.save(update_fields=["total"])
    if not run.dry_run:
        states.change(found, State.QUEUED, run=run)
        for former in Run.objects.filter(pk__in=set(found.values()), state__in=Run.ACTIVE):
            runs.finish(former)
    return list(found)


def rehearse(run: Run, set_ids: list[int], progress: runs.Progress | None = None) -> None:
    """Report what the run would do with each set."""
    schema, done = run.schema, 0
    try:
        for chunk in sql.chunks(set_ids, setting("BATCH_SIZE")):
            sets = DuplicateSet.objects.filter(pk__in=chunk, state__in=DuplicateSet.LIVE)
            entries = _rehearse_batch(schema, run, list(sets.order_by("pk")))
            merged = sum(entry.outcome == RunEntry.Outcome.WOULD_MERGE for entry in entries)
            runs.count(run, merged, entries)
            done += len(chunk)
            if progress:
                progress(done, run.total)
    finally:
        runs.finish(run, Run.State.DONE if done == run.total else Run.State.CANCELLED)


def _rehearse_batch(schema: Schema, run: Run, sets: list[DuplicateSet]) -> list[RunEntry]:
    approved = [s for s in sets if s.is_approved]
    others = [s for s in sets if not s.is_approved]
    plans = dict(previewing.preview_sets(schema, approved, user=run.user))
    plans |= dict(previewing.preview_sets(schema, others, rules=run.rule_version, user=run.user))
    refusals: dict[DuplicateSet, MergeRefused | None] = {
        s: plan.refusal(s.fingerprint) if isinstance(plan, Plan) else plan
        for s, plan in plans.items()
    }
    clear = [(s, plan) for s in others if isinstance(plan := plans[s], Plan) and not refusals[s]]
    objections = unattended.objections(schema, clear, run.confidence)
    refusals |= {s: objection for (s, _), objection in zip(clear, objections, strict=True)}
    keys, would = states.member_keys(s.pk for s in sets), RunEntry.Outcome.WOULD_MERGE
    return [
        runs.entry(run, sorted(keys[s.pk]), s.pk, refusal)
        if (refusal := refusals[s])
        else RunEntry(run=run, duplicate_set=s, keys=sorted(keys[s.pk]), outcome=would)
        for s in sets
    ]
