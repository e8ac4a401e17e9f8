from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _

from crm_merge import registry


class CrmMergeConfig(AppConfig):
    name = "crm_merge"
    verbose_name = _("Duplicate management")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from crm_merge import guards
        from crm_merge.checks import check_registrations

        checks.register(check_registrations)
        # A host's app may be ready before this one or after it.
        registry.registered.connect(guards.install)
        for schema in registry.schemas():
            guards.install(schema)
