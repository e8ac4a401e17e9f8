"""The `changes` of a 409 `stale`: how a plan differs from the one that the client previewed.

A fingerprint is a hash, so the earlier plan's outline has to be found. An approved set stores it.
A preview writes nothing to the database and has personal data, so its outline stays in the memory
of the process that showed it, and never goes to the host's cache.
"""

from typing import Any

from django.core.cache.backends.locmem import LocMemCache

from crm_merge import access
from crm_merge.merge.plan import Plan
from crm_merge.models import DuplicateSet
from crm_merge.storage import codec

_LONGEST_OUTLINE = 100_000

outlines = LocMemCache(__name__, {"TIMEOUT": 3600, "OPTIONS": {"MAX_ENTRIES": 300}})


def remember(plan: Plan, user: access.User) -> None:
    if len(plan.outline) <= _LONGEST_OUTLINE:
        outlines.set(_key(plan, plan.fingerprint, user), plan.outline)


def changes(
    plan: Plan, fingerprint: str, user: access.User, duplicate_set: DuplicateSet | None
) -> list[dict[str, Any]] | None:
    """Return the differences from the plan with this fingerprint, or None if it is not known."""
    approved = duplicate_set and duplicate_set.fingerprint == fingerprint and duplicate_set.outline
    if not (outline := approved or outlines.get(_key(plan, fingerprint, user))):
        return None
    found = []
    for change in plan.changes_since(outline):
        if change.field is not None and change.field not in plan.layout.columns:
            continue
        kind = "records" if change.kind == "members" else change.kind
        entry: dict[str, Any] = {"kind": kind, "field": change.field}
        # The outline has whole related rows, including fields that must not be shown.
        if kind != "collisions":
            entry |= {"before": change.before, "after": change.after}
        found.append(entry)
    return found


def _key(plan: Plan, fingerprint: str, user: access.User) -> str:
    return codec.digest([plan.schema.label, fingerprint, str(user.pk)])
