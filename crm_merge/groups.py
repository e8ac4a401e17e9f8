"""The default permission groups. They are created once; the host may change or delete them."""

from collections.abc import Sequence
from typing import Any

from django.apps import AppConfig
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission
from django.db import router

_REVIEWING = ("review", "merge", "undo")
GROUPS = {
    "Duplicate reviewers": _REVIEWING,
    "Duplicate admins": (*_REVIEWING, "merge_in_bulk", "import", "export", "configure"),
}


def create_groups(
    app_config: AppConfig, using: str, plan: Sequence[Any] | None = None, **kwargs: Any
) -> None:
    """Create the groups after the run that installs the app. A `post_migrate` receiver."""
    applied = {(step.app_label, step.name) for step, backwards in plan or () if not backwards}
    if ("crm_merge", "0001_initial") not in applied or not router.allow_migrate_model(using, Group):
        return
    # Django's own receiver may come after this one.
    create_permissions(app_config, verbosity=0, using=using)
    ours = Permission.objects.using(using).filter(content_type__app_label=app_config.label)
    for name, codenames in GROUPS.items():
        group, created = Group.objects.using(using).get_or_create(name=name)
        if created:
            group.permissions.set(ours.filter(codename__in=codenames))
