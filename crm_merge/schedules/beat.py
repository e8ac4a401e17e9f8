"""Our two entries in django-celery-beat.

Beat only asks what is due, and a schedule's row knows its own next time. So a message that is lost
or repeated, or a night on which the clocks change, neither skips nor doubles a run.
"""

from typing import Any

from django.apps import apps as installed
from django.db import DEFAULT_DB_ALIAS, router

from crm_merge.jobs import dispatch

START_SCHEDULES = "crm_merge.start_schedules"

_ENTRIES = {
    dispatch.SWEEP: "Picks up the merges that a dead worker or an emptied broker left behind.",
    START_SCHEDULES: "Starts the merge schedules that are due.",
}


def install(*, using: str = DEFAULT_DB_ALIAS, apps: Any = installed, **_signal: Any) -> None:
    """Add the entries after `migrate`. One that an admin has changed is left as it is."""
    try:
        apps.get_model("django_celery_beat", "PeriodicTask")
    except LookupError:  # Its tables are not there yet.
        return
    from django_celery_beat.models import IntervalSchedule, PeriodicTask  # type: ignore[import-untyped]

    if router.db_for_write(PeriodicTask) != using:
        return
    every = {"every": dispatch.SWEEP_SECONDS, "period": IntervalSchedule.SECONDS}
    for task, description in _ENTRIES.items():
        if not PeriodicTask.objects.filter(name=task).exists():
            intervals = IntervalSchedule.objects
            PeriodicTask.objects.create(
                name=task,
                task=task,
                description=description,
                interval=intervals.filter(**every).first() or intervals.create(**every),
                # Those that pile up while no worker runs are dropped.
                expire_seconds=10 * dispatch.SWEEP_SECONDS,
            )
