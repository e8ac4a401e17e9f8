"""Taking a clean-up through its steps.

Each step is an ordinary run. The clean-up starts the next when the last has ended, in a short
transaction under its own row's lock, so any number of workers may try at once.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from django import db
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import Refused
from crm_merge.jobs import dispatch, leases
from crm_merge.jobs.runner import JobRunner, Progress
from crm_merge.logs import log_done, who
from crm_merge.matching.config import MatchConfig
from crm_merge.models import CleanUp, Run
from crm_merge.models.clean_ups import Step
from crm_merge.registry import schema_labelled
from crm_merge.rules.documents import choose_rules
from crm_merge.runs import clean_up_order, lifecycle, summary_email, worker
from crm_merge.schema.matches import CONVERT
from crm_merge.schema.schema import Schema
from crm_merge.sets import record_filter
from crm_merge.storage.transactions import atomically

logger = logging.getLogger(__name__)

State = Run.State

#: Called with a step, how much of it is done, and how much there is in all.
StepProgress: TypeAlias = Callable[[Step, int, int], object]

#: The fields that a clean-up hands on to each of its runs.
_SHARED = ("kind", "name", "in_process", "confidence", "where", "max_sets", "dry_run")


def start(models: Collection[Schema], user: access.User, **fields: Any) -> CleanUp:
    """Create a clean-up with these fields, and send it to the workers unless it is `in_process`."""
    if not fields.get("in_process"):
        dispatch.require_celery()
    end_abandoned()
    ordered = clean_up_order.in_order(models)
    fields["where"] = record_filter.checked(fields.get("where"), ordered)
    steps = clean_up_order.steps_for(ordered, with_matches=fields.get("confidence") != "")
    try:
        with transaction.atomic():
            clean_up = CleanUp.objects.create(
                planned_steps=steps, **lifecycle.started_by(user), **fields
            )
            if clean_up.in_process and (earlier := waiting_for(clean_up)):
                raise _overlap(earlier)
    except IntegrityError:
        same = CleanUp.objects.filter(series=fields["series"], finished_at=None)
        raise _overlap(same.first()) from None
    if not clean_up.in_process:
        CleanUpRunner(clean_up).send()
    return clean_up


def _overlap(earlier: CleanUp | None) -> Refused:
    sentence = _("%s has not ended yet. Wait for it, or cancel it.")
    return Refused(sentence % (earlier or _("The last clean-up like this one")), code="overlap")


def waiting_for(clean_up: CleanUp) -> CleanUp | None:
    """Return an earlier clean-up of the same models that is not over, or is being undone."""
    if clean_up.dry_run or not clean_up.is_live or clean_up.runs.exists():
        return None
    earlier = CleanUp.objects.filter(pk__lt=clean_up.pk, dry_run=False).order_by("pk")
    busy = [*earlier.filter(finished_at=None)]
    busy += earlier.filter(undo__isnull=False, undo__finished_at=None)
    return next((other for other in busy if set(other.labels) & set(clean_up.labels)), None)


def lock(clean_up: CleanUp) -> None:
    """Lock the clean-up's row and read its state. Its runs are locked after it, never before."""
    locked = CleanUp.objects.select_for_update(no_key=True)
    clean_up.refresh_from_db(fields=["state", "problem", "finished_at"], from_queryset=locked)


def set_state(clean_up: CleanUp, state: str, problem: str = "") -> None:
    """Change the state of a locked clean-up."""
    clean_up.state, clean_up.problem, clean_up.touched_at = state, problem, timezone.now()
    clean_up.save(update_fields=["state", "problem", "touched_at"])


def stop(clean_up: CleanUp, state: str, problem: str = "") -> None:
    """End the clean-up early, with its current run. What it has done is kept."""

    def end() -> None:
        lock(clean_up)
        if clean_up.is_live:
            set_state(clean_up, state, problem)

    atomically(end)
    _close(clean_up)


def _close(clean_up: CleanUp) -> None:
    """Report the end of a clean-up that is over, once its last run is. The sweep retries this."""
    for run in clean_up.runs.filter(finished_at=None):
        lifecycle.stop(run, clean_up.state)
    if clean_up.runs.filter(finished_at=None).exists():
        return
    row = CleanUp.objects.filter(pk=clean_up.pk, finished_at=None)
    closed = row.update(finished_at=timezone.now())
    clean_up.refresh_from_db(fields=["finished_at"])
    if closed:
        names = (clean_up.pk, ", ".join(clean_up.labels), who(clean_up.user_id), clean_up.state)
        log_done(logger, "Clean-up %d of %s by %s is %s.", *names)
        summary_email.send_for_clean_up(clean_up)
        send_waiting()


def send_waiting() -> None:
    """Wake the clean-ups that may have been waiting for another."""
    for waiting in CleanUpRunner.unfinished().filter(state=State.QUEUED):
        CleanUpRunner(waiting).send()


def end_abandoned() -> None:
    """End the runs and clean-ups whose own process was killed."""
    lifecycle.end_abandoned()
    unclaimed = CleanUp.objects.filter(leases.free(), in_process=True, finished_at=None)
    for clean_up in unclaimed.filter(touched_at__lt=timezone.now() - leases.length()):
        stop(clean_up, State.INTERRUPTED)


class CleanUpRunner(JobRunner[CleanUp]):
    task = dispatch.CLEAN_UP

    def __init__(self, job: CleanUp, progress: StepProgress | None = None) -> None:
        super().__init__(job)
        self.step_progress = progress

    @classmethod
    def unfinished(cls) -> QuerySet[CleanUp]:
        unfinished = CleanUp.objects.filter(finished_at=None, in_process=False)
        return unfinished.exclude(state=State.PAUSED)

    def check_permission(self) -> None:
        lifecycle.require_permission(self.job, "merge_in_bulk")

    def is_shared(self) -> bool:
        return True

    def steps(self) -> Iterator[None]:
        clean_up = self.job
        while (run := atomically(self._current_run)) and clean_up.in_process:
            worker.RunRunner(run, self._progress_of(run)).run_or_refuse()
            yield
        if not clean_up.is_live:
            _close(clean_up)

    def _progress_of(self, run: Run) -> Progress | None:
        step, progress = Step(*self.job.planned_steps[run.step]), self.step_progress
        return None if progress is None else lambda done, total: progress(step, done, total)

    def _current_run(self) -> Run | None:
        """Return the run that is under way, after starting it if it is due."""
        clean_up = self.job
        lock(clean_up)
        if clean_up.state not in Run.ACTIVE:
            return None
        last = clean_up.runs.order_by("step").last()
        number = clean_up.runs.count()
        if last and not last.finished_at:
            return last
        if last and last.state != State.DONE:
            step = Step(*clean_up.planned_steps[number - 1])
            set_state(clean_up, last.state, last.problem and f"{step}: {last.problem}")
        elif number == len(clean_up.planned_steps):
            set_state(clean_up, State.DONE)
        elif clean_up.in_process or not waiting_for(clean_up):
            set_state(clean_up, State.RUNNING)
            return self._start_run(number)
        return None

    def _start_run(self, number: int) -> Run:
        clean_up, step = self.job, Step(*self.job.planned_steps[number])
        schema = survivor = _registered(step.model)
        fields = {name: getattr(clean_up, name) for name in _SHARED}
        if step.to:
            # The scans before the merges found the matches, and each merge kept them up to date.
            target = _registered(step.to)
            survivor = target if step.action == CONVERT else schema
            fields |= {"match_content_type": target.content_type, "takes_approved": False}
        else:
            fields |= {
                "scan_first": clean_up.scan_first and bool(MatchConfig(schema).rules.field_names),
                "takes_approved": clean_up.takes_approved,
                "max_set_size": clean_up.max_set_size,
            }
        fields |= {"clean_up": clean_up, "step": number, "action": step.action}
        return worker.start_run(schema, choose_rules(survivor), clean_up.user, **fields)

    def fail(self, reason: str) -> None:
        if not self.job.in_process:
            stop(self.job, State.STOPPED, reason)

    def run_in_process(self) -> bool:
        try:
            return super().run_in_process()
        except BaseException as error:
            with suppress(db.Error):  # The sweep then ends it.
                if isinstance(error, Refused):
                    stop(self.job, State.STOPPED, str(error))
                else:
                    cancelled = isinstance(error, KeyboardInterrupt)
                    stop(self.job, State.CANCELLED if cancelled else State.INTERRUPTED)
            raise


def _registered(label: str) -> Schema:
    if schema := schema_labelled(label):
        return schema
    raise Refused(_("%s is not registered.") % label, code="not_registered")
