from importlib import import_module

from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate
from django.utils.module_loading import module_has_submodule
from django.utils.translation import gettext_lazy as _

from crm_merge import hooks, registry, signals


class CrmMergeConfig(AppConfig):
    name = "crm_merge"
    verbose_name = _("Duplicate management")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from crm_merge import checks, groups, guards
        from crm_merge.imports import replay, retention
        from crm_merge.jobs import dispatch
        from crm_merge.matching import saved_records
        from crm_merge.matching.across_models import upkeep
        from crm_merge.storage import routing, sqlite
        from crm_merge.sweep.timer import SweepTimer

        routing.install()
        sqlite.install()
        dispatch.remember_app()
        dispatch.celery_app().steps["consumer"].add(SweepTimer)
        # Only a worker discovers tasks, and `task_always_eager` runs them in any process.
        for app in apps.get_app_configs():
            is_ours = app.name.partition(".")[0] == self.name
            if is_ours and module_has_submodule(app.module, "tasks"):
                import_module(f"{app.name}.tasks")
        checks.install()
        hooks.register("after_undo", replay.replay_imports)
        signals.post_erase.connect(retention.erase_rows)
        signals.post_expire.connect(retention.expire_rows)
        post_migrate.connect(groups.create_groups, sender=self)
        # A host's app may be ready before this one or after it.
        for install in (guards.install, saved_records.install, upkeep.install):
            registry.registered.connect(install)
            for schema in registry.schemas():
                install(schema)
