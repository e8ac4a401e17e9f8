"""Show what a merge would do. Nothing is written."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from django.db.models import Model, prefetch_related_objects

from crm_merge import access
from crm_merge.actions import states
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.models import DuplicateSet
from crm_merge.planning.choices import make_request, schema_of
from crm_merge.planning.plan import Plan, Request
from crm_merge.planning.planner import Planner
from crm_merge.planning.rules import choose_rules
from crm_merge.schema.schema import Schema
from crm_merge.storage import sql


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


def _plan(schema: Schema, request: Request, rules: Any, user: access.User) -> Plan:
    access.require_visible(schema, user, request.pks)
    return Planner(schema, choose_rules(schema, rules), user=user).plan_one(request)


def preview_sets(
    schema: Schema, sets: Iterable[DuplicateSet], *, rules: Any = None, user: access.User = None
) -> Iterator[tuple[DuplicateSet, Plan | MergeRefused]]:
    """The plan for each of any number of live sets of one model, a batch at a time."""
    access.require(user, "review", "merge", "merge_in_bulk", "export", "configure")
    planner = Planner(schema, choose_rules(schema, rules), user=user)
    for batch in sql.chunks(sets, setting("BATCH_SIZE")):
        requests = states.requests_for(schema, batch)
        asked = {s: r for s, r in zip(batch, requests, strict=True) if isinstance(r, Request)}
        prefetch_related_objects([s for s in asked if s.is_approved], "decided_by")
        deciders = [s.decided_by if s.is_approved else user for s in asked]
        plans = iter(planner.plan(list(asked.values()), deciders=deciders))
        for duplicate_set, request in zip(batch, requests, strict=True):
            yield duplicate_set, next(plans) if isinstance(request, Request) else request
