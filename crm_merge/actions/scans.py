"""Scanning a whole table for duplicates."""

from typing import Any

from django.db.models import Model

from crm_merge import access
from crm_merge.jobs import dispatch, leases
from crm_merge.jobs.runner import Progress
from crm_merge.matching import scan_job
from crm_merge.models import Scan
from crm_merge.registry import get_schema


def scan(
    model: type[Model],
    *,
    incremental: bool = False,
    where: Any = None,
    user: access.User = None,
    progress: Progress | None = None,
    processes: int = 1,
) -> Scan:
    """Scan now, in this process. `progress` is called with the percentage done and 100.

    It takes the place of a scan that no worker has started, and is a full scan if either is.
    With a filter in `where`, it finds and closes sets only among the records that pass.
    A large table is shared among up to this many `processes`, unless a transaction is open.
    """
    access.require(user, "configure")
    return scan_job.scan_now(
        get_schema(model),
        incremental=incremental,
        where=where,
        user=user,
        progress=progress,
        most_processes=max(processes, 1),
    )


def start_scan(
    model: type[Model], *, incremental: bool = False, where: Any = None, user: access.User = None
) -> Scan:
    """Ask a worker to scan. The scan's row shows its progress."""
    access.require(user, "configure")
    schema = get_schema(model)
    dispatch.require_celery()
    # A second request is refused, unless it turns an incremental scan into a full one.
    repeats = scan_job.scans_of(schema).filter(state=Scan.State.QUEUED)
    if (repeats if incremental else repeats.filter(incremental=False)).exists():
        raise scan_job.scan_running(schema)
    if not (queued := scan_job.queue_scan(schema, incremental=incremental, user=user, where=where)):
        raise scan_job.scan_running(schema)
    return queued


def has_stopped(scan: Scan) -> bool:
    """Whether the scan is running in name only, because its processes have died."""
    return scan_job.abandoned(Scan.objects.filter(pk=scan.pk), leases.length()).exists()
