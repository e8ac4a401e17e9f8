"""Each mistake in a project's set-up is named, with its fix."""

import re
from copy import deepcopy
from types import ModuleType

import pytest
from celery import Celery
from django.conf.urls.i18n import i18n_patterns
from django.contrib import admin
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.auth.models import Group, User
from django.core import checks
from django.http import HttpResponse
from django.urls import include, path

from crm_merge import links, registry
from crm_merge.admin import MergeAdminMixin, add_to_site
from crm_merge.jobs import dispatch
from tests.services import ROOT

OURS = path("dedupe/", include("crm_merge.urls"))
LOGIN = path("in/", lambda request: HttpResponse(), name="login")


class OwnAuthentication(AuthenticationMiddleware):
    pass


def found(**options):
    """What the checks say of the project, leaving out the test app's awkward models."""
    messages = checks.run_checks(tags=["crm_merge"], **options)
    return {m.id.removeprefix("crm_merge."): f"{m.msg} {m.hint}" for m in messages if not m.obj}


def assert_only(code, words, **options):
    messages = found(**options)
    assert list(messages) == [code]
    assert words in messages[code]


@pytest.fixture
def urls(settings, monkeypatch):
    monkeypatch.setattr(links, "admin_sites", dict(links.admin_sites))

    def urls(*patterns):
        module = ModuleType("urls")
        module.urlpatterns = list(patterns)
        settings.ROOT_URLCONF = module

    return urls


@pytest.fixture
def celery(monkeypatch):
    """The host's Celery app, with no settings yet."""
    monkeypatch.delenv("CELERY_BROKER_URL")
    app = Celery("host", set_as_current=False, fixups=[])
    monkeypatch.setattr(dispatch, "celery_app", lambda: app)
    return app


def remove(settings, name, word):
    setattr(settings, name, [entry for entry in getattr(settings, name) if word not in entry])


def test_the_standalone_project_passes():
    assert found() == {}


@pytest.mark.parametrize(
    ("name", "value", "code", "words"),
    [
        ("CRM_MERGE", {"SNAPSHOT_DAY": 1}, "E001", "Did you mean “SNAPSHOT_DAYS”?"),
        ("CRM_MERGE", {"batch_size": 1}, "E001", "Did you mean “BATCH_SIZE”?"),
        ("CRM_MERGE", {"BATCH_SIZE": "9"}, "E001", "whole number"),
        ("CRM_MERGE", {"BATCH_SIZE": 0}, "E001", "whole number"),
        ("CRM_MERGE", ({"BATCH_SIZE": 9},), "E001", "tuple, not a dict"),
        ("CRM_MERGE", None, "E001", "not a dict"),
        ("TEMPLATES", [], "E014", str(ROOT / "templates")),
        ("STATICFILES_FINDERS", [], "W007", "AppDirectoriesFinder"),
        ("LOGIN_URL", "/nowhere/", "W008", "/nowhere/"),
        ("LOGIN_URL", "no_such_name", "W008", "admin:login"),
    ],
)
def test_a_wrong_setting(settings, name, value, code, words):
    setattr(settings, name, value)
    assert_only(code, words)


@pytest.mark.parametrize(
    ("name", "entry", "code"),
    [
        ("MIDDLEWARE", "AuthenticationMiddleware", "E016"),
        ("MIDDLEWARE", "MessageMiddleware", "W006"),
        ("INSTALLED_APPS", "django_htmx", "W007"),
        ("INSTALLED_APPS", "django_celery_beat", "E018"),
    ],
)
def test_a_missing_entry(settings, name, entry, code):
    remove(settings, name, entry)
    assert_only(code, entry)


def test_a_subclass_of_a_middleware_will_do(settings):
    remove(settings, "MIDDLEWARE", "AuthenticationMiddleware")
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.OwnAuthentication"]
    assert found() == {}


def test_a_missing_context_processor(settings):
    (backend,) = deepcopy(settings.TEMPLATES)
    settings.TEMPLATES = [backend | {"OPTIONS": {}}]
    assert_only("E015", "context_processors.request")


def test_no_registered_model(monkeypatch):
    monkeypatch.setattr(registry, "_schemas", {})
    assert_only("W004", "crm_merge.register(")


@pytest.mark.parametrize("patterns", [[], [path("", include(([OURS], "tools")))]])
def test_urls_that_are_left_out_or_nested(urls, patterns):
    urls(*patterns)
    assert_only("W005", 'include("crm_merge.urls")')


@pytest.mark.parametrize("login", ["login", "/in/", "/in", "/in/?a=b", "https://sso.example/"])
@pytest.mark.parametrize("patterns", [[LOGIN], i18n_patterns(LOGIN)])
def test_a_login_page_is_found_however_it_is_named(settings, urls, login, patterns):
    urls(OURS, *patterns)
    settings.LOGIN_URL = login
    assert found() == {}


def test_an_admin_site_without_our_pages(urls):
    site = admin.AdminSite(name="bare")
    urls(OURS, LOGIN, path("bare/", site.urls))
    assert_only("W012", "add_to_site")

    add_to_site(site)
    urls(OURS, LOGIN, path("bare/", site.urls))
    assert found() == {}


def test_another_site_gets_every_page_of_ours_and_keeps_its_own(urls):
    from crm_merge.contacts.models import Campaign

    (site := admin.AdminSite(name="other")).register(Campaign)
    add_to_site(site)

    ours = {m for m in admin.site._registry if m.__module__.startswith("crm_merge.")}
    assert set(site._registry) == ours
    assert type(site.get_model_admin(Campaign)) is admin.ModelAdmin


def test_a_link_leads_to_a_site_that_lets_the_user_in(urls, rf):
    class Locked(admin.AdminSite):
        def has_permission(self, request):
            return request.user.is_superuser

    add_to_site(locked := Locked(name="locked"))
    urls(path("admin/", admin.site.urls), path("locked/", locked.urls))

    def link(**rights):
        request = rf.get("/")
        request.user = User(**rights)
        return links.admin_page("crm_merge_ruleset_changelist", request)

    assert link(is_superuser=True) == "/locked/crm_merge/ruleset/"
    assert link(is_staff=True) == "/admin/crm_merge/ruleset/"
    assert link() == ""


def test_the_mixin_on_a_model_that_is_not_registered():
    class GroupAdmin(MergeAdminMixin, admin.ModelAdmin):
        pass

    (message,) = GroupAdmin(Group, admin.site).check()
    assert (message.id, "register(Group)" in message.hint) == ("crm_merge.E017", True)


def test_a_broker_is_all_that_celery_needs(celery):
    celery.conf.broker_url = "memory://"
    assert found() == {}


def test_a_deployment_needs_a_broker():
    assert_only("W011", "CELERY_BROKER_URL", include_deployment_checks=True)


def test_the_manual_lists_every_check():
    source = "".join(file.read_text() for file in (ROOT / "crm_merge").rglob("*.py"))
    manual = (ROOT / "docs" / "installing.md").read_text()
    listed = set(re.findall(r"\b[EW]0\d\d\b", manual))
    for first, last in re.findall(r"E(0\d\d) to E(0\d\d)", manual):
        listed |= {f"E{number:03}" for number in range(int(first), int(last))}

    assert set(re.findall(r'"([EW]0\d\d)"', source)) == listed
