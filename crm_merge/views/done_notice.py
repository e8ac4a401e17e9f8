"""The notice, with an Undo button, that the next page shows after a merge or a decision."""

from typing import Any

from django.http import HttpRequest

from crm_merge import access
from crm_merge.models import DuplicateSet, Merge
from crm_merge.queries.plans import instances
from crm_merge.queries.queue import members_of
from crm_merge.queries.record_names import names_of
from crm_merge.views.base import as_id


def done_notice(request: HttpRequest) -> dict[str, Any] | None:
    """Return the notice's context for `?merged=` or `?decided=`, based on the current state."""
    user = request.user
    merge_id, set_id = (as_id(request.GET.get(name)) for name in ("merged", "decided"))
    if merge := access.visible_merges(user).filter(pk=merge_id or 0).first():
        return _merged(merge)
    decided = access.visible_sets(user).filter(pk=set_id or 0).first()
    if decided is None or decided.state in (DuplicateSet.State.OPEN, DuplicateSet.State.UNDONE):
        return None
    if decided.merge:
        return _merged(decided.merge)
    names = names_of(members_of(decided.schema, [decided.pk], user, 1)[decided.pk])
    return {"set": decided, "name": names[0] if names else decided}


def _merged(merge: Merge) -> dict[str, Any] | None:
    if merge.undone_at or merge.survivor_key != merge.living_key:
        return None
    names = names_of(instances(merge.schema, [merge.survivor]).values())
    return {"merge": merge, "name": names[0], "size": merge.records.count() + 1} if names else None
