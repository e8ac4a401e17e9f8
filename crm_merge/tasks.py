"""Celery tasks. Each can be delivered twice, or never, without harm."""

from celery import shared_task

from crm_merge import dispatch
from crm_merge.actions import scanning, sweeping, working
from crm_merge.models import Run


@shared_task(name=dispatch.MERGE_QUEUED, ignore_result=True)
def merge_queued(run_id: int) -> None:
    if run := Run.objects.filter(pk=run_id).first():
        working.work(run)


@shared_task(name=dispatch.SCAN, ignore_result=True)
def scan(scan_id: int) -> None:
    scanning.work_on(scan_id)


@shared_task(name=dispatch.SWEEP, ignore_result=True)
def sweep() -> None:
    sweeping.sweep()
