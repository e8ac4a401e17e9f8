"""Removing people's data from our tables. The map from old key to new key stays."""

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
        return _erase(schema, schema.table.key(living))


def forget_deleted(schema: Schema, pk: Any) -> None:
    """A record was deleted, and not by a merge."""
    key = schema.table.key(pk)
    if journal.lingering(schema).filter(key=key).update(lingers=False):
        return  # The host has cleared out a flagged loser, whose person lives on.
    _erase(schema, key)
    about = {"content_type": schema.content_type}
    # Otherwise a new record that takes the key would inherit this one's past.
    journal.standing(schema).filter(living_key=key).update(living_key=None)
    Separation.objects.filter(key=key, **about).delete()


def _erase(schema: Schema, living_key: str) -> int:
    about = {"content_type": schema.content_type}
    chain = journal.merged_away(schema).filter(merge__living_key=living_key)
    keys = [living_key, *chain.values_list("key", flat=True)]
    erased = 0
    for chunk in sql.chunks(keys):
        undone = MergedRecord.objects.filter(key__in=chunk, merge__undone_at__isnull=False, **about)
        merge_ids = {
            *Merge.objects.filter(living_key__in=chunk, **about).values_list("pk", flat=True),
            *undone.values_list("merge_id", flat=True),
        }
        for ids in sql.chunks(sorted(merge_ids)):
            UndoEntry.objects.filter(merge__in=ids).update(message="")
            merges = Merge.objects.filter(pk__in=ids, erased_at=None)
            erased += merges.update(snapshot="", stamps="", erased_at=timezone.now())
        members = Member.objects.filter(key__in=chunk, **about)
        if set_ids := list(members.values_list("duplicate_set_id", flat=True)):
            RunEntry.objects.filter(duplicate_set__in=set_ids).update(message="")
            _leave_live_set(schema, living_key)
    signals.post_erase.send(schema.model, keys=keys)
    return erased


def _leave_live_set(schema: Schema, key: str) -> None:
    """An approval holds the merged values, so it goes too, and the rest are reviewed afresh."""
    set_ids = states.remove_members(schema, [key])
    states.change(set_ids, State.OPEN, **states.NO_APPROVAL)
    states.recount(set_ids)


def expire_snapshots() -> int:
    """Empty the snapshots that are past the retention period. Returns how many."""
    cutoff = timezone.now() - timedelta(days=setting("SNAPSHOT_DAYS"))
    old = Merge.objects.filter(merged_at__lt=cutoff).exclude(snapshot="")
    expired = 0
    while ids := list(old.values_list("pk", flat=True)[:500]):
        expired += Merge.objects.filter(pk__in=ids).update(snapshot="")
    return expired
