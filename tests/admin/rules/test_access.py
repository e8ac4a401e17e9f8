"""Every route, for those who may not use it and for an admin of another scope."""

from types import ModuleType

import pytest
from django.contrib.admin import AdminSite, site
from django.test import Client
from django.urls import path

from crm_merge import actions
from crm_merge.admin import add_to_site
from crm_merge.models import RuleSet, RuleVersion
from tests.admin.rules.driving import Editor, soup_of, table_of, url, words
from tests.host.models import Account, Tenant
from tests.host.tools import PERMISSIONS, make, make_user, rule

pytestmark = pytest.mark.sqlite_in_ci

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def routes(db):
    """An address for each route, on a rule set with two versions and markup in every name."""
    first = {"tags": {MARKUP: ["name"]}, "rules": [{"tag": MARKUP, "strategy": "append"}]}
    where = [{"field": "owner", "not_in": [MARKUP]}]
    second = rule("email", "fill_if_empty", name=MARKUP, where=where, hold_if_different=True)
    old = actions.save_rules(Account, first, name=MARKUP).latest_version()
    stored = actions.save_rules(Account, first | second, name=MARKUP, note=MARKUP)
    return {
        "ruleset_changelist": url("ruleset_changelist"),
        "ruleset_add": url("ruleset_add") + "?model=host.Account",
        "ruleset_shortfalls": url("ruleset_shortfalls") + "?model=host.Account",
        "ruleset_offer": url("ruleset_offer"),
        "ruleset_change": url("ruleset_change", stored.pk),
        "ruleset_history": url("ruleset_history", stored.pk),
        "ruleset_compare": url("ruleset_compare", stored.pk) + "?from=1&to=2",
        "ruleset_delete": url("ruleset_delete", stored.pk),
        "ruleversion_change": url("ruleversion_change", old.pk),
        "ruleversion_restore": url("ruleversion_restore", old.pk),
    }


def readable(routes):
    redirects = ("ruleversion_restore", "ruleset_offer")
    return [address for name, address in routes.items() if name not in redirects]


def activity(tenant_name, name):
    """An overridden merge, a held set and an open set, all of one tenant."""
    tenant = make(Tenant, name=tenant_name)

    def pair(*emails):
        return [make(Account, tenant=tenant, name=name, email=email) for email in emails]

    actions.merge(pair("", ""), overrides={"owner": {"value": name}})
    differing = actions.create_set(pair("a@example.org", "b@example.org"))
    assert actions.merge_many(Account, [differing.member_pks()]).held == 1
    return actions.create_set(pair("", ""))


def appending_names(client):
    editor = Editor(client, RuleSet.objects.get()).press("add-rule").press("pick:name")
    return editor.fill("part-strategy", "append").press("view:impact")


def test_these_tests_know_every_route(routes):
    names = {pattern.name for pattern in site.get_model_admin(RuleSet).get_urls()}

    assert names == {f"crm_merge_{name}" for name in routes}


@pytest.mark.parametrize("method", ["get", "post"])
@pytest.mark.parametrize("who", ["anonymous", "not staff"])
def test_outsiders_are_sent_to_log_in(client, routes, method, who):
    if who == "not staff":
        client.force_login(make_user("ben", "configure"))

    for address in routes.values():
        assert getattr(client, method)(address).url.startswith("/admin/login/")


@pytest.mark.parametrize("method", ["get", "post"])
def test_staff_with_every_other_permission_are_refused(client, routes, method):
    client.force_login(make_user("ben", *set(PERMISSIONS) - {"configure"}, is_staff=True))

    assert {getattr(client, method)(address).status_code for address in routes.values()} == {403}
    assert RuleVersion.objects.count() == 2
    assert routes["ruleset_changelist"] not in client.get("/admin/").text


def test_a_post_needs_the_csrf_token(admin, routes):
    (client := Client(enforce_csrf_checks=True)).force_login(admin)

    assert {client.post(address).status_code for address in routes.values()} == {403}


def test_no_page_shows_or_counts_another_scopes_records(admin, client, routes):
    def everything():
        pages = [
            words(soup_of(client.get(address)).select_one(".studio"))
            for address in readable(routes)
        ]
        return [*pages, appending_names(client).press("try").text("#impact-view")]

    activity("north", "Ours")
    before = everything()
    hidden = activity("south", "Theirs")

    assert everything() == before
    assert "Ours, Ours" in before[-1]
    tried = appending_names(client).fill("trial", str(hidden.pk)).press("try")
    assert "No set with that number" in tried.text("#trial")


def test_a_linked_record_that_the_admin_may_not_see_is_not_named(edit):
    editor, tenant = edit(rule("parent", "do_not_merge"), Account), make(Tenant, name="north")
    private = make(Account, tenant=tenant, name="Secret", owner="private")
    actions.create_set([make(Account, tenant=tenant), make(Account, tenant=tenant, parent=private)])

    editor.press("remove:rule-0").press("view:impact").press("try")

    assert "hidden from you" in table_of(editor.soup.select_one("#changed-fields"))[0][-1]
    assert "Secret" not in editor.response.text


def test_a_draft_is_good_only_for_the_user_who_made_it(edit, client):
    editor = edit({})
    client.force_login(make_user("ben", "configure", is_staff=True))

    assert client.post(editor.url, editor.values).status_code == 400


def test_markup_in_names_tags_titles_and_values_stays_text(admin, client, routes):
    activity("north", MARKUP)
    pages = [soup_of(client.get(address)) for address in readable(routes)]
    editor = Editor(client, routes["ruleset_change"])
    for command in ("open:rule-0", "open:tag-0", "view:fields", "view:rules", "remove:rule-0"):
        pages.append(editor.press(command).soup)
    pages.append(appending_names(client).press("try").soup)

    for page in pages:
        assert not page.select("img[onerror]")
        assert MARKUP in page.get_text()


@pytest.mark.parametrize("key", ["0", "x", "9" * 30])
def test_an_address_that_names_nothing_is_not_found(admin, client, key):
    names = ["ruleset_change", "ruleset_history", "ruleset_delete", "ruleversion_change"]
    addresses = [url(name, key) for name in names] + [
        f"{url('ruleset_add')}?model={key}",
        f"{url('ruleset_add')}?model=host.Account&start={key}",
        f"{url('ruleset_shortfalls')}?model={key}",
    ]

    assert {client.get(address).status_code for address in addresses} == {404}


def test_the_pages_stay_within_a_custom_admin_site(admin, client, routes, settings):
    add_to_site(office := AdminSite(name="office"))
    settings.ROOT_URLCONF = urls = ModuleType("urls")
    urls.urlpatterns = [path("admin/", site.urls), path("office/", office.urls)]
    routes = {name: address.replace("/admin/", "/office/") for name, address in routes.items()}

    for address in readable(routes):
        assert '="/admin/' not in str(soup_of(client.get(address)))
    assert Editor(client, routes["ruleset_change"]).press("save").url.startswith("/office/")
    assert client.post(routes["ruleversion_restore"]).url.startswith("/office/")
