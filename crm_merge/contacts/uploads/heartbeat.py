"""A worker's progress, which has to get out of the import's one transaction.

A thread writes it to the upload's row on a connection of its own, which also renews the lease.
On SQLite the import shuts out every other writer, so there it goes through Django's cache.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django import db
from django.core.cache import cache
from django.db.models import QuerySet
from django.utils import timezone

from crm_merge.contacts.models import Upload
from crm_merge.jobs import leases

_SECONDS = 0.5


class Heartbeat:
    def __init__(self, mine: QuerySet[Upload], lease: str) -> None:
        self._mine, self._lease = mine, lease
        self._percent, self._is_shut_out = 0, False
        self._over, self._writing = threading.Event(), threading.Lock()

    @contextmanager
    def beating(self) -> Iterator[None]:
        threading.Thread(target=self._beat, name="Import progress", daemon=True).start()
        try:
            yield
        finally:
            self._over.set()

    def before_transaction(self) -> None:
        with self._writing:
            self._is_shut_out = db.connection.vendor == "sqlite"

    def advance(self, done: int, total: int) -> None:
        self._percent = max(1, 99 * done // total)

    def _beat(self) -> None:
        while not self._over.wait(_SECONDS):
            # No cache backend's failure is a reason to stop an import.
            with self._writing, suppress(Exception):
                self._write()
        db.connections.close_all()

    def _write(self) -> None:
        if self._is_shut_out:
            cache.set(_key(self._lease), self._percent, leases.length().total_seconds())
            return
        try:
            self._mine.update(percent=self._percent, touched_at=timezone.now())
        except db.Error:
            db.connections.close_all()


def percent(upload: Upload) -> int | None:
    """How far a running import is, or None if its worker has fallen silent."""
    if db.connection.vendor == "sqlite" and (cached := cache.get(_key(upload.lease))) is not None:
        return int(cached)
    return upload.percent if upload.touched_at > timezone.now() - leases.length() else None


def _key(lease: str) -> str:
    return f"crm_merge.import.{lease}"
