"""Running batches as transactions that are retried, split and kept from each other's rows."""

import gc
import math
import random
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from celery.exceptions import SoftTimeLimitExceeded
from django.contrib.contenttypes.models import ContentType
from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import Model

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


def atomically(work: Callable[[], T]) -> T:
    """Run `work` in a transaction; again, with back-off, after contention or an outage."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return _with_retries(work)
    with _sharing_the_write_lock():
        return _with_retries(work)


@contextmanager
def _sharing_the_write_lock() -> Iterator[None]:
    """SQLite's writers do not queue: they poll. One batch after another would shut them out."""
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
            with transaction.atomic():
                return work()
        except (OperationalError, InterfaceError) as error:
            if is_outage(error) and not connection.in_atomic_block:
                connection.close()
            elif not is_contention(error) or (_is_timeout(error) and time.monotonic() > deadline):
                raise
        time.sleep(_FIRST_WAIT * 2**attempt * random.uniform(1, 2))
    with transaction.atomic():
        return work()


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
    """Whether this process has to stop for now: the database is away, or the task's time is up."""
    return isinstance(error, SoftTimeLimitExceeded) or is_outage(error)


def is_temporary(error: BaseException) -> bool:
    """Whether the same work may succeed later. Never record such an error as the work's failure."""
    return is_contention(error) or is_interruption(error)


def is_outage(error: BaseException) -> bool:
    """Whether the database has gone away, which is no fault of the work in hand."""
    if not isinstance(error, OperationalError | InterfaceError):
        return False
    return connection.connection is None or not connection.is_usable()


def bisect_failures(
    items: Sequence[T],
    work: Callable[[Sequence[T]], Sequence[T]],
    failed: Callable[[T, Exception], None],
    busy: Callable[[T, Exception], None] | None = None,
) -> None:
    """Give all items to `work`, which returns those it put off. A batch that raises is split
    until the item at fault stands alone, and that one goes to `failed`.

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
        # Also where most were put off, or a long chain would be planned again for each link.
        half = len(waiting) // 2 if len(waiting) > len(batch) * 3 // 4 else 0
        stack += filter(None, [waiting[half:], waiting[:half]])


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """A batch holds many objects and frees them all at its end. Python would search them for
    cycles meanwhile, and now and then the whole process too, for a tenth of the batch's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class RowClaims:
    """Rows claimed by the earlier items of a batch. An item that meets one waits for the next."""

    def __init__(self) -> None:
        self._written: set[Hashable] = set()
        self._read: set[Hashable] = set()

    def free(self, writes: Iterable[Hashable], reads: Iterable[Hashable] = ()) -> bool:
        """Whether the item can go now. Its claim stands either way, which keeps the order."""
        writes, reads = set(writes), set(reads)
        met = not (
            writes.isdisjoint(self._written)
            and writes.isdisjoint(self._read)
            and reads.isdisjoint(self._written)
        )
        self._written |= writes
        self._read |= reads
        return not met


def lock_model(model: type[Model]) -> None:
    """Wait for every other transaction that called this for the model, by locking its content type.

    Rows that only name the model do not wait.
    """
    weak = connection.features.has_select_for_no_key_update
    content_type = ContentType.objects.get_for_model(model)
    ContentType.objects.select_for_update(no_key=weak).get(pk=content_type.pk)
