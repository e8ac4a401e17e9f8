"""Show what a merge would do. Nothing is written."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model

from crm_merge import access
from crm_merge.logs import log_done, who
from crm_merge.merge import execute
from crm_merge.merge.execute import MergeItem
from crm_merge.merge.plan import Plan
from crm_merge.merge.planner import Planner
from crm_merge.models import DuplicateSet, Merge
from crm_merge.registry import get_schema
from crm_merge.rules.documents import choose_rules
from crm_merge.schema.schema import Schema
from crm_merge.sets import merge_request, states
from crm_merge.sets.merge_request import MergeRequest, make_request, schema_of
from crm_merge.storage import codec, encryption, journal, reads, snapshots

logger = logging.getLogger(__name__)


def preview(
    records: Iterable[Model],
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    rules: Any = None,
    user: access.User = None,
) -> Plan:
    """The plan for merging these records, as they are in the database now."""
    access.require(user, *access.SEE_SETS)
    records = list(records)
    schema = schema_of(records)
    request = make_request(
        schema, records, survivor=survivor, overrides=overrides, collisions=collisions
    )
    return _plan(schema, request, rules, user)


def preview_set(
    duplicate_set: DuplicateSet,
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    rules: Any = None,
    user: access.User = None,
) -> Plan:
    """The plan for a stored set. Choices that are left out are those stored with it."""
    access.require(user, *access.SEE_SETS)
    request = states.request_for(
        duplicate_set, survivor=survivor, overrides=overrides, collisions=collisions
    )
    return _plan(duplicate_set.schema, request, rules, user)


def _plan(schema: Schema, request: MergeRequest, rules: Any, user: access.User) -> Plan:
    access.require_visible(schema, user, request.pks)
    return Planner(schema, choose_rules(schema, rules), user=user).plan_one(request)


def merge(
    records: Iterable[Model],
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    rules: Any = None,
    fingerprint: str | None = None,
    user: access.User = None,
) -> Merge:
    """Merge the records, or raise MergeRefused. The same request again returns the same merge."""
    access.require(user, "merge")
    records = list(records)
    schema = merge_request.schema_of(records)
    request = merge_request.make_request(
        schema, records, survivor=survivor, overrides=overrides, collisions=collisions
    )
    return _merge_now(schema, MergeItem(request=request, user=user, fingerprint=fingerprint), rules)


def merge_set(
    duplicate_set: DuplicateSet,
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
    fingerprint: str | None = None,
    user: access.User = None,
) -> Merge:
    """Merge a stored set. Choices that are left out are those stored with it."""
    access.require(user, "merge")
    request = states.request_for(
        duplicate_set, survivor=survivor, overrides=overrides, collisions=collisions
    )
    job = MergeItem(request=request, user=user, fingerprint=fingerprint, set_id=duplicate_set.pk)
    return _merge_now(duplicate_set.schema, job, None)


def _merge_now(schema: Schema, job: MergeItem, rules: Any) -> Merge:
    access.require_visible(schema, job.user, job.request.pks)
    planner = Planner(schema, choose_rules(schema, rules), user=job.user)
    outcome = execute.merge_one(planner, job)
    if isinstance(outcome, int):
        what = (outcome, schema.table.label, who(job.user and job.user.pk), len(job.request.pks))
        log_done(logger, "Merge %d of %s by %s made one record of %d.", *what)
        return Merge.objects.get(pk=outcome)
    if (outcome is None or outcome.code == "merged_away") and (first := _repeated(planner, job)):
        return first
    raise outcome or states.already_decided(DuplicateSet.objects.get(pk=job.set_id or 0))


def _repeated(planner: Planner, job: MergeItem) -> Merge | None:
    """The merge that has already done just what the job asks."""
    schema, request = planner.schema, job.request
    earlier = journal.not_undone(schema).filter(
        records__content_type=schema.content_type,
        records__key__in=schema.table.keys(request.pks[:2]),
    )
    for first in earlier.order_by("-pk"):
        if {first.survivor, *first.losers} != set(request.pks):
            continue
        if request.survivor not in (None, first.survivor):
            return None
        if job.fingerprint:
            return first if job.fingerprint == first.fingerprint else None
        overrides, _ = merge_request.typed_overrides(schema, planner.layout, request.overrides)
        asked = merge_request.choices_as_json(schema, request, overrides)
        chosen = encryption.decrypt_choices(schema.table, snapshots.choices_in(first.snapshot))
        same = all(
            codec.canonical(asked[part]) == codec.canonical(chosen.get(part))
            for part in asked.keys() - {"survivor"}
        )
        return first if same else None
    return None


def resolve(model: type[Model], pk: Any, *, user: access.User = None) -> Any:
    """The key of the living record that this key became, through any chain of merges.

    A record that was never merged resolves to itself. None if there is no such record, or the user
    may not see it.
    """
    schema = get_schema(model)
    try:
        pk = schema.table.pk(pk)
    except (ValidationError, TypeError, ValueError):
        return None
    return resolve_many(schema, [pk], user=user).get(pk)


def resolve_many(schema: Schema, pks: Iterable[Any], *, user: access.User = None) -> dict[Any, Any]:
    """The living key for each of these keys that has one."""
    living = {pk: pk for pk in pks if pk is not None}
    living |= journal.current_keys(schema, living)
    found = reads.present(schema.table.query(), set(living.values()))
    found -= access.unseen(schema, user, found)
    return {old: new for old, new in living.items() if new in found}
