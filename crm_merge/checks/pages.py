"""Checks of what the pages need: URLs, templates, middleware, static files and a login page."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.checks import CheckMessage
from django.shortcuts import resolve_url
from django.template import TemplateDoesNotExist, engines
from django.template.backends.django import DjangoTemplates
from django.urls import NoReverseMatch, get_script_prefix, is_valid_path
from django.utils.module_loading import import_string
from django.utils.translation import get_language

from crm_merge import links
from crm_merge.checks.findings import Finding, as_messages

_REQUEST_PROCESSOR = "django.template.context_processors.request"
_AUTHENTICATION = "django.contrib.auth.middleware.AuthenticationMiddleware"
_MESSAGES = "django.contrib.messages.middleware.MessageMiddleware"


def check_pages(**_options: Any) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    if not links.optional("crm_merge:overview"):
        fix = (
            'Add path("dedupe/", include("crm_merge.urls")) to urlpatterns, '
            "outside any other namespace."
        )
        return as_messages([("W005", "The pages and the API are not in the URLs.", fix)])
    return as_messages([*_templates(), *_middleware(), *_static_files(), *_login(), *_admin()])


def _templates() -> Iterator[Finding]:
    for backend in engines.all():
        if isinstance(backend, DjangoTemplates) and _has_our_templates(backend):
            if _REQUEST_PROCESSOR not in backend.engine.context_processors:
                fix = f"Add “{_REQUEST_PROCESSOR}” to the context_processors in TEMPLATES."
                yield "E015", "The pages' templates are not given the request.", fix
            return
    package = Path(apps.get_app_config("crm_merge").path)
    if (package / "templates").is_dir():
        fix = "Give TEMPLATES a DjangoTemplates backend with APP_DIRS = True."
    else:
        folder = package.parent / "templates"
        fix = f"An editable install keeps them apart: add “{folder}” to the DIRS in TEMPLATES."
    yield "E014", "The templates of crm_merge are not found.", fix


def _has_our_templates(backend: DjangoTemplates) -> bool:
    """Look for a template other than base.html, which a host may have overridden."""
    try:
        backend.get_template("crm_merge/parts/comparison.html")
    except TemplateDoesNotExist:
        return False
    return True


def _middleware() -> Iterator[Finding]:
    if not _uses(_AUTHENTICATION):
        fix = f"Add “{_AUTHENTICATION}” to MIDDLEWARE, after SessionMiddleware."
        yield "E016", "The pages cannot tell who is logged in.", fix
    if not _uses(_MESSAGES):
        text = "The pages cannot say what a button did, or why it was refused."
        yield "W006", text, f"Add “{_MESSAGES}” to MIDDLEWARE."


def _uses(middleware: str) -> bool:
    wanted = import_string(middleware)
    for path in settings.MIDDLEWARE:
        with suppress(ImportError):  # Django reports that when it loads them.
            if isinstance(found := import_string(path), type) and issubclass(found, wanted):
                return True
    return False


def _static_files() -> Iterator[Finding]:
    if not (settings.STATIC_URL and finders.find("crm_merge/pages.css")):
        fix = "Set STATIC_URL, and keep AppDirectoriesFinder in STATICFILES_FINDERS."
        yield "W007", "The pages' styles and scripts are not found.", fix
    if not apps.is_installed("django_htmx"):
        text = "Without htmx, a preview or a run's progress changes only when the page is loaded."
        yield "W007", text, "Add “django_htmx” to INSTALLED_APPS."


def _login() -> Iterator[Finding]:
    if not _is_valid_url(settings.LOGIN_URL):
        text = f"Visitors are sent to LOGIN_URL, “{settings.LOGIN_URL}”, which is not a page."
        fix = 'Set LOGIN_URL to your login page, or to "admin:login" if all reviewers are staff.'
        yield "W008", text, fix


def _is_valid_url(target: str) -> bool:
    try:
        address = urlsplit(resolve_url(target))
    except NoReverseMatch:
        return False
    prefix = settings.FORCE_SCRIPT_NAME or get_script_prefix()
    path = address.path.removeprefix(prefix.rstrip("/"))
    # Middleware may redirect it to one of the others.
    paths = [start + path + end for start in ("", f"/{get_language()}") for end in ("", "/")]
    return bool(address.netloc) or any(map(is_valid_path, paths))


def _admin() -> Iterator[Finding]:
    if links.optional("admin:index") and not links.admin_page("crm_merge_ruleset_changelist"):
        text = "The rules cannot be edited: no admin site in the URLs has the pages of crm_merge."
        yield "W012", text, "Call crm_merge.admin.add_to_site(your_site) before using its urls."
