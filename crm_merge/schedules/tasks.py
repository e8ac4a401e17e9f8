from celery import shared_task

from crm_merge.jobs import dispatch
from crm_merge.schedules import beat, starting


@shared_task(name=beat.START_SCHEDULES, **dispatch.TASK_OPTIONS)
def start_schedules() -> None:
    starting.start_due()
