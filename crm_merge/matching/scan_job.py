"""Scanning a model's table for duplicates, in this process or in a worker."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import Error, IntegrityError, transaction
from django.db.models import F, Model, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import Refused
from crm_merge.jobs import dispatch
from crm_merge.matching import store_sets, unindexed
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.search import Search, SearchResult, StoredSets
from crm_merge.models import DuplicateSet, Scan
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.storage import match_keys, sql
from crm_merge.storage.transactions import atomically, is_temporary

logger = logging.getLogger(__name__)

#: Called with how much of the scan is done and the total, in percent.
Progress = Callable[[int, int], object]

_MOST_ATTEMPTS = 3
_SETS_PER_TRANSACTION = 1000
_RECORDS_PER_TRANSACTION = 25_000
#: The stretch of the progress bar that each stage covers.
_PERCENTS: dict[str, tuple[int, int]] = {
    Scan.Stage.READ: (0, 30),
    Scan.Stage.COMPARE: (30, 60),
    Scan.Stage.SETS: (60, 70),
    Scan.Stage.KEYS: (70, 100),
}


def make_queued_scan_full(schema: Schema, user: access.User) -> bool:
    waiting = scans_of(schema).filter(state=Scan.State.QUEUED, incremental=True)
    return bool(waiting.update(incremental=False, user=user))


def scan_now(
    schema: Schema, incremental: bool, user: access.User, progress: Progress | None
) -> Scan:
    """Scan in this process, in place of any scan that no worker has started."""
    if not incremental:
        make_queued_scan_full(schema, user)
    waiting = scans_of(schema).filter(state=Scan.State.QUEUED).first()
    return run_scan(waiting or create_scan(schema, incremental, user), progress)


def resume_scans() -> None:
    """Send again the scans whose message or worker was lost."""
    _release_abandoned()
    for pk in Scan.objects.filter(state=Scan.State.QUEUED).values_list("pk", flat=True):
        dispatch.send(dispatch.SCAN, pk)


def work_on(scan_id: int) -> None:
    """What a worker does. A scan that another worker has taken is left to it."""
    if queued := Scan.objects.filter(pk=scan_id, state=Scan.State.QUEUED).first():
        with suppress(Refused):
            run_scan(queued, resumable=True)


def scans_of(schema: Schema) -> QuerySet[Scan]:
    return Scan.objects.filter(content_type=schema.content_type)


def prepare(model: type[Model], user: access.User) -> Schema:
    access.require(user, "configure")
    schema = get_schema(model)
    if not MatchConfig(schema).rules.field_names:
        sentence = _("No field of %s is known to identify a record. Set up its match rules first.")
        raise Refused(sentence % schema.label, code="no_match_rules")
    _release_abandoned()
    return schema


def _release_abandoned() -> None:
    now = timezone.now()
    silent = Scan.objects.filter(
        state=Scan.State.RUNNING, alive_at__lt=now - timedelta(seconds=setting("LEASE_SECONDS"))
    )
    sentence = _("A worker stopped three times during this scan.")
    spent = silent.filter(attempts__gte=_MOST_ATTEMPTS)
    spent.update(state=Scan.State.FAILED, error=sentence, finished_at=now)
    silent.update(state=Scan.State.QUEUED)


def create_scan(schema: Schema, incremental: bool, user: access.User) -> Scan:
    try:
        with transaction.atomic():
            return scans_of(schema).create(
                content_type=schema.content_type, incremental=incremental, user=user
            )
    except IntegrityError:
        raise _busy(schema) from None


def _busy(schema: Schema) -> Refused:
    sentence = _(
        "Another scan of %(model)s is under way. Wait for it to finish or, if its process was "
        "killed, for %(seconds)s seconds."
    )
    names = {"model": schema.label, "seconds": setting("LEASE_SECONDS")}
    return Refused(sentence % names, code="scan_running")


def run_scan(queued: Scan, progress: Progress | None = None, *, resumable: bool = False) -> Scan:
    """Carry out a queued scan. Raises Refused if another process has taken it.

    A `resumable` scan that meets a temporary error is queued again, for the sweep to resend.
    """
    mine = Scan.objects.filter(pk=queued.pk, state=Scan.State.QUEUED, attempts=queued.attempts)
    if not mine.update(
        state=Scan.State.RUNNING, attempts=F("attempts") + 1, alive_at=timezone.now()
    ):
        raise _busy(queued.schema)
    queued.state, queued.attempts = Scan.State.RUNNING, queued.attempts + 1
    queued.refresh_from_db(fields=["incremental"])  # Someone may just have asked for a full one.
    work = _ScanAttempt(queued, progress)
    try:
        work.run()
    except BaseException as error:
        why = error.code if isinstance(error, Refused) else type(error).__name__
        logger.warning("Scan %d of %s was stopped (%s).", queued.pk, queued.schema.table.label, why)
        cause = str(error) if isinstance(error, Refused) else _stopped_by(error)
        # If the database is away, the lease runs out instead.
        with suppress(Error):
            if resumable and queued.attempts < _MOST_ATTEMPTS and is_temporary(error):
                work.row.update(state=Scan.State.QUEUED)
            else:
                work.row.update(state=Scan.State.FAILED, error=cause, finished_at=timezone.now())
        raise
    logger.info(
        "Scan %d of %s is done: %d records read; %d sets made, %d changed, %d closed.",
        *(queued.pk, queued.schema.table.label, queued.records),
        *(queued.sets_created, queued.sets_updated, queued.sets_closed),
    )
    return queued


def _stopped_by(error: BaseException) -> str:
    """An error's own text could quote a record, so it is not stored."""
    return _("The scan was stopped by %s. The log says where.") % type(error).__name__


class _ScanAttempt:
    """One attempt at a scan. After one that did not end well, the next scan is a full one."""

    def __init__(self, scan: Scan, progress: Progress | None) -> None:
        self.scan, self.progress, self.schema = scan, progress, scan.schema
        self.row = Scan.objects.filter(pk=scan.pk, state=Scan.State.RUNNING, attempts=scan.attempts)
        self.saved_at = 0.0

    def run(self) -> None:
        setup = MatchConfig(self.schema)
        self.report(Scan.Stage.READ, 0)
        setup.sample_again()
        setup.begin_scan()
        standing = store_sets.stored_sets(self.schema)
        search = Search(setup, standing, self.report)
        indexed_until = unindexed.high_water_mark(self.schema, search.expected)
        findings = self._incremental(setup, search) or search.full()
        if findings.statistics:
            setup.store_statistics(findings.statistics)
        self.save(
            incremental=findings.statistics is None,
            records=findings.records,
            changed=len(findings.keys),
        )
        self._store_sets(setup, findings, standing)
        self._store_keys(setup, findings)
        setup.mark_indexed(indexed_until)
        done = {"state": Scan.State.DONE, "stage": "", "percent": 100}
        self.save(**done, rules_digest=setup.digest, finished_at=timezone.now())

    def _incremental(self, setup: MatchConfig, search: Search) -> SearchResult | None:
        """Only where the last scan ended well, and the statistics still describe the table."""
        earlier = scans_of(self.schema).filter(pk__lt=self.scan.pk).order_by("-pk")
        last, full = earlier.first(), earlier.filter(incremental=False).first()
        if not (self.scan.incremental and last and full and self.scan.attempts == 1):
            return None
        if (
            last.rules_digest != setup.digest
            or abs(search.expected - full.records) > full.records / 5
        ):
            return None
        return search.incremental(store_sets.released_since(last))

    def _store_sets(self, setup: MatchConfig, findings: SearchResult, standing: StoredSets) -> None:
        writer = store_sets.SetWriter(setup, DuplicateSet.Origin.SCAN)
        unchanged = {f: pk for pk, f in standing.replaceable.items() if pk not in standing.outdated}
        writer.claimed.update(unchanged[found] for found in findings.sets if found in unchanged)
        sets = [found for found in findings.sets if found not in unchanged]
        for number, batch in enumerate(sql.chunks(sets, _SETS_PER_TRANSACTION)):
            self.report(Scan.Stage.SETS, number * _SETS_PER_TRANSACTION / len(sets))
            writer.store(batch)
        closed = writer.close(findings.examined)
        self.save(sets_created=writer.created, sets_updated=writer.updated, sets_closed=closed)

    def _store_keys(self, setup: MatchConfig, findings: SearchResult) -> None:
        self.report(Scan.Stage.KEYS, 0)
        setup.mark_filing()
        for stale in sql.chunks(findings.stale.tolist(), _RECORDS_PER_TRANSACTION):
            self.report(Scan.Stage.KEYS, 0)
            atomically(partial(match_keys.remove, self.schema, "digest", stale))
        progress = partial(self.report, Scan.Stage.KEYS)
        match_keys.add(self.schema, findings.keys, findings.digests, findings.values, progress)

    def report(self, stage: str, share: float) -> None:
        low, high = _PERCENTS[stage]
        percent = max(self.scan.percent, int(low + share * (high - low)))
        if stage != self.scan.stage or time.monotonic() - self.saved_at > 0.5:
            self.save(stage=stage, percent=percent)

    def save(self, **values: Any) -> None:
        if not self.row.update(**values, alive_at=timezone.now()):
            raise _busy(self.schema)
        self.saved_at = time.monotonic()
        for name, value in values.items():
            setattr(self.scan, name, value)
        if self.progress:
            self.progress(self.scan.percent, 100)
