"""A lease gives one process a job, for as long as that process keeps renewing it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from django import db
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.utils import timezone

from crm_merge.conf import setting
from crm_merge.models.base import Job
from crm_merge.storage.transactions import LeaseLost, is_transient, reconnecting_if_interrupted

#: Work is given up after this many expired leases, in case it is what kills the process.
MAX_ATTEMPTS = 3


def length() -> timedelta:
    return timedelta(seconds=setting("LEASE_SECONDS"))


def expiry() -> datetime:
    return timezone.now() + length()


def free() -> Q:
    return Q(lease_until=None) | Q(lease_until__lt=timezone.now())


class Lease:
    """One process's claim on one job."""

    def __init__(self, job: Job) -> None:
        self.job, self.token = job, uuid4().hex
        #: Field values for the heartbeat to store. It has its own connection, so other processes
        #: see them even while the job is in a long transaction.
        self.progress: dict[str, Any] = {}
        self._row = type(job)._default_manager.filter(pk=job.pk, lease=self.token)

    @contextmanager
    def claim(self, among: QuerySet[Any]) -> Iterator[bool]:
        """Claim the job if it is free and among these, and yield whether that succeeded."""
        row = among.filter(free(), pk=self.job.pk)
        expired = F("expired_leases") + Case(When(lease="", then=Value(0)), default=Value(1))
        claimed = {"lease": self.token, "lease_until": expiry(), "expired_leases": expired}
        # Reading first keeps a repeated message from waiting for SQLite's write lock.
        if not row.exists():
            yield False
            return
        ended = threading.Event()
        heartbeat = threading.Thread(target=self._beat, args=[ended], name="Heartbeat", daemon=True)
        release: dict[str, Any] = {"lease": "", "lease_until": None}
        try:
            with reconnecting_if_interrupted():
                if is_ours := bool(row.update(**claimed)):
                    heartbeat.start()
            yield is_ours
            release["expired_leases"] = 0
        except Exception as error:
            if not is_transient(error):
                release["expired_leases"] = F("expired_leases") + 1
            raise
        finally:
            ended.set()
            with suppress(db.Error):  # The lease then expires by itself.
                self._row.update(**release)

    def renew(self, **values: Any) -> None:
        """Extend the lease and store these values, or raise LeaseLost."""
        if not self._row.update(**values, lease_until=expiry()):
            raise LeaseLost

    def _beat(self, ended: threading.Event) -> None:
        interval, renewed_at = length().total_seconds() / 4, time.monotonic()
        stored: dict[str, Any] = {}
        while not ended.wait(min(interval, 0.5)):
            progress = self.progress.copy()
            if progress != stored or time.monotonic() - renewed_at >= interval:
                with suppress(db.Error, LeaseLost):
                    self.renew(**progress)
                    renewed_at, stored = time.monotonic(), progress
                db.connections.close_all()
