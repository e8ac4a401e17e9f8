"""How a plan differs from the one that a fingerprint stood for.

A fingerprint is a hash, so the earlier plan has to be remembered, and it is personal data. Its
values stay in the memory of the process that showed it. Other processes find keyed hashes of them
in the host's cache, which tell what changed but not what it was.
"""

import json
import logging
from typing import Any

from django.core.cache import cache
from django.core.cache.backends.locmem import LocMemCache
from django.utils.crypto import salted_hmac

from crm_merge import access
from crm_merge.errors import log_failure
from crm_merge.merge.plan import Plan
from crm_merge.models import DuplicateSet
from crm_merge.storage import codec

logger = logging.getLogger(__name__)

_SECONDS = 3600
_LONGEST_OUTLINE = 100_000
_WHOLE = ("members", "survivor", "collisions")
_BY_FIELD = ("value", "dropped")
_FORGOTTEN = "\0"

outlines = LocMemCache(__name__, {"TIMEOUT": _SECONDS, "OPTIONS": {"MAX_ENTRIES": 300}})


def remember(plan: Plan, user: access.User) -> None:
    key = _key(plan, plan.fingerprint, user)
    if len(plan.outline) <= _LONGEST_OUTLINE:
        outlines.set(key, plan.outline)
    hashes = {place: _hash(key, part) for place, part in _parts(plan.outline).items()}
    try:
        cache.set(key, hashes, _SECONDS)
    except Exception as error:
        log_failure(logger, "The cache did not take a preview", error)


def changes(
    plan: Plan, fingerprint: str, user: access.User, duplicate_set: DuplicateSet | None
) -> list[dict[str, Any]] | None:
    """None if nothing remembers the earlier plan."""
    key = _key(plan, fingerprint, user)
    approved = duplicate_set and duplicate_set.fingerprint == fingerprint and duplicate_set.outline
    if not (outline := approved or outlines.get(key) or _from_hashes(key, plan)):
        return None
    found = []
    for change in plan.changes_since(outline):
        if change.field is not None and change.field not in plan.layout.columns:
            continue
        kind = "records" if change.kind == "members" else change.kind
        entry: dict[str, Any] = {"kind": kind, "field": change.field}
        # The outline has related rows whole, with fields that nobody may be shown.
        if kind != "collisions":
            entry |= {} if change.before == _FORGOTTEN else {"before": change.before}
            entry["after"] = change.after
        found.append(entry)
    return found


def _from_hashes(key: str, plan: Plan) -> str | None:
    """The earlier outline, with a mark for each part that the present one does not share."""
    try:
        hashes = cache.get(key)
    except Exception as error:
        log_failure(logger, "The cache did not give a preview back", error)
        return None
    if not hashes:
        return None
    now = _parts(plan.outline)
    outline: dict[str, Any] = {kind: {} for kind in _BY_FIELD}
    for place, earlier in hashes.items():
        kind, _, name = place.partition(":")
        same = place in now and _hash(key, now[place]) == earlier
        holder = outline[kind] if kind in _BY_FIELD else outline
        holder[name or kind] = now[place] if same else _FORGOTTEN
    return json.dumps(outline)


def _parts(outline: str) -> dict[str, Any]:
    whole = json.loads(outline)
    by_field = {f"{kind}:{n}": part for kind in _BY_FIELD for n, part in whole[kind].items()}
    return {kind: whole[kind] for kind in _WHOLE} | by_field


def _key(plan: Plan, fingerprint: str, user: access.User) -> str:
    return "crm_merge.preview." + _hash(__name__, [plan.schema.label, fingerprint, user.pk])


def _hash(salt: str, value: Any) -> str:
    return salted_hmac(salt, codec.canonical(value), algorithm="sha256").hexdigest()[:32]
