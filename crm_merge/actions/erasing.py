"""Removing people's data from our tables. The map from old key to new key stays."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Model
from django.utils import timezone

from crm_merge import access, signals
from crm_merge.actions import states
from crm_merge.actions.states import State
from crm_merge.conf import setting
from crm_merge.models import Member, Merge, MergedRecord, RunEntry, Separation, UndoEntry
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads, sql


def erase(model: type[Model], pk: Any, *, user: access.User = None) -> int:
    """Erase what we hold about the person who has, or once had, this key.

    It covers every merge in their chain, and none of those can then be undone. The record itself
    is the host's, and stays. Returns the number of merges erased.
    """
    access.require(user, "configure")
    schema = get_schema(model)
    pk = schema.table.pk(pk)
    with transaction.atomic():
        access.require_visible(schema, user, [pk])
        living = journal.forwards(schema, [pk]).get(pk, pk)
        reads.rows_by_pk(schema.table, [living], lock=True)
        return _erase(schema, [schema.table.key(living)])


def forget_deleted(schema: Schema, pks: Iterable[Any]) -> None:
    """These records were deleted, and not by a merge."""
    for keys in sql.chunks(schema.table.keys(pks)):
        # Where the host has cleared out a flagged loser, the person lives on in the survivor.
        if cleared := journal.lingering_among(schema, keys):
            journal.lingering(schema).filter(key__in=cleared).update(lingers=False)
        gone = [key for key in keys if key not in cleared]
        _erase(schema, gone)
        # Otherwise a new record that takes the key would inherit this one's past.
        journal.standing(schema).filter(living_key__in=gone).update(living_key=None)
        Separation.objects.filter(content_type=schema.content_type, key__in=gone).delete()


def _erase(schema: Schema, living_keys: Sequence[str]) -> int:
    table, about = schema.table, {"content_type": schema.content_type}
    chain = journal.merged_away(schema).filter(merge__living_key__in=living_keys)
    # An old key that a new record has taken is somebody else's now.
    former = journal.forwards(schema, map(table.pk, chain.values_list("key", flat=True)))
    keys, erased = [*living_keys, *table.keys(former)], 0
    undone = MergedRecord.objects.filter(merge__undone_at__isnull=False, **about)
    merges = Merge.objects.filter(**about)
    merge_ids = {
        *reads.where_in(merges.values_list("pk", flat=True), "living_key", keys),
        *reads.where_in(undone.values_list("merge_id", flat=True), "key", keys),
    }
    for ids in sql.chunks(sorted(merge_ids)):
        UndoEntry.objects.filter(merge__in=ids).update(message="")
        unerased = Merge.objects.filter(pk__in=ids, erased_at=None)
        erased += unerased.update(snapshot="", stamps="", erased_at=timezone.now())
    members = Member.objects.filter(**about).values_list("duplicate_set_id", flat=True)
    if set_ids := list(reads.where_in(members, "key", keys)):
        for ids in sql.chunks(set_ids):
            RunEntry.objects.filter(duplicate_set__in=ids).update(message="")
        # An approval holds the merged values, so it goes too, and the rest are reviewed afresh.
        left = states.remove_members(schema, living_keys)
        states.change(left, State.OPEN, **states.NO_APPROVAL)
        states.recount(left)
    signals.post_erase.send(schema.model, keys=keys)
    return erased


def expire_snapshots() -> int:
    """Empty the snapshots that are past the retention period. Returns how many."""
    cutoff = timezone.now() - timedelta(days=setting("SNAPSHOT_DAYS"))
    old = Merge.objects.filter(merged_at__lt=cutoff).exclude(snapshot="")
    expired = 0
    while ids := list(old.values_list("pk", flat=True)[:500]):
        expired += Merge.objects.filter(pk__in=ids).update(snapshot="")
    return expired
