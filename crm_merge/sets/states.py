"""A set's state, and the changes of state that are allowed. Call these inside a transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import MergeRefused
from crm_merge.models import DuplicateSet, Member
from crm_merge.schema.schema import Schema
from crm_merge.sets import search_text
from crm_merge.sets.decisions import already_decided
from crm_merge.sets.merge_request import MergeRequest, load_choices, make_request
from crm_merge.storage import reads, sql
from crm_merge.storage.chunking import chunks

State = DuplicateSet.State

_ENDS = {State.MERGED, State.DISMISSED, State.CLOSED}

#: For each state, the states that a set can move to. `change()` allows no other move.
ALLOWED_MOVES: dict[str, set[State]] = {
    State.OPEN: {State.OPEN, State.QUEUED, State.HELD, *_ENDS},
    State.HELD: {State.OPEN, State.QUEUED, State.HELD, *_ENDS},
    State.QUEUED: {State.OPEN, State.QUEUED, State.MERGING, State.HELD, *_ENDS},
    State.MERGING: {State.OPEN, State.QUEUED, State.HELD, *_ENDS},
    State.MERGED: {State.UNDONE},
    State.UNDONE: {State.OPEN},
    State.DISMISSED: {State.OPEN},
    State.CLOSED: set(),
}
#: The states of a set that is waiting for a run's worker.
IN_RUN = (State.QUEUED, State.MERGING)

NO_LEASE: dict[str, Any] = {"lease": "", "lease_until": None}
NO_HOLD: dict[str, Any] = {"problems": [], "checked_at": None}
NO_APPROVAL: dict[str, Any] = {"choices": "", "fingerprint": "", "outline": ""}
UNDECIDED = NO_APPROVAL | {"decided_by": None, "decided_at": None, "dismissal_reason": ""}


class InvalidStateChange(RuntimeError):
    """Code asked for a move that is not in `ALLOWED_MOVES`, usually without locking the set."""


def change(set_ids: Iterable[int], state: str, **values: Any) -> None:
    """Move locked sets to a state, and clear their lease and the reasons for any hold.

    The UPDATE itself skips a set that may not make the move, so the check costs no query.
    """
    now, live = timezone.now(), state in DuplicateSet.LIVE
    cleared = NO_LEASE | NO_HOLD | ({} if live else NO_APPROVAL | search_text.NO_COPY)
    values = cleared | {"state": state, "changed_at": now} | values
    forbidden = [old for old, allowed in ALLOWED_MOVES.items() if state not in allowed]
    for chunk in chunks(list(set_ids)):
        sets = DuplicateSet.objects.filter(sql.InList(F("pk"), chunk))
        moved = sets.exclude(state__in=forbidden).update(**values)
        if moved < len(chunk) and (stuck := sets.exclude(state=state, changed_at=now).first()):
            raise InvalidStateChange(f"Set {stuck.pk} cannot go from {stuck.state} to {state}.")
        if not live:
            Member.objects.filter(sql.InList(F("duplicate_set"), chunk)).update(live=False)


def decision_of(user: access.User) -> dict[str, Any]:
    """Return the values that credit a set's decision to this user."""
    return {"decided_by": user, "decided_at": timezone.now()}


def mark_merged(merge_ids: Mapping[int, int], decider: access.User = None) -> None:
    """Mark sets as merged, given the id of each set's merge. A run has no `decider`."""
    change(merge_ids, State.MERGED, **decision_of(decider) if decider else {})
    sql.update_rows(DuplicateSet, ["merge_id"], [(merge, pk) for pk, merge in merge_ids.items()])


def hold(refusals: Mapping[int, MergeRefused]) -> None:
    """Hold sets for a person."""
    change(refusals, State.HELD)
    explain_holds(refusals)


def explain_holds(refusals: Mapping[int, MergeRefused]) -> None:
    """Store why each set is held. The sweep rechecks those whose problem can go away."""
    now = timezone.now()
    rows = [
        (list(map(asdict, refusal.problems)), now if _may_go_away(refusal) else None, pk)
        for pk, refusal in refusals.items()
    ]
    sql.update_rows(DuplicateSet, ["problems", "checked_at"], rows)


def _may_go_away(refusal: MergeRefused) -> bool:
    passing = ("missing", "merged_away", "scope", "outside_filter")
    return refusal.plan is not None or refusal.code in passing


def lock(duplicate_set: DuplicateSet, user: access.User) -> DuplicateSet:
    """Lock the set and return it as it is now. The user must be allowed to see it."""
    current = DuplicateSet.objects.select_for_update().get(pk=duplicate_set.pk)
    access.require_set(user, current)
    return current


def lock_live(
    duplicate_set: DuplicateSet, shown: Collection[str] | None, user: access.User
) -> DuplicateSet:
    """Like `lock()`, but refuse a set that is decided, or whose keys are not the `shown` ones."""
    current = lock(duplicate_set, user)
    if not current.is_live:
        raise already_decided(current)
    if shown is not None and member_keys([current.pk])[current.pk] != set(shown):
        raise members_changed()
    return current


def lock_many(set_ids: Iterable[int]) -> dict[int, DuplicateSet]:
    light = DuplicateSet.objects.defer("outline", *DuplicateSet.SEARCH_COLUMNS)
    query = light.select_for_update().order_by("pk")
    return {found.pk: found for found in reads.where_in(query, "pk", sorted(set_ids))}


def members_changed() -> MergeRefused:
    return MergeRefused(_("The set's records have changed. Review it again."), code="stale")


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
    names, type_id = ("content_type_id", "duplicate_set_id", "key", "live"), schema.content_type.pk
    sql.insert_rows(Member, names, [(type_id, set_id, key, True) for set_id, key in members])


def remove_members(schema: Schema, keys: Collection[str]) -> set[int]:
    """Take records out of their live sets. Returns those sets, which then need `recount`."""
    locked = lock_many(set(live_sets(schema, keys).values()))
    members = Member.objects.filter(content_type=schema.content_type, live=True)
    for chunk in chunks(keys):
        members.filter(key__in=chunk).delete()
    return {pk for pk, found in locked.items() if found.is_live}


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
    change(reopened, State.OPEN, run=None, **UNDECIDED)
    keys = member_keys(set_ids)
    sizes = [(len(keys[set_id]), set_id) for set_id in set_ids]
    rows = [(size, *search_text.NO_COPY.values(), set_id) for size, set_id in sizes]
    sql.update_rows(DuplicateSet, ["size", *search_text.NO_COPY], rows)
    change([set_id for size, set_id in sizes if size < 2], State.CLOSED)


def update_overlapping(
    schema: Schema, merges: Mapping[int, Sequence[str]], decider: access.User = None
) -> None:
    """Update the live sets that share records with merges which were not made from a set.

    `merges` has each merge's keys, survivor first, by its id. A set that lies wholly within one
    merge is marked as merged.
    """
    merge_of = {key: merge_id for merge_id, keys in merges.items() for key in keys}
    affected = lock_many(set(live_sets(schema, merge_of).values()))
    keys = member_keys(pk for pk, found in affected.items() if found.is_live)
    ends = {set_id: {merge_of.get(key) for key in own} for set_id, own in keys.items()}
    done = {pk: merge_id for pk, ids in ends.items() if len(ids) == 1 and (merge_id := ids.pop())}
    mark_merged(done, decider)
    # In a set that reaches beyond the merge, the survivor takes a loser's place if it is free.
    others = keys.keys() - done.keys()
    places = {key: pk for pk in sorted(others) for key in sorted(keys[pk]) if key in merge_of}
    search_text.note_edits(schema, places)
    losers = [key for key in places if key != merges[merge_of[key]][0]]
    if losers:
        changed = remove_members(schema, losers)
        survivors = {merges[merge_of[key]][0]: places[key] for key in losers}
        add_members(schema, [(pk, key) for key, pk in survivors.items() if key not in places])
        recount(changed, keep_queued=True)
