from celery import shared_task

from crm_merge.schedules import beat, starting


@shared_task(name=beat.START_SCHEDULES, ignore_result=True)
def start_schedules() -> None:
    starting.start_due()
