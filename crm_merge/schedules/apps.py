from typing import Any

from django.apps import AppConfig, apps
from django.core import checks
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _

from crm_merge.schedules import beat


class SchedulesConfig(AppConfig):
    name = "crm_merge.schedules"
    label = "crm_merge_schedules"
    verbose_name = _("Scheduled merges")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        checks.register(check_beat_is_installed)
        post_migrate.connect(beat.install, sender=self)


def check_beat_is_installed(**_options: Any) -> list[checks.CheckMessage]:
    if apps.is_installed("django_celery_beat"):
        return []
    fault = "crm_merge.schedules needs django-celery-beat."
    fix = "Install django-crm-merge[schedules] and add “django_celery_beat” to INSTALLED_APPS."
    return [checks.Error(fault, hint=fix, id="crm_merge.E050")]
