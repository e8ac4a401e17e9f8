"""Extra processes on this machine, for a job that a command does without Celery."""

import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import django
from django.apps import apps
from django.db import InterfaceError, OperationalError, connection, connections
from django.utils.module_loading import import_string

#: How long a process waits before it looks for work again.
POLL_SECONDS = 0.02
_RECONNECT_SECONDS = 1


@contextmanager
def extra_processes(count: int, function: str, *arguments: Any) -> Iterator[None]:
    """Have `count` processes call the function with this dotted path over and over, meanwhile.

    It returns whether it found work. The caller must be able to do all the work itself, because
    none is started where it could not see the caller's data, or by a daemon such as a prefork
    Celery worker, which may have no children.
    """
    if multiprocessing.current_process().daemon:
        count = 0
    if connection.in_atomic_block or (connection.vendor == "sqlite" and _is_in_memory(connection)):
        count = 0
    # A fork is ready at once, but is safe only on Linux and without threads.
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    context: Any = multiprocessing.get_context("fork" if may_fork else "spawn")
    values = (connection.settings_dict, function, arguments)
    processes = [context.Process(target=_work, args=values, daemon=True) for _ in range(count)]
    if processes and may_fork:
        connections.close_all()
    try:
        for process in processes:
            process.start()
        yield
    finally:
        for process in filter(lambda process: process.pid, processes):
            process.kill()
            process.join()


def _is_in_memory(sqlite: Any) -> bool:
    return bool(sqlite.is_in_memory_db())


def _work(database: dict[str, Any], function: str, arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the parent, which ends this one.
    if not apps.ready:
        django.setup()
    connection.settings_dict.update(database)
    work, parent = import_string(function), multiprocessing.parent_process()
    while parent and parent.is_alive():
        try:
            if not work(*arguments):
                time.sleep(POLL_SECONDS)
        except (OperationalError, InterfaceError):  # The parent reports it, and gives up or not.
            connection.close()
            time.sleep(_RECONNECT_SECONDS)
