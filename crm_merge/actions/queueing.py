"""Handing sets to a run: one that a person approved, or all that are confident enough."""

from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils.translation import gettext as _

from crm_merge import access, dispatch
from crm_merge.actions import enrolling, leases, previewing, runs, states, working
from crm_merge.actions.states import State
from crm_merge.errors import Refused
from crm_merge.models import Confidence, DuplicateSet, Run
from crm_merge.planning.plan import Plan
from crm_merge.planning.rules import choose_rules
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.storage import codec, encryption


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
        run = current.run if current.state in runs.WAITING else None
        # It leaves a bulk run, where it could be last in a long line.
        if run is None or run.kind != Run.Kind.REVIEW or run.state not in Run.ACTIVE:
            values = {"kind": Run.Kind.REVIEW, "confidence": "", "total": 1}
            run = runs.start(current.schema, plan.rule_version, user, **values)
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
    runs.end_abandoned()
    run = _create(
        get_schema(model),
        rules,
        user,
        confidence=Confidence(confidence).value,
        dry_run=dry_run,
        in_process=not background,
    )
    if background:
        with leases.holding(run) as mine:
            if mine and not run.enrolled:
                enrolling.enrol(run)
        runs.finish(run)
        if run.is_live:
            runs.nudge(run)
    else:
        with runs.attending(run):
            working.work(run, progress)
    return run


def start_run(schema: Schema, *, rules: Any = None, user: access.User, **options: Any) -> Run:
    """Leave even the choice of sets to a worker. The options are the run's fields."""
    run = _create(schema, rules, user, **options)
    runs.nudge(run)
    return run


def _create(schema: Schema, rules: Any, user: access.User, **options: Any) -> Run:
    access.require(user, "merge_in_bulk")
    version, own_rules = choose_rules(schema, rules), rules is not None
    try:
        with transaction.atomic():
            return runs.start(schema, version, user, own_rules=own_rules, enrolled=False, **options)
    except IntegrityError:
        if not options.get("series"):
            raise
        raise Refused(_("The last run like this one has not ended yet."), code="overlap") from None
