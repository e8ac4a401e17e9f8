"""Running batches as transactions that are retried, split and kept from each other's rows."""

import math
import random
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import TypeVar

from celery.exceptions import SoftTimeLimitExceeded
from django.contrib.contenttypes.models import ContentType
from django.db import Error, InterfaceError, OperationalError, connection, transaction
from django.db.models import Model

from crm_merge.storage.frozen_worker_timeout import ending_if_frozen

T = TypeVar("T")

_ATTEMPTS = 6
_FIRST_WAIT = 0.05
# PostgreSQL's deadlock and serialisation failure.
_CONFLICTS = ("40P01", "40001")
_LOCK_TIMEOUT, _STATEMENT_TIMEOUT = "55P03", "57014"
#: An attempt that timed out has already waited, so none is started after this long.
_SECONDS_FOR_TIMEOUTS = 5
# A writer that has waited for SQLite tries again every 100 ms.
_SQLITE_POLL = 0.11
_LONGEST_STREAK = 1.0
_streak = threading.local()
_commit_check: ContextVar[Callable[[], object] | None] = ContextVar("commit_check", default=None)


class LeaseLost(Exception):
    """Another process has taken over the job that this one was working on."""


class ConnectionLost(OperationalError):
    """The connection ended during a transaction. Django may have opened a new one since."""


@contextmanager
def before_each_commit(check: Callable[[], object] | None) -> Iterator[None]:
    """Make `atomically()` call `check` last in each transaction. It raises to roll that back."""
    token = _commit_check.set(check)
    try:
        yield
    finally:
        _commit_check.reset(token)


def atomically(work: Callable[[], T]) -> T:
    """Run `work` in a transaction, and retry it with back-off after contention or an outage."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return _with_retries(work)
    with _sharing_the_write_lock():
        return _with_retries(work)


@contextmanager
def _sharing_the_write_lock() -> Iterator[None]:
    """Pause between batches now and then. SQLite's writers poll, and would never get a turn."""
    now = time.monotonic()
    rested = now - getattr(_streak, "ended", -math.inf)
    if rested >= _SQLITE_POLL or now - _streak.began > _LONGEST_STREAK:
        time.sleep(max(_SQLITE_POLL - rested, 0))
        _streak.began = time.monotonic()
    try:
        yield
    finally:
        _streak.ended = time.monotonic()


def _with_retries(work: Callable[[], T]) -> T:
    deadline = time.monotonic() + _SECONDS_FOR_TIMEOUTS
    for attempt in range(_ATTEMPTS - 1):
        try:
            return in_transaction(work, is_retry=attempt > 0)
        except (OperationalError, InterfaceError) as error:
            if is_outage(error) and not connection.in_atomic_block:
                connection.close()
            elif not is_contention(error) or (_is_timeout(error) and time.monotonic() > deadline):
                raise
        time.sleep(_FIRST_WAIT * 2**attempt * random.uniform(1, 2))
    return in_transaction(work, is_retry=True)


def in_transaction(work: Callable[[], T], *, is_retry: bool = False) -> T:
    """Run `work` in a transaction, once. On PostgreSQL it is ended if this process freezes."""
    check, driver_connection = _commit_check.get(), None
    # Inside a transaction of the host's, the limits are the host's to choose.
    is_ours = connection.vendor == "postgresql" and connection.get_autocommit()
    if check and is_retry:
        check()
    try:
        with before_each_commit(None), transaction.atomic():
            driver_connection = connection.connection
            with ending_if_frozen() if is_ours else nullcontext():
                result = work()
                if check and not connection.needs_rollback:
                    check()
    except Error as error:
        if is_ours and driver_connection and driver_connection.closed:
            raise ConnectionLost from error
        raise
    return result


def after_commit(work: Callable[..., object], *arguments: object) -> None:
    """Call `work` once the transaction has committed. Its errors are logged, and never raised."""
    # Not a partial(): Django needs the function's name to log an error, and else raises its own.
    transaction.on_commit(lambda: work(*arguments), robust=True)


@contextmanager
def reconnecting_if_interrupted() -> Iterator[None]:
    """Ctrl+C may come halfway through a query. Give the code that tidies up a new connection."""
    is_ours = not connection.in_atomic_block
    try:
        yield
    except KeyboardInterrupt:
        if is_ours:
            with suppress(Error):
                connection.close()
                if connection.closed_in_transaction:  # Django would not open one by itself.
                    connection.connect()
        raise


def _sqlstate(error: BaseException) -> str | None:
    cause = error.__cause__
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)


def _is_timeout(error: BaseException) -> bool:
    return _sqlstate(error) in (_LOCK_TIMEOUT, _STATEMENT_TIMEOUT)


def is_contention(error: BaseException) -> bool:
    """Whether the database was too busy: a deadlock, a lock that was not released, or a timeout."""
    if not isinstance(error, OperationalError):
        return False
    return _sqlstate(error) in _CONFLICTS or _is_timeout(error) or "is locked" in str(error)


def is_slow_statement(error: BaseException) -> bool:
    """Whether `statement_timeout` ended a statement that was not waiting for a row's lock."""
    # For such a wait, the error's context is "while locking tuple (0,1) in relation ...".
    return _sqlstate(error) == _STATEMENT_TIMEOUT and "tuple" not in str(error)


def is_interruption(error: BaseException) -> bool:
    """Whether this process must stop: it has lost the database, its lease or its task's time."""
    return isinstance(error, SoftTimeLimitExceeded | LeaseLost) or is_outage(error)


def is_transient(error: BaseException) -> bool:
    """Whether waiting may cure the error: an outage, or a lock that someone else holds."""
    return is_outage(error) or (is_contention(error) and not is_slow_statement(error))


def is_temporary(error: BaseException) -> bool:
    """Whether the same work may succeed later. Never record such an error as the work's failure."""
    return is_contention(error) or is_interruption(error)


def is_outage(error: BaseException) -> bool:
    """Whether the database has gone away, whatever the work was doing."""
    if not isinstance(error, OperationalError | InterfaceError):
        return False
    if isinstance(error, ConnectionLost):
        return True
    return connection.connection is None or not connection.is_usable()


def bisect_failures(
    items: Sequence[T],
    work: Callable[[Sequence[T]], Sequence[T]],
    failed: Callable[[T, Exception], None],
    busy: Callable[[T, Exception], None] | None = None,
) -> None:
    """Give all items to `work`, which returns those that it postponed. A batch that raises is
    halved until the item that causes the error is alone, and that item goes to `failed`.

    An item that only met contention goes to `busy` instead. Without `busy`, that error is raised.
    """
    stack = [items]
    while stack:
        batch = stack.pop()
        try:
            waiting = work(batch)
        except Exception as error:
            if is_interruption(error):
                raise
            waiting = batch if len(batch) > 1 else []
            if not waiting:
                if not (handle := busy if is_contention(error) else failed):
                    raise
                handle(batch[0], error)
        # Also split if most were postponed, or a long chain would be planned again for each link.
        half = len(waiting) // 2 if len(waiting) > len(batch) * 3 // 4 else 0
        stack += filter(None, [waiting[half:], waiting[:half]])


class RowClaims:
    """The rows that a batch's earlier items use. An item that needs one waits for a later batch."""

    def __init__(self) -> None:
        self._written: set[Hashable] = set()
        self._read: set[Hashable] = set()

    def free(self, writes: Iterable[Hashable], reads: Iterable[Hashable] = ()) -> bool:
        """Whether the item can go now. Its rows are claimed either way, which keeps the order."""
        writes, reads = set(writes), set(reads)
        clashes = not (
            writes.isdisjoint(self._written)
            and writes.isdisjoint(self._read)
            and reads.isdisjoint(self._written)
        )
        self._written |= writes
        self._read |= reads
        return not clashes


def lock_model(model: type[Model]) -> None:
    """Wait for every other transaction that called this for the model, by locking its content type.

    Rows that only name the model do not wait.
    """
    weak = connection.features.has_select_for_no_key_update
    content_type = ContentType.objects.get_for_model(model)
    ContentType.objects.select_for_update(no_key=weak).get(pk=content_type.pk)
