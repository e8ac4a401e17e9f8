"""Erasing personal data from our tables and the admin log: on request, delete or expiry."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import EmailField, Q, QuerySet
from django.utils import timezone

from crm_merge import signals
from crm_merge.conf import setting
from crm_merge.errors import UndoRefused
from crm_merge.models import (
    CrossMatch,
    Member,
    Merge,
    MergedRecord,
    Run,
    RunEntry,
    RunUndo,
    Separation,
    UndoEntry,
)
from crm_merge.registry import model_matches, schemas
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row
from crm_merge.sets import notes, search_text, states
from crm_merge.storage import admin_log, files, journal, match_keys, personal_keys, reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.snapshots import Snapshot

#: The columns that erasure empties. The fingerprint is a hash of the merged values.
_EMPTIED = {"snapshot": "", "fingerprint": ""}
_MERGES_PER_TRANSACTION = 500
_MOST_KEYS_IN_A_SEARCH = 20


def erase_deleted_records(schema: Schema, deleted: Mapping[Any, Row]) -> None:
    """Erase records that the host deleted outside a merge. `deleted` has their rows by key."""
    table = schema.table
    for keys in chunks(table.keys(deleted)):
        # Deleting a soft-deleted loser keeps the merge history, because the survivor still exists.
        if cleared := journal.soft_deleted_among(schema, keys):
            journal.soft_deleted(schema).filter(key__in=cleared).update(lingers=False)
            _erase_mentions(schema, cleared, [deleted[table.pk(key)] for key in cleared])
        gone = [key for key in keys if key not in cleared]
        erase_records(schema, gone, [deleted[table.pk(key)] for key in gone])
        # Otherwise a new record that takes the key would inherit this one's history.
        journal.not_undone(schema).filter(living_key__in=gone).update(living_key=None)
        Separation.objects.filter(content_type=schema.content_type, key__in=gone).delete()
        personal_keys.replace(schema, gone)


def erase_records(schema: Schema, current_keys: Sequence[str], current: Iterable[Row]) -> int:
    """Erase the history of these records, and of all that were merged or converted into them.

    Returns the number of merges erased.
    """
    theirs = journal.not_undone(schema).filter(living_key__in=current_keys)
    return _erase_chain(schema, current_keys, list(current), theirs, [])


def _erase_converted(conversions: Sequence[int]) -> int:
    """Erase the records that these conversions removed. Call it while they have their snapshots."""
    erased, records = 0, MergedRecord.objects.filter(merge__in=conversions)
    types = set(records.values_list("content_type", flat=True))
    for schema in (schema for schema in schemas() if schema.content_type.pk in types):
        own = records.filter(content_type=schema.content_type)
        keys = list(own.values_list("key", flat=True))
        rows = list(
            _earlier_rows(schema, Merge.objects.filter(pk__in=own.values("merge")), set(keys))
        )
        theirs = journal.not_undone(schema).filter(converted_in__in=conversions)
        erased += _erase_chain(schema, [], rows, theirs, keys)
    return erased


def _erase_chain(
    schema: Schema,
    current_keys: Sequence[str],
    rows: list[Row],
    theirs: QuerySet[Merge],
    converted_keys: Sequence[str],
) -> int:
    """Erase current or converted records of one model. `theirs` is the merges that led to them."""
    table, about = schema.table, {"content_type": schema.content_type}
    kinds = dict(theirs.values_list("pk", "kind"))
    chain = journal.merged_away(schema).values_list("key", flat=True)
    old_keys = [*converted_keys, *reads.where_in(chain, "merge", kinds)]
    # Skip an old key that a new record has reused.
    former = journal.current_records(schema, map(table.pk, old_keys))
    keys = [*current_keys, *table.keys(former)]
    conversions = [pk for pk, kind in kinds.items() if kind == Merge.Kind.CONVERT]
    erased = sum(map(_erase_converted, chunks(conversions)))
    undone = MergedRecord.objects.filter(merge__undone_at__isnull=False, **about)
    merges = Merge.objects.filter(**about)
    merge_ids = {
        *kinds,
        *reads.where_in(merges.values_list("pk", flat=True), "living_key", keys),
        *reads.where_in(undone.values_list("merge_id", flat=True), "key", keys),
    }
    for ids in chunks(sorted(merge_ids)):
        unerased = Merge.objects.filter(pk__in=ids, erased_at=None)
        rows += _earlier_rows(schema, unerased, set(keys))
        UndoEntry.objects.filter(merge__in=ids).update(message="")
        erased += unerased.update(**_EMPTIED, stamps="", erased_at=timezone.now())
    _erase_mentions(schema, keys, rows)
    if table.concrete is get_user_model()._meta.concrete_model:
        _erase_user_names(list(map(table.pk, keys)), rows)
    # That also drops their sets' approvals and holds, which have the merged values.
    states.recount(states.remove_members(schema, current_keys))
    search_text.forget_links_to(schema, keys)
    signals.post_erase.send(schema.model, keys=keys, rows=rows)
    _replace_old_keys(schema, table.keys(former))
    if erased:
        files.release()
    return erased


def _erase_user_names(pks: list[Any], rows: Sequence[Row]) -> None:
    """Erase a user's name from the merges, runs and undos that they started."""
    column = get_user_model().USERNAME_FIELD
    names = {str(row[column]) for row in rows if row.get(column)}
    for model in (Merge, Run, RunUndo):
        theirs = model._default_manager.filter(Q(user=None) | Q(user__in=pks), user_name__in=names)
        # Not blank, which would stand for trusted code.
        theirs.update(user_name=admin_log.ERASED)


def expire_snapshots() -> int:
    """Empty the snapshots that are past the retention period. Returns how many.

    The records that those merges removed are then forgotten everywhere else too.
    """
    cutoff = timezone.now() - timedelta(days=setting("SNAPSHOT_DAYS"))
    return expire(Merge.objects.filter(merged_at__lt=cutoff).exclude(snapshot=""))


def expire(due: QuerySet[Merge]) -> int:
    """Empty these merges. The query must exclude emptied ones, or the loop would not end."""
    expired = 0
    while found := dict(due.values_list("pk", "content_type")[:_MERGES_PER_TRANSACTION]):
        merges = Merge.objects.filter(pk__in=found)
        with transaction.atomic():
            # Wait for any undo that is in progress.
            list(merges.select_for_update().order_by("pk").values_list("pk"))
            records = MergedRecord.objects.filter(merge__in=found)
            types = {*found.values(), *records.values_list("content_type", flat=True).distinct()}
            for schema in schemas():
                if schema.content_type.pk in types:
                    _erase_merged_away(schema, merges.filter(undone_at=None))
            UndoEntry.objects.filter(merge__in=found).update(message="")
            expired += merges.update(**_EMPTIED)
    files.release()
    return expired


def _erase_merged_away(schema: Schema, merges: QuerySet[Merge]) -> None:
    table = schema.table
    records = journal.merged_or_converted(schema).filter(merge__in=merges)
    old = set(records.values_list("key", flat=True))
    # Skip an old key that a new record has reused.
    reused = set(table.keys(reads.present(table.query(), map(table.pk, old))))
    keys = sorted(old - reused | journal.soft_deleted_among(schema, reused))
    rows = list(_earlier_rows(schema, merges, old))
    own = merges.filter(content_type=schema.content_type)
    survivors = set(own.exclude(living_key=None).values_list("living_key", flat=True))
    _erase_mentions(schema, keys, rows)
    match_keys.remove(schema, "key", keys)
    signals.post_expire.send(schema.model, keys=keys, rows=rows, living_keys=sorted(survivors))
    _replace_old_keys(schema, keys)


def _replace_old_keys(schema: Schema, keys: Sequence[str]) -> None:
    """Replace keys that are personal data, except those of soft-deleted records."""
    if personal_keys.are_personal(schema.table):
        personal_keys.replace(schema, set(keys) - journal.soft_deleted_among(schema, keys))


def _earlier_rows(schema: Schema, merges: QuerySet[Merge], keys: set[str]) -> Iterator[Row]:
    """The records with these keys, as the merges' snapshots have them."""
    table = schema.table
    # A conversion into another model has one of this model's records too.
    involved = {s.content_type.pk: s for s in (schema, *(m.target for m in schema.matches))}
    stored = merges.filter(content_type__in=involved).exclude(snapshot="")
    for type_id, text in stored.values_list("content_type", "snapshot"):
        # A snapshot that cannot be read is emptied all the same.
        with suppress(UndoRefused):
            owner = involved[type_id]
            snapshot = Snapshot.loads(owner.table, text)
            for own, row in [(owner, snapshot.survivor), *snapshot.removed(owner)]:
                if own is schema and table.key(table.pk_of(row)) in keys:
                    yield row


def _erase_mentions(schema: Schema, keys: Collection[str], rows: Sequence[Row]) -> None:
    """Empty the free text that may quote these records."""
    admin_log.forget(schema, keys, partial(_names, schema, rows))
    notes.erase(schema, keys)
    # A reason for a hold may come from the host's own code, which can say anything.
    entries = RunEntry.objects.filter(run__content_type=schema.content_type).exclude(message="")
    members = Member.objects.filter(content_type=schema.content_type)
    set_ids = set(reads.where_in(members.values_list("duplicate_set_id", flat=True), "key", keys))
    found = set(reads.where_in(entries.values_list("pk", flat=True), "duplicate_set", set_ids))
    # A record may have left the set since.
    if len(keys) <= _MOST_KEYS_IN_A_SEARCH and all(k.isascii() and k.isalnum() for k in keys):
        entries = entries.filter(Q(*(Q(keys__icontains=f'"{k}"') for k in keys), _connector=Q.OR))
    if wanted := set(keys):
        found |= {pk for pk, own in entries.values_list("pk", "keys") if wanted.intersection(own)}
    if matching := [m for m in model_matches() if m.target is schema]:
        matches = CrossMatch.objects.filter(match_content_type=schema.content_type)
        match_ids = list(reads.where_in(matches.values_list("pk", flat=True), "match_key", keys))
        types = [match.source.content_type for match in matching]
        theirs = RunEntry.objects.filter(run__content_type__in=types).exclude(message="")
        found.update(reads.where_in(theirs.values_list("pk", flat=True), "match", match_ids))
    for ids in chunks(found):
        RunEntry.objects.filter(pk__in=ids).update(message="")


def _names(schema: Schema, rows: Sequence[Row]) -> Iterator[str]:
    """Yield the texts by which other rows may name these records: `str()` and email addresses."""
    table = schema.table
    emails = [name for name, field in table.fields.items() if isinstance(field, EmailField)]
    blank = {name: "" if f.empty_strings_allowed else None for name, f in table.fields.items()}
    for row in rows:
        yield from (str(row[name]) for name in emails if row.get(name))
        # A host's __str__ may follow a link to a row that has gone.
        with suppress(Exception):
            yield str(table.instance(blank | row))
