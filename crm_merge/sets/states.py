"""The changes of state that all actions on sets share. Call these inside a transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import MergeRefused
from crm_merge.models import DuplicateSet, Member
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of
from crm_merge.sets.merge_request import MergeRequest, load_choices, make_request
from crm_merge.storage import reads, sql

State = DuplicateSet.State

NO_LEASE: dict[str, Any] = {"lease": "", "lease_until": None}
NO_HOLD: dict[str, Any] = {"problems": [], "checked_at": None}
NO_APPROVAL: dict[str, Any] = {"choices": "", "fingerprint": "", "outline": ""}


def change(set_ids: Iterable[int], state: str, **values: Any) -> None:
    """Put sets in a state, leaving behind what belonged to the one before."""
    values = NO_LEASE | NO_HOLD | {"state": state, "changed_at": timezone.now()} | values
    for chunk in sql.chunks(list(set_ids)):
        if state in DuplicateSet.LIVE:
            DuplicateSet.objects.filter(pk__in=chunk).update(**values)
        else:
            DuplicateSet.objects.filter(pk__in=chunk).update(**NO_APPROVAL | values)
            Member.objects.filter(duplicate_set__in=chunk).update(live=False)


def hold(refusals: Mapping[int, MergeRefused]) -> None:
    """Hold sets for a person."""
    change(refusals, State.HELD)
    explain_holds(refusals)


def explain_holds(refusals: Mapping[int, MergeRefused]) -> None:
    """Store why each set is held. The sweep looks again at those that a plan can speak for."""
    table, now = table_of(DuplicateSet), timezone.now()
    rows = [
        ([asdict(problem) for problem in refusal.problems], now if _may_pass(refusal) else None, pk)
        for pk, refusal in refusals.items()
    ]
    sql.update(table, [table.fields["problems"], table.fields["checked_at"]], table.pk_fields, rows)


def _may_pass(refusal: MergeRefused) -> bool:
    return refusal.plan is not None or refusal.code in ("missing", "merged_away", "scope")


def lock(duplicate_set: DuplicateSet, user: access.User) -> DuplicateSet:
    """The set as it is now, locked, for a user who may see it."""
    current = DuplicateSet.objects.select_for_update().get(pk=duplicate_set.pk)
    access.require_set(user, current)
    return current


def lock_many(set_ids: Iterable[int]) -> dict[int, DuplicateSet]:
    query = DuplicateSet.objects.select_for_update().defer("outline").order_by("pk")
    return {found.pk: found for found in reads.where_in(query, "pk", sorted(set_ids))}


def already_decided(duplicate_set: DuplicateSet) -> MergeRefused:
    sentence = _("This set is no longer waiting for a decision: it is marked “%s”.")
    return MergeRefused(sentence % duplicate_set.get_state_display(), code=duplicate_set.state)


def member_keys(set_ids: Iterable[int]) -> dict[int, set[str]]:
    keys: dict[int, set[str]] = defaultdict(set)
    query = Member.objects.values_list("duplicate_set_id", "key")
    for set_id, key in reads.where_in(query, "duplicate_set", set_ids):
        keys[set_id].add(key)
    return keys


def live_sets(schema: Schema, keys: Iterable[str]) -> dict[str, int]:
    """The id of the live set that each record is in, if any."""
    members = Member.objects.filter(content_type=schema.content_type, live=True)
    return dict(reads.where_in(members.values_list("key", "duplicate_set_id"), "key", keys))


def request_for(duplicate_set: DuplicateSet, **given: Any) -> MergeRequest:
    """The set's members and stored choices, with any choice given in place of the stored one."""
    schema, pks = duplicate_set.schema, duplicate_set.member_pks()
    stored = load_choices(schema, pks, duplicate_set.choices)
    return make_request(schema, pks, **stored | {k: v for k, v in given.items() if v is not None})


def requests_for(schema: Schema, sets: Sequence[DuplicateSet]) -> list[MergeRequest | MergeRefused]:
    keys = member_keys(duplicate_set.pk for duplicate_set in sets)
    requests: list[MergeRequest | MergeRefused] = []
    for duplicate_set in sets:
        own = keys[duplicate_set.pk]
        try:
            stored = load_choices(schema, map(schema.table.pk, own), duplicate_set.choices)
            requests.append(make_request(schema, own, **stored))
        except MergeRefused as refusal:
            requests.append(refusal)
    return requests


def add_members(schema: Schema, members: Iterable[tuple[int, str]]) -> None:
    """Add (set id, key) pairs to live sets."""
    table, type_id = table_of(Member), schema.content_type.pk
    fields = [table.fields[n] for n in ("content_type_id", "duplicate_set_id", "key", "live")]
    sql.insert(table, fields, [(type_id, set_id, key, True) for set_id, key in members])


def remove_members(schema: Schema, keys: Collection[str]) -> set[int]:
    """Take records out of their live sets. Returns those sets, which then need `recount`."""
    set_ids = set(lock_many(set(live_sets(schema, keys).values())))
    members = Member.objects.filter(content_type=schema.content_type, live=True)
    for chunk in sql.chunks(keys):
        members.filter(key__in=chunk).delete()
    return set_ids


def recount(set_ids: Collection[int], *, keep_queued: bool = False) -> None:
    """Bring sets up to date after a change of members, and close those left with fewer than two.

    An approval or a hold was about the earlier members, so such a set is opened for review again.
    With `keep_queued`, one that waits in a run stays there, and the run reports it as stale.
    """
    reopening = (State.OPEN, State.HELD) if keep_queued else DuplicateSet.LIVE
    outdated = DuplicateSet.objects.filter(
        Q(state=State.HELD) | ~Q(fingerprint=""), state__in=reopening
    )
    reopened = list(reads.where_in(outdated.values_list("pk", flat=True), "pk", set_ids))
    change(reopened, State.OPEN, run=None, decided_by=None, **NO_APPROVAL)
    keys, table = member_keys(set_ids), table_of(DuplicateSet)
    sizes = [(len(keys[set_id]), set_id) for set_id in set_ids]
    sql.update(table, [table.fields["size"]], table.pk_fields, sizes)
    change([set_id for size, set_id in sizes if size < 2], State.CLOSED)


def update_after_merges(schema: Schema, merges: Mapping[int, Sequence[str]]) -> None:
    """Bring live sets up to date with merges, each given by id as its keys, survivor first."""
    merge_of = {key: merge_id for merge_id, keys in merges.items() for key in keys}
    affected = lock_many(set(live_sets(schema, merge_of).values()))
    keys = member_keys(pk for pk, found in affected.items() if found.is_live)
    ends = {set_id: {merge_of.get(key) for key in own} for set_id, own in keys.items()}
    done = [(ids.pop(), pk) for pk, ids in ends.items() if len(ids) == 1 and None not in ids]
    table = table_of(DuplicateSet)
    change([pk for _merge_id, pk in done], State.MERGED)
    sql.update(table, [table.fields["merge_id"]], table.pk_fields, done)
    # In a set that reaches beyond the merge, the survivor takes a loser's place if it is free.
    others = keys.keys() - {pk for _merge_id, pk in done}
    places = {key: pk for pk in sorted(others) for key in sorted(keys[pk]) if key in merge_of}
    losers = [key for key in places if key != merges[merge_of[key]][0]]
    if losers:
        changed = remove_members(schema, losers)
        heirs = {merges[merge_of[key]][0]: places[key] for key in losers}
        add_members(schema, [(pk, key) for key, pk in heirs.items() if key not in places])
        recount(changed, keep_queued=True)
