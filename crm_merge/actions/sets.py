"""Making duplicate sets, and saying that one is not."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Model
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import runs, states
from crm_merge.actions.states import State
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.models import Confidence, DuplicateSet, Run, Separation
from crm_merge.planning.choices import make_request, schema_of
from crm_merge.planning.members import Members
from crm_merge.schema.schema import Schema
from crm_merge.storage import separations, sql
from crm_merge.storage.transactions import atomically


def create_set(records: Iterable[Model], *, user: access.User = None) -> DuplicateSet:
    """A set of just these records for a person to review, or the live set that they already are."""
    access.require(user, "review")
    records = list(records)
    schema = schema_of(records)
    access.require_visible(schema, user, make_request(schema, records).pks)
    (outcome,) = create_sets(
        schema, [records], origin=DuplicateSet.Origin.MANUAL, confidence=Confidence.POSSIBLE
    )
    if isinstance(outcome, MergeRefused):
        raise outcome
    return DuplicateSet.objects.get(pk=outcome)


def create_sets(
    schema: Schema,
    groups: Sequence[Iterable[Any]],
    *,
    origin: str,
    confidence: str,
    take_members: bool = True,
) -> list[int | MergeRefused]:
    """For each group of keys, its set's id or why it has none. The caller checks permissions.

    A record leaves the open or held set that it was in, unless `take_members` is off.
    """
    outcomes: list[int | MergeRefused] = []
    for batch in sql.chunks(groups, setting("BATCH_SIZE")):
        outcomes += atomically(lambda: _create(schema, batch, origin, confidence, take_members))  # noqa: B023
    return outcomes


def _create(
    schema: Schema, groups: Sequence[Iterable[Any]], origin: str, confidence: str, take: bool
) -> list[int | MergeRefused]:
    table = schema.table
    outcomes: dict[int, int | MergeRefused] = {}
    wanted: dict[int, tuple[Any, ...]] = {}
    for at, group in enumerate(groups):
        try:
            wanted[at] = make_request(schema, group).pks
        except MergeRefused as refusal:
            outcomes[at] = refusal
    members = Members(schema, [pk for pks in wanted.values() for pk in pks], user=None, lock=True)
    live = states.live_sets(schema, table.keys(members.rows))
    existing, existing_keys = (
        states.lock_many(set(live.values())),
        states.member_keys(live.values()),
    )
    new: dict[int, DuplicateSet] = {}
    taken: set[str] = set()
    for at, pks in wanted.items():
        keys = set(table.keys(pks))
        met = [existing[set_id] for set_id in {live[key] for key in keys & live.keys()}]
        if unfit := members.refusal(pks):
            outcomes[at] = unfit
        elif len(met) == 1 and existing_keys[met[0].pk] == keys and taken.isdisjoint(keys):
            outcomes[at] = met[0].pk
            taken |= keys
        elif keys & taken or any(not take or s.state in (State.QUEUED, State.MERGING) for s in met):
            sentence = _("One of these records is already in a set that is about to be merged.")
            outcomes[at] = MergeRefused(sentence, code="busy")
        else:
            taken |= keys
            new[at] = DuplicateSet(
                content_type=schema.content_type,
                scope=members.scopes[pks[0]],
                origin=origin,
                confidence=confidence,
                size=len(pks),
            )
    keys_of = {at: table.keys(wanted[at]) for at in new}
    leaving = [key for own in keys_of.values() for key in own if key in live]
    states.recount(states.remove_members(schema, leaving))
    DuplicateSet.objects.bulk_create(new.values())
    states.add_members(schema, [(new[at].pk, key) for at, own in keys_of.items() for key in own])
    outcomes |= {at: duplicate_set.pk for at, duplicate_set in new.items()}
    return [outcomes[at] for at in range(len(groups))]


def dismiss(
    duplicate_set: DuplicateSet,
    *,
    shown: Collection[str] | None = None,
    user: access.User = None,
) -> DuplicateSet:
    """Say that no two of the set's records are duplicates, so that no scan raises them again.

    `shown` is the text keys that the person saw: if the set has others now, nothing happens.
    """
    access.require(user, "review")
    with transaction.atomic():
        if states.lock(duplicate_set, user).state != State.DISMISSED:
            current, _keys = lock_waiting(duplicate_set, shown, user)
            dismiss_locked(current.schema, [current], user)
    return DuplicateSet.objects.get(pk=duplicate_set.pk)


def dismiss_locked(schema: Schema, locked: Sequence[DuplicateSet], user: access.User) -> None:
    keys = states.member_keys(found.pk for found in locked)
    verdicts = [[[schema.table.pk(key)] for key in sorted(own)] for own in keys.values()]
    separations.record(schema, Separation.Kind.DISMISSED, verdicts)
    settle(locked, State.DISMISSED, decided_by=user)


def lock_waiting(
    duplicate_set: DuplicateSet, shown: Collection[str] | None, user: access.User
) -> tuple[DuplicateSet, set[str]]:
    """The set and its keys, if it is live and has the records that were shown."""
    current = states.lock(duplicate_set, user)
    if not current.is_live:
        raise states.not_waiting(current)
    keys = states.member_keys([current.pk])[current.pk]
    if shown is not None and keys != set(shown):
        raise MergeRefused(_("The set's records have changed. Review it again."), code="stale")
    return current, keys


def settle(locked: Sequence[DuplicateSet], state: str, **values: Any) -> None:
    """Change sets by a person's decision, taking them out of any run that they wait in.

    A worker that has claimed one finds its lease gone, and leaves it.
    """
    states.change([found.pk for found in locked], state, run=None, **values)
    waited = {found.run_id for found in locked if found.state in runs.WAITING}
    for run in Run.objects.filter(pk__in=waited, state__in=Run.ACTIVE):
        runs.finish(run)
