"""The job runner. Runs, their undos, scans and uploads all go through it.

The database says what is to be done, and a message only wakes a worker. A worker claims the job
with a lease, which a heartbeat renews. Each transaction of the job commits only while the lease
is still that worker's. The sweep resends every unfinished job that nobody has claimed.

Errors are treated alike for every kind of job:

- After an outage or a lock timeout the worker waits and tries again, for about a minute. Then it
  leaves the job to the sweep. This is never counted against the job.
- A dead or frozen worker, Celery's soft time limit, a statement timeout or another operational
  error uses up an attempt. After three in a row the job fails.
- Any other error fails the job at once.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from celery.exceptions import SoftTimeLimitExceeded
from django import db
from django.db.models import F, QuerySet
from django.utils.translation import gettext as _

from crm_merge.errors import Refused, log_failure, withholding_error_text
from crm_merge.jobs import dispatch, leases
from crm_merge.jobs.garbage_collector import collecting_rarely
from crm_merge.models.base import Job
from crm_merge.storage.transactions import (
    LeaseLost,
    before_each_commit,
    is_outage,
    is_transient,
    reconnecting_if_interrupted,
)

logger = logging.getLogger(__name__)

J = TypeVar("J", bound=Job)

#: Called with how much of the work is done, and how much there is in all.
Progress: TypeAlias = Callable[[int, int], object]

#: After this long a worker sends its job to the back of the queue, behind any other task.
SLICE_SECONDS = 1.0
#: The seconds to wait, in turn, for a database that is busy or away.
RETRY_WAITS: tuple[float, ...] = (0.5, 1, 2, 4, 8, 16, 32)


def format_error(error: BaseException) -> str:
    """Describe an error for a page or an email. Its own text could quote a record."""
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return _("It was interrupted.")
    return _("It met an error (%s). The log says where.") % type(error).__name__


def _taken_over() -> Refused:
    return Refused(_("Another process has taken this work over."), code="taken_over")


class JobRunner(ABC, Generic[J]):
    """Runs one job. A subclass for each kind says which jobs are unfinished, and what they do."""

    #: The name of the Celery task that calls `handle_message()`.
    task: ClassVar[str]
    #: Whether each step stores its result, so that another worker can take the next one.
    resumable = True

    def __init__(self, job: J, progress: Progress | None = None) -> None:
        self.job, self.progress, self.lease = job, progress, leases.Lease(job)
        self.row = type(job)._default_manager.filter(pk=job.pk)
        self.name = f"{type(job).__name__} {job.pk}"
        self.retries = True

    @classmethod
    @abstractmethod
    def unfinished(cls) -> QuerySet[J]:
        """Return the jobs of this kind that have work left."""

    @abstractmethod
    def steps(self) -> Iterator[None]:
        """Do the work that is left, and yield between steps, outside any transaction.

        It is called again after an interruption, so it must start from what is stored.
        """

    @abstractmethod
    def fail(self, reason: str) -> None:
        """End the job, and store the reason for its user."""

    def check_permission(self) -> None:
        """Raise Refused if the job's user may no longer do it. Only workers call this."""

    def is_shared(self) -> bool:
        """Whether several workers can take steps at once, each claiming its own part."""
        return False

    def workers_wanted(self) -> int:
        return 1

    def clean_up(self, error: BaseException | None = None) -> None:
        """Bring the job's state up to date after a process has left it, perhaps with an error."""

    def send(self) -> None:
        """Ask workers to take the job, once the current transaction has committed."""
        self.row.update(nudges=F("nudges") + 1)
        for number in self.row.values_list("nudges", flat=True):
            dispatch.send(self.task, self.job.pk, number, copies=self.workers_wanted())

    @classmethod
    def resend(cls) -> None:
        """Send again each job whose message or worker may have been lost."""
        for job in cls.unfinished().filter(leases.free()).order_by("pk"):
            (runner := cls(job)).clean_up()
            if cls.unfinished().filter(pk=job.pk).exists():
                runner.send()

    @classmethod
    def handle_message(
        cls, pk: int, number: int | None = None, between: Callable[[], object] | None = None
    ) -> None:
        """Work on the job that a message names, and send the message on if there is more to do."""
        row = cls.unfinished().filter(pk=pk)
        with withholding_error_text(logger, f"The task {cls.task}({pk})"):
            if (job := row.first()) and cls(job).work(between):
                for latest in row.values_list("nudges", flat=True):
                    # Older messages end here, or the sweep would pile them up.
                    if number in (None, latest):
                        dispatch.send(cls.task, pk, latest)

    def work(self, between: Callable[[], object] | None = None) -> bool:
        """Take steps for one time slice, as a worker. Return whether another slice should follow.

        `between` is called before the first step and between any two, for more urgent work.
        """
        try:
            more = self._work_under_lease(between or (lambda: None))
        except LeaseLost:
            if self.row.exists():  # A scan that ends or starts again deletes its parts.
                logger.warning("%s was taken over by another process.", self.name)
            return False
        except (db.OperationalError, db.InterfaceError, SoftTimeLimitExceeded) as error:
            log_failure(logger, f"{self.name} was left to the sweep", error)
            with suppress(db.Error):
                self.clean_up(error)
            return False
        self.clean_up()
        return more

    def _work_under_lease(self, between: Callable[[], object]) -> bool:
        between()
        shared, deadline = self.is_shared(), time.monotonic() + SLICE_SECONDS
        with nullcontext(True) if shared else self.lease.claim(self.unfinished()) as claimed:
            if not claimed:
                return False
            try:
                if not shared and self.row.filter(expired_leases__gte=leases.MAX_ATTEMPTS).exists():
                    raise Refused(_("A worker stopped three times while working on it."))
                self.check_permission()
                for _step in self._steps_with_retries(shared):
                    if self.resumable and time.monotonic() > deadline:
                        return True
                    between()
            except (LeaseLost, db.OperationalError, db.InterfaceError, SoftTimeLimitExceeded):
                raise
            except Exception as error:
                if not shared:
                    self.lease.renew()
                self._fail_with(error)
        return False

    def run_in_process(self) -> bool:
        """Do the whole job here. Return False if another process has it.

        An error ends the job and reaches the caller.
        """
        with self.lease.claim(self.row) as claimed:
            try:
                with reconnecting_if_interrupted():
                    for _step in self._steps_with_retries(shared=False) if claimed else ():
                        pass
            except LeaseLost:
                raise _taken_over() from None
            except BaseException as error:
                with suppress(db.Error, LeaseLost):  # The sweep then deals with it.
                    self.lease.renew()
                    self._fail_with(error)
                raise
        return claimed

    def run_or_refuse(self) -> None:
        """Like `run_in_process()`, but raise Refused if another process has the job."""
        if not self.run_in_process():
            raise _taken_over()

    def _fail_with(self, error: BaseException) -> None:
        if isinstance(error, Refused):
            logger.warning("%s was stopped (%s).", self.name, error.code)
        elif isinstance(error, KeyboardInterrupt):
            logger.info("%s was interrupted.", self.name)
        else:
            log_failure(logger, f"{self.name} was stopped", error)
        self.fail(format_error(error))

    def _steps_with_retries(self, shared: bool) -> Iterator[None]:
        steps, failures, ended = self.steps(), 0, object()
        while True:
            try:
                guard = nullcontext() if shared else before_each_commit(self.lease.renew)
                with guard, collecting_rarely():
                    if failures and not shared:
                        self.lease.renew()
                    if next(steps, ended) is ended:
                        return
            except db.Error as error:
                may_retry = self.retries and not db.connection.in_atomic_block
                if not (may_retry and is_transient(error) and failures < len(RETRY_WAITS)):
                    raise
                trouble = "has lost the database" if is_outage(error) else "finds the database busy"
                wait = RETRY_WAITS[failures]
                logger.warning("%s %s, and tries again in %s s.", self.name, trouble, wait)
                db.connection.close()
                time.sleep(wait)
                steps, failures = self.steps(), failures + 1
            else:
                # A job that starts again from its beginning must not retry without end.
                failures = 0 if self.resumable else failures
                yield

    def store(self, **values: Any) -> None:
        """Save these fields of the job, or raise LeaseLost."""
        self.lease.renew(**values)
        for name, value in values.items():
            setattr(self.job, name, value)
