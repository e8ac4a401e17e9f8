from typing import Any

from django.apps import AppConfig, apps
from django.core import checks
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _

from crm_merge import hooks
from crm_merge.schedules import beat


class SchedulesConfig(AppConfig):
    name = "crm_merge.schedules"
    label = "crm_merge_schedules"
    verbose_name = _("Scheduled merges")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from crm_merge.schedules import starting

        hooks.register("sweep_steps", starting.start_due_without_beat)
        checks.register(check_beat, "crm_merge")
        post_migrate.connect(beat.install, sender=self)


def check_beat(**_options: Any) -> list[checks.CheckMessage]:
    from crm_merge.checks.findings import as_messages  # That package loads models.

    if not apps.is_installed("django_celery_beat"):
        fix = "Install django-crm-merge[schedules] and add “django_celery_beat” to INSTALLED_APPS."
        return as_messages([("E018", "crm_merge.schedules needs django-celery-beat.", fix)])
    return []
