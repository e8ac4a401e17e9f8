"""The signals of merging, undoing and erasing. Each is sent inside the transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.dispatch import Signal

#: sender (the model), plan, user. A receiver may raise MergeRefused.
pre_merge = Signal()
#: sender, plan, merge, user.
post_merge = Signal()
#: sender, merge, user.
post_undo = Signal()
#: sender, keys (the text keys of every record in the person's chain of merges), rows (those records
#: as dicts by attribute name, as far as they are still known; a dict may lack columns).
post_erase = Signal()
#: Some merges' snapshots have passed SNAPSHOT_DAYS. sender, keys (the text keys of the records that
#: they merged away), rows (as above), living_keys (the records that those are part of today).
post_expire = Signal()

_in_progress: ContextVar[bool] = ContextVar("crm_merge_in_progress", default=False)


def merge_in_progress() -> bool:
    """Return whether the calling code is running inside a merge or an undo."""
    return _in_progress.get()


@contextmanager
def _merging() -> Iterator[None]:
    token = _in_progress.set(True)
    try:
        yield
    finally:
        _in_progress.reset(token)
