"""Correcting which records a set has, and taking back a decision on it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import sets
from crm_merge.errors import MergeRefused
from crm_merge.models import Confidence, DuplicateSet, Member, Separation
from crm_merge.schema.schema import Schema
from crm_merge.sets import create, dismissals, states
from crm_merge.sets.member_records import MemberRecords
from crm_merge.sets.merge_request import make_request
from crm_merge.sets.states import State
from crm_merge.storage import reads
from crm_merge.storage.transactions import atomically


def split(
    duplicate_set: DuplicateSet,
    leaving: Collection[str],
    *,
    shown: Collection[str] | None = None,
    user: access.User = None,
) -> DuplicateSet | None:
    """Take records out, by text key, as no duplicates of the rest. Several become a new set.

    `shown` is the keys that the person saw: if the set has others now, nothing happens.
    """
    access.require(user, "review")
    return atomically(lambda: _split(duplicate_set, set(leaving), shown, user))


def _split(
    duplicate_set: DuplicateSet, leaving: set[str], shown: Collection[str] | None, user: access.User
) -> DuplicateSet | None:
    schema = duplicate_set.schema
    table = schema.table
    present = MemberRecords(schema, duplicate_set.member_pks(), user=None, lock=True).rows
    current, keys = sets.lock_waiting(duplicate_set, shown, user)
    if not leaving or not leaving < keys:
        sentence = _("Choose some of the set's records, but not all of them.")
        raise MergeRefused(sentence, code="bad_split")
    moved, staying = (
        [pk for pk in map(table.pk, sorted(side)) if pk in present]
        for side in (leaving, keys - leaving)
    )
    if moved and staying:
        dismissals.record(schema, Separation.Kind.DISMISSED, [[moved, staying]])
    if len(keys) == len(present) == 2:
        sets.leave_runs([current], State.DISMISSED, decided_by=user)
        return None
    sets.leave_runs([current], State.OPEN, decided_by=None, **states.NO_APPROVAL)
    states.recount(states.remove_members(schema, leaving))
    if len(moved) < 2:
        return None
    (made,) = create.create_sets(
        schema, [moved], origin=current.origin, confidence=current.confidence
    )
    if isinstance(made, MergeRefused):
        raise made
    return DuplicateSet.objects.get(pk=made)


def add_record(duplicate_set: DuplicateSet, record: Any, *, user: access.User = None) -> None:
    """Add a record, given as an instance or a key. It leaves any open or held set that it is in.

    The set is then a person's choice, which never merges unreviewed as a certain one would.
    """
    access.require(user, "review")
    access.require_set(user, duplicate_set)
    atomically(lambda: _add(duplicate_set, record, user))


def _add(duplicate_set: DuplicateSet, record: Any, user: access.User) -> None:
    schema, before = duplicate_set.schema, duplicate_set.member_pks()
    pks = make_request(schema, [*before, record]).pks
    access.require_visible(schema, user, pks)
    if refusal := MemberRecords(schema, pks, user=user, lock=True).refusal(pks):
        raise refusal
    new = schema.table.keys(set(pks) - set(before))
    locked = states.lock_many({duplicate_set.pk, *states.live_sets(schema, new).values()})
    current, _keys = sets.lock_waiting(duplicate_set, schema.table.keys(before), user)
    if not new:
        return
    if any(s.state in (State.QUEUED, State.MERGING) for s in locked.values() if s != current):
        sentence = _("That record is in a set that is about to be merged.")
        raise MergeRefused(sentence, code="busy")
    left = states.remove_members(schema, new)
    states.add_members(schema, [(current.pk, key) for key in new])
    chosen = {"origin": DuplicateSet.Origin.MANUAL, "confidence": Confidence.POSSIBLE}
    sets.leave_runs(
        [current], State.OPEN, score=None, decided_by=None, **chosen, **states.NO_APPROVAL
    )
    states.recount({current.pk, *left})


def reopen(duplicate_set: DuplicateSet, *, user: access.User = None) -> None:
    """Put a set up for review again: one that is queued, dismissed, or merged and undone."""
    access.require(user, "review")
    atomically(lambda: _reopen(duplicate_set, user))


def _reopen(duplicate_set: DuplicateSet, user: access.User) -> None:
    schema, pks = duplicate_set.schema, duplicate_set.member_pks()
    members = MemberRecords(schema, pks, user=None, lock=True)
    current, keys = states.lock(duplicate_set, user), schema.table.keys(pks)
    if current.state in (State.OPEN, State.HELD):
        return
    if current.state in (State.MERGED, State.CLOSED):
        raise states.already_decided(current)
    if not current.is_live:
        if members.refusal(pks) or states.live_sets(schema, keys):
            sentence = _("One of these records has since been merged, deleted or put in a new set.")
            raise MergeRefused(sentence, code="busy")
        Member.objects.filter(duplicate_set=current).update(live=True)
    if current.state == State.DISMISSED:
        _forget_verdict(schema, keys)
    sets.leave_runs([current], State.OPEN, decided_by=None, merge=None, **states.NO_APPROVAL)


def _forget_verdict(schema: Schema, keys: Iterable[str]) -> None:
    """Remove the dismissals that are about exactly these records."""
    marks = Separation.objects.filter(
        content_type=schema.content_type, kind=Separation.Kind.DISMISSED
    )
    theirs = reads.where_in(marks.values_list("verdict", flat=True), "key", keys)
    about: dict[str, set[str]] = defaultdict(set)
    for verdict, key in reads.where_in(marks.values_list("verdict", "key"), "verdict", set(theirs)):
        about[verdict].add(key)
    marks.filter(verdict__in=[v for v, named in about.items() if named == set(keys)]).delete()
