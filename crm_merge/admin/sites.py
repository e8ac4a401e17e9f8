"""Registering our admin pages on the default site and on custom sites."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from django.apps import apps
from django.contrib import admin
from django.db.models import Model
from django.utils.module_loading import module_has_submodule

from crm_merge import links

A = TypeVar("A", bound=type)

_admins: dict[type[Model], Any] = {}


def register(model: type[Model]) -> Callable[[A], A]:
    """Like `admin.register`, but also remember the class for `add_to_site`."""

    def decorate(model_admin: A) -> A:
        _admins[model] = model_admin
        admin.site.register(model, model_admin)
        links.admin_sites.setdefault(admin.site.name, admin.site)
        return model_admin

    return decorate


def add_to_site(site: admin.AdminSite) -> None:
    """Put the admin pages of crm_merge and its installed optional apps on this site.

    The review pages then link to it. A model that the site has already keeps its own admin.
    """
    for app in apps.get_app_configs():
        if app.name.startswith("crm_merge.") and module_has_submodule(app.module, "admin"):
            import_module(f"{app.name}.admin")
    for model, model_admin in _admins.items():
        if not site.is_registered(model):
            site.register(model, model_admin)
    links.admin_sites[site.name] = site
