"""Planning any number of stored sets, a batch at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import prefetch_related_objects

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.merge.plan import Plan
from crm_merge.merge.planner import Planner
from crm_merge.models import DuplicateSet
from crm_merge.rules.documents import choose_rules
from crm_merge.schema.schema import Schema
from crm_merge.sets import states
from crm_merge.sets.merge_request import MergeRequest
from crm_merge.storage.chunking import chunks


def preview_sets(
    schema: Schema,
    sets: Iterable[DuplicateSet],
    *,
    rules: Any = None,
    user: access.User = None,
    as_merger: bool = True,
) -> Iterator[tuple[DuplicateSet, Plan | MergeRefused]]:
    """Yield each live set of one model with its plan, or with why it has none.

    An approved set is checked against its approver's permissions, and any other against the
    user's. Turn `as_merger` off for a user who is not the one who will merge them.
    """
    access.require(user, "review", "merge", "merge_in_bulk", "export", "configure")
    planner = Planner(schema, choose_rules(schema, rules), user=user)
    for batch in chunks(sets, setting("BATCH_SIZE")):
        requests = states.requests_for(schema, batch)
        asked = {s: r for s, r in zip(batch, requests, strict=True) if isinstance(r, MergeRequest)}
        prefetch_related_objects([s for s in asked if s.is_approved], "decided_by")
        merger = user if as_merger else None
        deciders = [s.decided_by if s.is_approved else merger for s in asked]
        plans = iter(planner.plan(list(asked.values()), deciders=deciders))
        for duplicate_set, request in zip(batch, requests, strict=True):
            yield duplicate_set, next(plans) if isinstance(request, MergeRequest) else request
