"""Guards on a registered model's ordinary saves, deletes and admin forms."""

from typing import Any

from django.apps import apps
from django.db.models.signals import post_migrate

from crm_merge.guards import deleting, saving
from crm_merge.retention import upgrade
from crm_merge.schema.schema import Schema
from crm_merge.storage import files


def install(schema: Schema, **_signal: Any) -> None:
    deleting.install(schema)
    saving.install(schema)
    files.install()
    post_migrate.connect(upgrade.upgrade_stored_data, sender=apps.get_app_config("crm_merge"))
    if apps.is_installed("django.contrib.admin"):
        from crm_merge.guards import admin_forms

        admin_forms.install()
