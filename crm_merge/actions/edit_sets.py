"""Change which records a set has, or take back a decision on it."""

from collections.abc import Collection, Iterable
from typing import Any

from django.db.models import Model

from crm_merge import access
from crm_merge.models import DuplicateSet
from crm_merge.runs.lifecycle import finish_runs_left_by
from crm_merge.schema.schema import Schema
from crm_merge.sets import edit, states
from crm_merge.storage.transactions import atomically


def split(
    duplicate_set: DuplicateSet,
    leaving: Collection[str],
    *,
    shown: Collection[str] | None = None,
    user: access.User = None,
) -> DuplicateSet | None:
    """Remove records, by text key, and mark them as not duplicates of the rest.

    Several records become a new set, which is returned. `shown` is the keys that the person saw:
    if the set has others now, nothing happens.
    """
    access.require(user, "review")

    def work() -> DuplicateSet | None:
        before, new = edit.split(duplicate_set, set(leaving), shown, user)
        finish_runs_left_by([before])
        return new

    return atomically(work)


def add_record(duplicate_set: DuplicateSet, record: Any, *, user: access.User = None) -> None:
    """Add a record, given as an instance or a key. It leaves any open or held set that it is in.

    The set's confidence becomes "possible", so a run of certain sets will not merge it unreviewed.
    """
    access.require(user, "review")
    access.require_set(user, duplicate_set)
    atomically(lambda: finish_runs_left_by([edit.add_record(duplicate_set, record, user)]))


def reopen(duplicate_set: DuplicateSet, *, user: access.User = None) -> None:
    """Put a set up for review again: one that is queued, dismissed, or merged and undone."""
    access.require(user, "review")
    atomically(lambda: finish_runs_left_by([edit.reopen(duplicate_set, user)]))


def keys_in_live_sets(
    schema: Schema, records: Iterable[Model], *, user: access.User = None
) -> set[str]:
    """Return the text keys of those records that `add_record()` would take from another set."""
    access.require(user, "review")
    return set(states.live_sets(schema, schema.table.keys(record.pk for record in records)))
