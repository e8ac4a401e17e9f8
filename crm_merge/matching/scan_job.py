"""Starting a scan, and taking it to its end: in this process, or in any number of workers."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import Refused
from crm_merge.jobs import dispatch, leases, processes
from crm_merge.jobs.runner import JobRunner, Progress
from crm_merge.matching import scan_parts
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.scan_parts import PartRunner
from crm_merge.matching.scan_phases import order, planning
from crm_merge.matching.scan_phases.local_part import LocalPart
from crm_merge.matching.scan_phases.part import ScanPlan, StartAgain
from crm_merge.models import Scan, ScanPart
from crm_merge.registry import matched_models
from crm_merge.schema.schema import Schema
from crm_merge.sets import record_filter
from crm_merge.storage.transactions import atomically

logger = logging.getLogger(__name__)

#: A scan that nobody has worked on for this long loses its pieces, which hold records' values.
_PIECES_KEPT = timedelta(days=1)
#: Processes that look for a part at the same moment see the same ones.
_CLAIMS_TRIED = 50


def scans_of(schema: Schema) -> QuerySet[Scan]:
    return Scan.objects.filter(content_type=schema.content_type)


def queue_scan(
    schema: Schema, *, incremental: bool, user: access.User, where: Any = None
) -> Scan | None:
    """Send a scan to the workers, as `waiting_scan()` gives it."""
    # A divided scan keeps its finished parts, however long the workers are away.
    _requeue_abandoned(scans_of(schema).filter(plan__isnull=True), leases.length())
    if scan := waiting_scan(schema, incremental=incremental, user=user, where=where):
        ScanRunner(scan).send()
    return scan


def scan_now(
    schema: Schema,
    *,
    where: Any = None,
    progress: Progress | None = None,
    most_processes: int = 1,
    **options: Any,
) -> Scan:
    """Do here the scan that `waiting_scan()` gives, or raise Refused."""
    _requeue_abandoned(scans_of(schema), leases.length())
    _end_interrupted(schema, unless_where=_checked_filter(schema, where))
    if not (scan := waiting_scan(schema, where=where, **options)):
        raise scan_running(schema)
    extra = most_processes - 1
    if extra:
        records = MatchRecords(MatchConfig(schema)).query().count()
        extra = min(extra, planning.parts_for(records) - 1)
    with processes.extra_processes(extra, f"{__name__}.help_with", scan.pk):
        if not ScanRunner(scan, progress).run_in_process():
            raise scan_running(schema)
    return scan


def help_with(scan_id: int) -> bool:
    """Do one part of a scan for the process that runs it. Return whether one could start."""
    scan = ScanRunner.unfinished().filter(pk=scan_id, plan__isnull=False).first()
    return bool(scan and ScanRunner(scan).do_a_part(scan_parts.parts_left(scan)))


def scan_running(schema: Schema) -> Refused:
    sentence = _(
        "Another scan of %(model)s is under way. Wait for it to finish or, if its process was "
        "killed, for %(seconds)s seconds."
    )
    names = {"model": schema.label, "seconds": setting("LEASE_SECONDS")}
    return Refused(sentence % names, code="scan_running")


def waiting_scan(
    schema: Schema, *, incremental: bool, user: access.User, where: Any = None
) -> Scan | None:
    """Return the model's scan that no process has started, or a new one. It is a full scan if
    either request was for one. Return None if a scan is under way, or waits with another filter."""
    where = _checked_filter(schema, where)
    if not MatchConfig(schema).rules.field_names:
        sentence = _("No field of %s is known to identify a record. Set up its match rules first.")
        raise Refused(sentence % schema.label, code="no_match_rules")
    scans = scans_of(schema)
    waiting = scans.filter(state=Scan.State.QUEUED)
    if any(other != where for other in waiting.values_list("where", flat=True)):
        return None
    if not incremental:
        waiting.filter(incremental=True).update(incremental=False, user=user)
    with suppress(IntegrityError), transaction.atomic():
        return waiting.first() or scans.create(
            content_type=schema.content_type, incremental=incremental, user=user, where=where
        )
    return None


def _checked_filter(schema: Schema, where: Any) -> Any:
    return record_filter.checked(where, [schema], matched_models(schema))


def _end_interrupted(schema: Schema, *, unless_where: Any) -> None:
    """Fail a scan that was cut short and has another filter. No worker may ever come for it."""
    waiting = scans_of(schema).filter(leases.free(), state=Scan.State.QUEUED)
    for pk, where in waiting.exclude(stage="", lease="").values_list("pk", "where"):
        if where != unless_where:
            reason = _("It was interrupted, and a scan with another filter took its place.")
            scan_parts.fail(waiting.filter(pk=pk), reason)


def abandoned(scans: QuerySet[Scan], idle: timedelta) -> QuerySet[Scan]:
    """Return the scans that no process has, and whose parts have been idle this long."""
    now = timezone.now()
    busy = ScanPart.objects.filter(scan=OuterRef("pk")).filter(
        Q(lease_until__gte=now) | Q(finished_at__gte=now - idle)
    )
    return scans.filter(leases.free(), ~Exists(busy), state=Scan.State.RUNNING)


def _requeue_abandoned(scans: QuerySet[Scan], idle: timedelta) -> None:
    if (stopped := abandoned(scans, idle)).exists():
        scan_parts.reset(stopped, state=Scan.State.QUEUED)


def forget_records_read() -> None:
    """Delete what the scans that are under way have stored of any record. They start again."""
    for scan in ScanRunner.unfinished().filter(plan__isnull=False):
        scan_parts.reset(Scan.objects.filter(pk=scan.pk))
        ScanRunner(scan).send()


class ScanRunner(JobRunner[Scan]):
    """One process plans a scan. It does a small one too; the parts of a large one are anyone's."""

    task = dispatch.SCAN

    _in_process = _has_lease = False
    _reported_at, _shown = 0.0, 0

    @classmethod
    def unfinished(cls) -> QuerySet[Scan]:
        return Scan.objects.filter(state__in=Scan.ACTIVE)

    def is_shared(self) -> bool:
        self._has_lease = self.job.plan is None
        return not self._has_lease

    def workers_wanted(self) -> int:
        parts = ScanPlan(**self.job.plan).parts if self.job.plan else 1
        return min(parts, setting("WORKERS_PER_RUN"))

    def run_in_process(self) -> bool:
        self._in_process = self._has_lease = True
        claimed = super().run_in_process()
        if claimed and self.job.state == Scan.State.FAILED:
            raise Refused(self.job.error, code="scan_failed")
        if claimed and self.progress:
            self.progress(100, 100)
        return claimed

    def steps(self) -> Iterator[None]:
        scan = self.job
        if scan.state == Scan.State.QUEUED:
            self.unfinished().filter(pk=scan.pk).update(state=Scan.State.RUNNING)
        while True:
            scan.refresh_from_db()
            if not scan.is_active:
                return
            if scan.plan is None and self._has_lease:
                yield from self._begin()
            elif scan.plan is None:  # It was started again, and planning takes the scan's lease.
                self.send()
                return
            elif self._go_on():
                yield
            elif self._in_process:
                time.sleep(processes.POLL_SECONDS)
            elif not self.row.filter(plan__isnull=True).exists():  # Or else it was started again.
                return

    def _begin(self) -> Iterator[None]:
        """Plan the scan. Store its parts or, if the table needs no dividing, do it all now."""
        scan, config = self.job, MatchConfig(self.job.schema)
        plan = planning.plan_scan(scan, config)
        self.store(incremental=plan.incremental, stage=Scan.Stage.READ)
        self.resumable = plan.parts > 1
        if self.resumable:
            scan.plan = asdict(plan)
            atomically(partial(scan_parts.create_parts, scan, plan))
            self._wake_workers()
            return
        part, phases = LocalPart(scan, plan, config), order.phases_of(plan)
        left = {name: phase.parts(plan) for name, phase in phases.items()}
        with suppress(StartAgain):
            for name, phase in phases.items():
                self._report(plan, left)
                part.run_phase(name, phase.run, left.pop(name))
                yield
            atomically(partial(self._finish, plan, part.results))

    def _go_on(self) -> bool:
        """Do a part, or end the scan if none is left. Return False if there is nothing to do."""
        scan, plan = self.job, ScanPlan(**self.job.plan)
        if not (left := scan_parts.parts_left(scan)):
            atomically(partial(self._finish_divided, plan))
            return True
        self._report(plan, left)
        if not (done := self.do_a_part(left)):
            return False
        if not (self._in_process or done.phase in scan_parts.parts_left(scan)):
            self._wake_workers()
        return True

    def do_a_part(self, left: Mapping[str, int]) -> ScanPart | None:
        """Claim and do the first part that can start, given how many of each phase are `left`."""
        ready = order.ready_phases(ScanPlan(**self.job.plan), left)
        free = PartRunner.unfinished().filter(leases.free(), scan=self.job, phase__in=ready)
        # The scan may have been started again since its plan was read.
        for part in free.filter(scan__plan=self.job.plan).order_by("pk")[:_CLAIMS_TRIED]:
            part.scan = self.job
            runner = PartRunner(part)
            if not self._in_process:
                runner.work()
            else:
                try:
                    runner.run_in_process()
                except Refused as refusal:
                    if refusal.code != "taken_over":
                        raise
            if runner.started:
                return part if runner.ended else None
        return None

    def _wake_workers(self) -> None:
        """Those that found no part to start have stopped, and now there may be some."""
        if not self._in_process:
            self.send()

    def _finish_divided(self, plan: ScanPlan) -> None:
        locked = self.row.select_for_update(no_key=True).filter(plan=self.job.plan)
        if locked.exists() and not scan_parts.parts_left(self.job):
            self._finish(plan, partial(scan_parts.results_of, self.job))

    def _finish(self, plan: ScanPlan, results: Callable[[str], list[int]]) -> None:
        MatchConfig(self.job.schema).mark_indexed(plan.keys_digest, plan.indexed_until)
        scan_parts.reset(
            self.row,
            state=Scan.State.DONE,
            stage="",
            percent=100,
            records=sum(results("read")),
            changed=sum(results("store entries")),
            rules_digest=plan.rules_digest,
            finished_at=timezone.now(),
        )
        scan = self.row.get()
        logger.info(
            "Scan %d of %s is done: %d records read; %d sets made, %d changed, %d closed.",
            *(scan.pk, scan.schema.table.label, scan.records),
            *(scan.sets_created, scan.sets_updated, scan.sets_closed),
        )

    def _report(self, plan: ScanPlan, left: Mapping[str, int]) -> None:
        scan, (stage, percent) = self.job, order.progress_of(plan, left)
        percent = max(scan.percent, percent)
        is_due = percent > scan.percent and time.monotonic() - self._reported_at > 0.5
        if is_due or stage != scan.stage:
            self.unfinished().filter(pk=scan.pk).update(stage=stage, percent=percent)
            scan.stage, self._reported_at = stage, time.monotonic()
        if self.progress:
            self._shown = max(self._shown, percent)
            self.progress(self._shown, 100)

    def fail(self, reason: str) -> None:
        scan_parts.fail(self.row, reason)

    def clean_up(self, error: BaseException | None = None) -> None:
        _requeue_abandoned(self.row, _PIECES_KEPT)
