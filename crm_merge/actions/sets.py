"""Create, dismiss, approve and queue a duplicate set."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.db import transaction
from django.db.models import Model

from crm_merge import access
from crm_merge.actions import merges
from crm_merge.errors import MergeRefused
from crm_merge.merge.plan import Plan
from crm_merge.models import Confidence, DuplicateSet, Run
from crm_merge.runs import worker
from crm_merge.runs.lifecycle import finish_runs_left_by
from crm_merge.sets import edit, states
from crm_merge.sets.create import create_sets
from crm_merge.sets.merge_request import make_request, schema_of
from crm_merge.sets.states import State
from crm_merge.storage import codec, encryption


def create_set(records: Iterable[Model], *, user: access.User = None) -> DuplicateSet:
    """Create a set of these records for review, or return the live set that they already form."""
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
    """Mark the set's records as not duplicates, so that no scan suggests them again.

    `shown` is the text keys that the person saw: if the set has others now, nothing happens.
    """
    access.require(user, "review")
    with transaction.atomic():
        if states.lock(duplicate_set, user).state != State.DISMISSED:
            current = states.lock_live(duplicate_set, shown, user)
            edit.dismiss(current.schema, [current], user)
            finish_runs_left_by([current])
    return DuplicateSet.objects.get(pk=duplicate_set.pk)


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
        current = states.lock_live(duplicate_set, None, user)
        plan = merges.preview_set(
            current, survivor=survivor, overrides=overrides, collisions=collisions, user=user
        )
        if refusal := plan.refusal(fingerprint):
            raise refusal
        states.change(
            [current.pk],
            State.QUEUED if current.state in states.IN_RUN else State.OPEN,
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
        # The run that merged it may be someone else's bulk run, which this user cannot see.
        same = done and fingerprint in (None, done.fingerprint)
        if same and (earlier := access.visible_runs(user).filter(merges=done).first()):
            return earlier
        plan = approve(
            current,
            survivor=survivor,
            overrides=overrides,
            collisions=collisions,
            fingerprint=fingerprint,
            user=user,
        )
        run = current.run if current.state in states.IN_RUN else None
        # It leaves a bulk run, where it could be last in a long line.
        if run is None or run.kind != Run.Kind.REVIEW or run.state not in Run.ACTIVE:
            review: dict[str, Any] = {"kind": Run.Kind.REVIEW, "confidence": ""}
            return worker.start_run(
                current.schema, plan.rule_version, user, set_ids=[current.pk], **review
            )
        worker.RunRunner(run).send()
    return run
