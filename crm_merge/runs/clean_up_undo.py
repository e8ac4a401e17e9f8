"""Undoing a whole clean-up: the undo of each of its runs in turn, the last run first."""

import logging
import time
from collections.abc import Iterator

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from crm_merge import access
from crm_merge.jobs import dispatch, leases
from crm_merge.jobs.runner import JobRunner, Progress
from crm_merge.logs import log_done, who
from crm_merge.models import CleanUp, CleanUpUndo, Run, RunUndo
from crm_merge.runs import clean_ups, lifecycle, run_undo
from crm_merge.storage.transactions import atomically
from crm_merge.undo.execute import UndoResult

logger = logging.getLogger(__name__)


def create_undo(clean_up: CleanUp, user: access.User) -> CleanUpUndo | None:
    """End the clean-up, and replace any earlier undo of it. Return None if nothing is left."""
    clean_ups.stop(clean_up, Run.State.CANCELLED)
    with transaction.atomic():
        clean_ups.lock(clean_up)
        total = clean_up.merges.filter(undone_at=None).count()
        if not total and clean_up.finished_at:
            return None
        CleanUpUndo.objects.filter(clean_up=clean_up).delete()
        return CleanUpUndo.objects.create(
            clean_up=clean_up, total=total, **lifecycle.started_by(user)
        )


class CleanUpUndoRunner(JobRunner[CleanUpUndo]):
    """A worker only starts the next run's undo. A command holds the lease, and does each itself."""

    task = dispatch.UNDO_CLEAN_UP

    def __init__(self, job: CleanUpUndo, progress: Progress | None = None) -> None:
        super().__init__(job, progress)
        self.in_process = False
        #: What this process has done.
        self.result = UndoResult()

    @classmethod
    def unfinished(cls) -> QuerySet[CleanUpUndo]:
        return CleanUpUndo.objects.filter(leases.free(), finished_at=None)

    def check_permission(self) -> None:
        lifecycle.require_permission(self.job, "undo", "merge_in_bulk")

    def is_shared(self) -> bool:
        return True

    def run_in_process(self) -> bool:
        self.in_process = True
        return super().run_in_process()

    def steps(self) -> Iterator[None]:
        clean_up = self.job.clean_up
        # A worker may still be committing a batch of the run that was cancelled.
        while True:
            clean_ups.stop(clean_up, Run.State.CANCELLED)
            if clean_up.finished_at:
                break
            time.sleep(0.1)
            yield
        while (undo := atomically(self._current_undo)) and self.in_process:
            runner = run_undo.UndoRunner(undo, self._report if self.progress else None)
            runner.retries = self.retries
            runner.run_or_refuse()
            self.result.add(runner.result)
            yield

    def _report(self, done: int, _total: int) -> None:
        if self.progress:
            self.progress(len(self.result.undone) + len(self.result.refused) + done, self.job.total)

    def _current_undo(self) -> RunUndo | None:
        """Return the run's undo that is under way, after starting it if it is due."""
        clean_up = self.job.clean_up
        clean_ups.lock(clean_up)
        if not (undo := self.row.filter(finished_at=None).first()):
            return None
        runs = clean_up.runs.order_by("-step")
        if undo.reached is not None:
            last = RunUndo.objects.get(run__clean_up=clean_up, run__step=undo.reached)
            if not last.finished_at:
                return last
            if last.problem:
                self.fail(last.problem)
                return None
            runs = runs.filter(step__lt=undo.reached)
        for run in runs:
            if started := run_undo.create_undo(run, undo.user):
                self.row.update(reached=run.step, touched_at=timezone.now())
                if not self.in_process:
                    run_undo.UndoRunner(started).send()
                return started
        self._end()
        return None

    def fail(self, reason: str) -> None:
        self._end(reason)

    def _end(self, problem: str = "") -> None:
        undo = self.job
        if self.row.filter(finished_at=None).update(finished_at=timezone.now(), problem=problem):
            left = undo.clean_up.merges.filter(undone_at=None).count()
            sentence = "The undo of clean-up %d by %s has ended: %d changes were not undone."
            log_done(logger, sentence, undo.clean_up_id, who(undo.user_id), left)
            clean_ups.send_waiting()
