"""Match rules have versions, notice a second editor, and show their effect before a save."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from playwright.sync_api import expect

from crm_merge import actions
from crm_merge.actions.match_rules import (
    match_rule_versions,
    match_rules,
    preview_match_rules,
    save_match_rules,
)
from crm_merge.contacts.models import Contact
from crm_merge.errors import Refused
from crm_merge.matching import rule_impact
from crm_merge.models import DuplicateSet, MatchSetup
from crm_merge.registry import get_schema
from tests.host.models import Account, Tenant
from tests.host.tools import make_user
from tests.matching.test_admin import CUSTOM, EDIT, as_shown
from tests.matching.tools import MIRA, TOM, add
from tests.merge_rules.matching.people import person

pytestmark = [pytest.mark.django_db, pytest.mark.sqlite_in_ci]

OWNER = {"field": "owner", "kind": "value", "must": "not_differ"}


def numbers():
    return [version.number for version in match_rule_versions(Contact)]


def test_each_change_is_a_version_and_a_repeat_is_none(admin_user):
    first = save_match_rules(Contact, CUSTOM, note="Stricter", user=admin_user)

    assert save_match_rules(Contact, CUSTOM) is None
    assert save_match_rules(Contact, None).document is None
    assert numbers() == [2, 1]
    assert (first.note, first.created_by, first.on_save) == ("Stricter", admin_user, "block")


def test_a_second_admin_is_shown_the_first_ones_change_and_may_then_replace_it(admin_client):
    second = as_shown(admin_client, likely=75)
    admin_client.post(EDIT, as_shown(admin_client, possible=33))

    refused = admin_client.post(EDIT, second)

    assert "admin saved version 1 while you were editing." in refused.text
    assert "from “20” to “33”" in refused.text
    assert match_rules(Contact)["thresholds"] == {"certain": 99, "likely": 60, "possible": 33}

    admin_client.post(EDIT, second | {"based_on": refused.context["based_on"]})

    assert match_rules(Contact)["thresholds"] == {"certain": 99, "likely": 75, "possible": 20}
    assert numbers() == [2, 1]


def test_neither_an_error_nor_a_look_at_the_effect_hides_a_conflict(admin_client):
    second = as_shown(admin_client)
    save_match_rules(Contact, CUSTOM)

    for change in ({"likely": 5}, {"_effect": "1"}):
        assert admin_client.post(EDIT, second | change).context["based_on"] == 0
    assert "Someone saved version 1" in admin_client.post(EDIT, second | {"_reset": "1"}).text


def test_an_earlier_version_is_listed_and_restored(admin_client):
    save_match_rules(Contact, CUSTOM)
    save_match_rules(Contact, None)

    listed = admin_client.get(f"{EDIT}versions/").text
    admin_client.post(EDIT, as_shown(admin_client, "?version=1"))

    assert "&lt;b&gt;Same id" in listed
    assert match_rules(Contact) == CUSTOM
    assert match_rule_versions(Contact).first().note == "Restored version 1"


@pytest.mark.parametrize(
    "document",
    [{}, {"on_save": "block"}, {"fields": [{"field": "email", "kind": "email", "weight": 0}]}],
)
def test_rules_that_compare_nothing_cannot_be_saved(document):
    with pytest.raises(Refused, match="compare nothing"):
        save_match_rules(Contact, document)

    assert not MatchSetup.objects.exists()


def test_removing_every_row_on_the_page_is_refused(admin_client):
    removed = {f"fields-{at}-DELETE": "on" for at in range(len(match_rules(Contact)["fields"]))}

    assert "compare nothing" in admin_client.post(EDIT, as_shown(admin_client, **removed)).text


def test_rules_stored_before_there_were_versions_become_version_1(admin_user):
    document = {"fields": CUSTOM["fields"], "exact": CUSTOM["exact"]}
    stored = {"document": document, "on_save": "block", "changed_by": admin_user}
    MatchSetup.objects.create(content_type=get_schema(Contact).content_type, **stored)
    MatchSetup.objects.create(content_type=get_schema(Account).content_type)

    migration = import_module("crm_merge.migrations.0003_fill_new_fields")
    migration.add_first_versions(apps, connection.schema_editor())

    (first,) = match_rule_versions(Contact)
    assert (first.document, first.on_save, first.created_by) == (document, "block", admin_user)
    assert not match_rule_versions(Account)
    assert save_match_rules(Contact, None, based_on=1).number == 2


@pytest.fixture
def stricter():
    """Rules that close one set, shrink one, strengthen one, leave one, and find a new one."""
    ana = person("Ana Roth", email="ana@c.example")
    add(MIRA | {"owner": "a"}, MIRA | {"owner": "b"})
    add(TOM | {"owner": "a"}, TOM | {"owner": "a"}, TOM | {"owner": "b"})
    add(*[person("Cy Lindqvist", external_id="C1")] * 2, ana, ana)
    add(person("Ben Okoro", external_id="B1"), person("Eva Marsh", external_id="B1"))
    actions.scan(Contact)
    document = match_rules(Contact)
    return document | {"fields": [*document["fields"], OWNER], "exact": CUSTOM["exact"]}


def counts(found):
    return {str(outcome): len(changes) for outcome, changes in found.changes.items()}


def test_the_effect_is_what_the_scan_then_does(stricter):
    before = list(DuplicateSet.objects.values())

    found = preview_match_rules(Contact, stricter)

    assert counts(found) == {"closed": 1, "regrouped": 1, "stronger": 1, "same": 1, "new": 1}
    assert (list(DuplicateSet.objects.values()), numbers()) == (before, [])
    save_match_rules(Contact, stricter)
    scan = actions.scan(Contact)
    assert (scan.sets_closed, scan.sets_created) == (1, 1)
    assert counts(preview_match_rules(Contact, stricter)) == {"same": 4}


def test_in_a_large_table_only_todays_sets_are_judged(stricter, monkeypatch):
    monkeypatch.setattr(rule_impact, "SCANNED_WHOLE", 5)

    found = preview_match_rules(Contact, stricter)

    assert counts(found) == {"closed": 1, "regrouped": 1, "stronger": 1, "same": 1}
    assert not found.complete


def test_the_effect_leaves_out_records_that_the_user_may_not_see():
    for tenant in (Tenant.objects.create(name=name) for name in ("north", "south")):
        for values in ({"name": "Mira Voss", "email": "mira@a.example"}, {"owner": "ana"}):
            Account.objects.bulk_create(Account(tenant=tenant, **values) for _ in range(2))
    actions.scan(Account)
    user = make_user("ana", "configure", tenants=["north"])

    found = preview_match_rules(Account, {"exact": [{"fields": ["owner"]}]}, user=user)

    assert (counts(found), found.total) == ({"closed": 1, "new": 1}, 1)


def test_the_page_shows_the_effect_as_a_rule_is_edited(page, log_in, admin_user):
    add(MIRA | {"owner": "a"}, MIRA | {"owner": "b"})
    actions.scan(Contact)
    log_in(admin_user)
    page.goto(EDIT)

    page.get_by_role("button", name="Add a field").click()
    for label, value in zip(("Field", "Compared as", "Condition"), OWNER.values(), strict=True):
        page.get_by_label(label, exact=True).last.select_option(value)

    expect(page.locator("#effect")).to_contain_text("Sets that are closed: 1")
    expect(page.locator("#effect").get_by_role("link", name="Mira Voss")).to_be_visible()
    assert numbers() == []
