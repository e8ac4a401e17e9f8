"""A lease on a run or an undo, for the steps that only one process may take at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from django import db
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.utils import timezone

from crm_merge.conf import setting
from crm_merge.models import Run, RunUndo

#: Work whose process has died this often is given up, in case it is what kills the process.
MOST_EXPIRED = 3


def length() -> timedelta:
    return timedelta(seconds=setting("LEASE_SECONDS"))


def expiry() -> datetime:
    return timezone.now() + length()


def free() -> Q:
    return Q(lease_until=None) | Q(lease_until__lt=timezone.now())


@contextmanager
def holding(work: Run | RunUndo) -> Iterator[bool]:
    """Yields whether the lease was to be had. It is renewed for as long as this process lives."""
    lease, row = uuid4().hex, type(work).objects.filter(pk=work.pk)
    expired = F("expired_leases") + Case(When(lease="", then=Value(0)), default=Value(1))
    if not row.filter(free()).update(lease=lease, lease_until=expiry(), expired_leases=expired):
        yield False
        return
    mine, over = row.filter(lease=lease), threading.Event()
    threading.Thread(target=_renew, args=(mine, over), name="Lease", daemon=True).start()
    try:
        work.refresh_from_db()
        yield True
    finally:
        over.set()
        with suppress(db.Error):  # It then expires by itself.
            mine.update(lease="", lease_until=None, expired_leases=0)


def _renew(mine: QuerySet[Any], over: threading.Event) -> None:
    while not over.wait(length().total_seconds() / 4):
        with suppress(db.Error):
            mine.update(lease_until=expiry())
        db.connections.close_all()
