"""Making duplicate sets, and saying that one is not."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Model
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import merges
from crm_merge.errors import MergeRefused
from crm_merge.jobs import dispatch
from crm_merge.merge.plan import Plan
from crm_merge.models import Confidence, DuplicateSet, Run, Separation
from crm_merge.runs import lifecycle
from crm_merge.schema.schema import Schema
from crm_merge.sets import dismissals, states
from crm_merge.sets.create import create_sets
from crm_merge.sets.merge_request import make_request, schema_of
from crm_merge.sets.states import State
from crm_merge.storage import codec, encryption


def create_set(records: Iterable[Model], *, user: access.User = None) -> DuplicateSet:
    """A set of just these records for a person to review, or the live set that they already are."""
    access.require(user, "review")
    records = list(records)
    schema = schema_of(records)
    access.require_visible(schema, user, make_request(schema, records).pks)
    (outcome,) = create_sets(
        schema, [records], origin=DuplicateSet.Origin.MANUAL, confidence=Confidence.POSSIBLE
    )
    if isinstance(outcome, MergeRefused):
        raise outcome
    return DuplicateSet.objects.get(pk=outcome)


def dismiss(
    duplicate_set: DuplicateSet,
    *,
    shown: Collection[str] | None = None,
    user: access.User = None,
) -> DuplicateSet:
    """Say that no two of the set's records are duplicates, so that no scan raises them again.

    `shown` is the text keys that the person saw: if the set has others now, nothing happens.
    """
    access.require(user, "review")
    with transaction.atomic():
        if states.lock(duplicate_set, user).state != State.DISMISSED:
            current, _keys = lock_waiting(duplicate_set, shown, user)
            dismiss_locked(current.schema, [current], user)
    return DuplicateSet.objects.get(pk=duplicate_set.pk)


def dismiss_locked(schema: Schema, locked: Sequence[DuplicateSet], user: access.User) -> None:
    keys = states.member_keys(found.pk for found in locked)
    verdicts = [[[schema.table.pk(key)] for key in sorted(own)] for own in keys.values()]
    dismissals.record(schema, Separation.Kind.DISMISSED, verdicts)
    leave_runs(locked, State.DISMISSED, decided_by=user)


def lock_waiting(
    duplicate_set: DuplicateSet, shown: Collection[str] | None, user: access.User
) -> tuple[DuplicateSet, set[str]]:
    """The set and its keys, if it is live and has the records that were shown."""
    current = states.lock(duplicate_set, user)
    if not current.is_live:
        raise states.already_decided(current)
    keys = states.member_keys([current.pk])[current.pk]
    if shown is not None and keys != set(shown):
        raise MergeRefused(_("The set's records have changed. Review it again."), code="stale")
    return current, keys


def leave_runs(locked: Sequence[DuplicateSet], state: str, **values: Any) -> None:
    """Change sets by a person's decision, taking them out of any run that they wait in.

    A worker that has claimed one finds its lease gone, and leaves it.
    """
    states.change([found.pk for found in locked], state, run=None, **values)
    waited = {found.run_id for found in locked if found.state in lifecycle.WAITING}
    for run in Run.objects.filter(pk__in=waited, state__in=Run.ACTIVE):
        lifecycle.finish_if_done(run)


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
            raise states.already_decided(current)
        plan = merges.preview_set(
            current, survivor=survivor, overrides=overrides, collisions=collisions, user=user
        )
        if refusal := plan.refusal(fingerprint):
            raise refusal
        states.change(
            [current.pk],
            State.QUEUED if current.state in lifecycle.WAITING else State.OPEN,
            choices=codec.dumps(encryption.encrypt_choices(plan.schema.table, plan.choices)),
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
        run = current.run if current.state in lifecycle.WAITING else None
        # It leaves a bulk run, where it could be last in a long line.
        if run is None or run.kind != Run.Kind.REVIEW or run.state not in Run.ACTIVE:
            values = {"kind": Run.Kind.REVIEW, "confidence": "", "total": 1}
            run = lifecycle.start(current.schema, plan.rule_version, user, **values)
            states.change([current.pk], State.QUEUED, run=run)
        dispatch.send(dispatch.MERGE_QUEUED, run.pk)
    return run
