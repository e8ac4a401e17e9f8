"""The stored parts of a large scan: creating them, doing one, and deleting them."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.db.models import Count, F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge.errors import Refused
from crm_merge.jobs import dispatch
from crm_merge.jobs.runner import JobRunner
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.scan_phases.order import phases_of
from crm_merge.matching.scan_phases.part import Part, ScanPlan, StartAgain
from crm_merge.models import Scan, ScanPart, ScanPiece
from crm_merge.storage import scan_pieces
from crm_merge.storage.transactions import atomically, before_each_commit
from merge_rules.matching.hashing import Arrays

#: Workers that disagree about the rules, as with different secret keys, would never finish.
_MOST_RESTARTS = 5


class StoredPart(Part):
    """A part whose pieces and result are stored in one transaction, when it has finished."""

    def __init__(self, row: ScanPart, plan: ScanPlan, config: MatchConfig) -> None:
        super().__init__(row.scan, plan, config, row.number)
        self.row = row
        self._sent: list[scan_pieces.Piece] = []
        self._dropped: set[str] = set()
        self._writes: list[Callable[[], object]] = []

    def send(self, name: str, to: int, piece: Arrays) -> None:
        self._sent.append((name, to, scan_pieces.dump(piece, self.config.reads_encrypted)))

    def read(self, name: str, to: int | None = None) -> Iterator[tuple[int, Arrays]]:
        for sender, data in scan_pieces.read(self.scan, name, self.number if to is None else to):
            yield sender, scan_pieces.load(data, self.config.reads_encrypted)

    def drop(self, name: str) -> None:
        self._dropped.add(name)

    def results(self, phase: str) -> list[int]:
        return results_of(self.scan, phase)

    def write(self, work: Callable[[], object]) -> None:
        self._writes.append(work)

    def commit(self, result: int) -> None:
        row = ScanPart.objects.filter(pk=self.row.pk, finished_at=None)
        if not row.exists():  # An earlier try went through, although its answer was lost.
            return
        for work in self._writes:
            work()
        if self._dropped:
            self.scan.pieces.filter(name__in=self._dropped, receiver=self.number).delete()
        scan_pieces.insert(self.scan, self.number, self._sent)
        row.update(result=result, finished_at=timezone.now())


class PartRunner(JobRunner[ScanPart]):
    """A part has its own lease and attempts. It is never sent: its scan's messages lead to it."""

    task = dispatch.SCAN
    resumable = False

    #: Whether this process has claimed the part, and whether it then got to the end of it.
    started = ended = False

    @classmethod
    def unfinished(cls) -> QuerySet[ScanPart]:
        return ScanPart.objects.filter(finished_at=None)

    def steps(self) -> Iterator[None]:
        self.started, scan = True, self.job.scan
        # A commit may have gone through although its answer was lost.
        if self.unfinished().filter(pk=self.job.pk).exists():
            plan, config = ScanPlan(**scan.plan), MatchConfig(scan.schema)
            try:
                self._run(plan, config)
            except StartAgain:
                with before_each_commit(None):
                    atomically(self._start_again)
            except Exception:
                self.lease.renew()  # Pieces go missing when the scan is ended or started again.
                raise
        self.ended = True
        yield from ()

    def _run(self, plan: ScanPlan, config: MatchConfig) -> None:
        if config.digest != plan.rules_digest:
            if self.job.scan.restarts >= _MOST_RESTARTS:
                raise Refused(_("The match rules kept changing while it ran."))
            raise StartAgain
        part = StoredPart(self.job, plan, config)
        result = phases_of(plan)[self.job.phase].run(part) or 0
        atomically(lambda: part.commit(result))

    def _start_again(self) -> None:
        scans = Scan.objects.filter(pk=self.job.scan_id)
        scans.update(restarts=F("restarts") + 1)
        self.lease.renew()
        reset(scans)

    def fail(self, reason: str) -> None:
        fail(Scan.objects.filter(pk=self.job.scan_id), reason)


def create_parts(scan: Scan, plan: ScanPlan) -> None:
    Scan.objects.filter(pk=scan.pk).update(plan=asdict(plan))
    # The time at which its latest part finished tells whether a scan has been abandoned.
    parts = [ScanPart(scan=scan, phase="plan", number=0, finished_at=timezone.now())]
    for name, phase in phases_of(plan).items():
        parts += [ScanPart(scan=scan, phase=name, number=n) for n in range(phase.parts(plan))]
    ScanPart.objects.bulk_create(parts, batch_size=500)


def parts_left(scan: Scan) -> dict[str, int]:
    """Return how many parts of each phase are unfinished."""
    unfinished = scan.parts.filter(finished_at=None)
    return dict(unfinished.values_list("phase").annotate(Count("pk")))


def results_of(scan: Scan, phase: str) -> list[int]:
    return list(scan.parts.filter(phase=phase).order_by("number").values_list("result", flat=True))


def reset(scans: QuerySet[Scan], **values: Any) -> None:
    """Set these fields of those of the scans that are active, and delete their parts and pieces.

    A process that is at work on a part loses its lease, and so commits nothing more.
    """
    with transaction.atomic():
        active = scans.filter(state__in=Scan.ACTIVE).select_for_update(no_key=True)
        if not (plans := dict(active.values_list("pk", "plan"))):
            return
        Scan.objects.filter(pk__in=plans).update(plan=None, **values)
        if any(plans.values()):
            ScanPart.objects.filter(scan__in=plans).delete()
            ScanPiece.objects.filter(scan__in=plans).delete()


def fail(scans: QuerySet[Scan], reason: str) -> None:
    reset(scans, state=Scan.State.FAILED, error=reason, finished_at=timezone.now())
