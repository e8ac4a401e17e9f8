import io
import json
import re

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from playwright.sync_api import expect

from crm_merge.actions.match_rules import match_rules, save_match_rules
from crm_merge.contacts.models import Contact
from crm_merge.jobs import leases
from crm_merge.models import MatchSetup, Scan
from crm_merge.registry import get_schema
from tests.host.models import Device
from tests.host.tools import make_user
from tests.matching.tools import MIRA, TOM, add, live_members, pks
from tests.merge_rules.matching.people import RULES

pytestmark = [pytest.mark.django_db, pytest.mark.sqlite_in_ci]

MODELS = "/admin/crm_merge/matchsetup/"
EDIT = f"{MODELS}contacts.contact/"
SCANS = "/admin/crm_merge/scan/"
CUSTOM = {
    "fields": [{"field": "email", "kind": "email", "weight": 2, "ignore": ["a@a.example", "@b"]}],
    "exact": [{"fields": ["external_id"], "name": "<b>Same id</b>"}],
    "thresholds": {"certain": 99.5, "likely": 70, "possible": 30},
    "on_save": "block",
    "on_save_confidence": "certain",
}


def as_shown(client, query="", **changes):
    """What a browser would post from the page."""
    context = client.get(EDIT + query).context
    editor, changes = context["editor"], {"based_on": context["based_on"]} | changes
    shown = [editor.settings]
    for formset in (editor.fields, editor.exact):
        shown += [formset.management_form, *formset]
    values = {field.html_name: field.value() for form in shown for field in form}
    return {name: value for name, value in values.items() if value is not None} | changes


def test_contacts_are_matched_on_all_their_details_with_no_set_up():
    def kinds(document):
        return {entry["field"]: entry["kind"] for entry in document["fields"]}

    assert kinds(match_rules(Contact)).items() >= kinds(RULES.to_dict()).items()
    assert kinds(match_rules(Contact))["other_phone"] == "phone"


@pytest.mark.parametrize("url", [MODELS, EDIT, f"{EDIT}scan/", f"{EDIT}versions/", SCANS])
def test_the_pages_need_the_permission_to_configure(client, url):
    assert client.post(url).status_code == 302
    client.force_login(make_user("reviewer", "review", "merge", is_staff=True))

    assert (client.get(url).status_code, client.post(url).status_code) == (403, 403)
    assert not Scan.objects.exists()


@pytest.mark.parametrize("document", [None, CUSTOM])
def test_saving_the_page_as_shown_changes_nothing(admin_client, document):
    save_match_rules(Contact, document)
    before = match_rules(Contact)

    assert admin_client.post(EDIT, as_shown(admin_client)).status_code == 302
    assert match_rules(Contact) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"likely": 5}, "rising from possible"),
        ({"fields-1-field": "first_name"}, "listed twice"),
        ({"fields-0-field": "password"}, "Select a valid choice"),
    ],
)
def test_bad_rules_are_refused_with_the_cause(admin_client, change, message):
    assert message in admin_client.post(EDIT, as_shown(admin_client, **change)).text
    assert not MatchSetup.objects.exists()


def test_a_field_that_has_gone_is_shown_and_can_be_removed(admin_client):
    document = RULES.to_dict() | {"exact": [{"fields": ["fax"]}]}
    MatchSetup.objects.create(content_type=get_schema(Contact).content_type, document=document)
    assert "fax" in admin_client.get(MODELS).text
    assert "fax (no longer exists)" in admin_client.get(EDIT).text

    admin_client.post(EDIT, as_shown(admin_client, **{"exact-0-DELETE": "on"}))

    assert match_rules(Contact)["exact"] == []


def test_the_rules_can_go_back_to_the_proposal(admin_client):
    proposed = match_rules(Contact)
    save_match_rules(Contact, CUSTOM)

    admin_client.post(EDIT, {"_reset": "1"})

    assert match_rules(Contact)["fields"] == proposed["fields"]


def test_a_double_click_starts_one_scan(admin_client):
    admin_client.post(f"{EDIT}scan/")

    assert "under way" in admin_client.post(f"{EDIT}scan/", follow=True).text
    assert "Waiting for a worker" in admin_client.get(SCANS).text
    assert Scan.objects.count() == 1


def test_a_scans_totals_are_hidden_from_a_user_who_sees_only_some_records(client, admin_client):
    kind = get_schema(Device).content_type
    scan = Scan.objects.create(content_type=kind, state="done", records=777, sets_created=888)
    urls = [MODELS, SCANS, "/dedupe/api/scans/", f"/dedupe/api/scans/{scan.pk}/"]
    client.force_login(make_user("ana", "configure", is_staff=True))

    def totals(page):
        assert page.status_code == 200
        return re.findall(r"[ :>](777|888)[ ,<&]", page.text)

    assert [totals(admin_client.get(url)) for url in urls] == [["777", "888"]] * 4
    assert [totals(client.get(url)) for url in urls] == [[]] * 4


def test_a_scan_whose_process_has_died_says_so(admin_client):
    kind = get_schema(Contact).content_type
    Scan.objects.create(content_type=kind, state="running", lease="a", lease_until=leases.expiry())
    assert "Nothing is working on it" not in admin_client.get(MODELS).text
    Scan.objects.update(lease_until=timezone.now())
    assert "Nothing is working on it" in admin_client.get(MODELS).text


def rules_command(*arguments):
    out = io.StringIO()
    call_command("dedupe", "rules", *arguments, "--model", "contacts.Contact", stdout=out)
    return out.getvalue()


def test_dump_and_load_carry_the_match_rules(tmp_path):
    save_match_rules(Contact, CUSTOM)
    (tmp_path / "rules.json").write_text(rules_command("dump"))
    MatchSetup.objects.all().delete()

    rules_command("load", str(tmp_path / "rules.json"))

    assert match_rules(Contact) == CUSTOM


@pytest.mark.parametrize(
    ("matching", "message"),
    [({"exact": [{"fields": ["fax"]}]}, "'fax'"), ({"on_save": "warn"}, "alert"), (3, "an object")],
)
def test_loading_bad_match_rules_names_the_cause(tmp_path, matching, message):
    (tmp_path / "rules.json").write_text(json.dumps({"matching": matching}))

    with pytest.raises(CommandError, match=message):
        rules_command("load", str(tmp_path / "rules.json"))


def test_an_admin_adds_an_exact_rule_and_watches_a_worker_scan(page, log_in, admin_user, worker):
    pair = add(MIRA | {"external_id": "A7"}, TOM | {"external_id": "A7"})
    log_in(admin_user)
    page.goto(EDIT)

    page.get_by_role("button", name="Add an exact rule").click()
    page.get_by_label("Fields that must all be the same").last.select_option("external_id")
    page.get_by_role("button", name="Save and scan").click()

    expect(page.get_by_text("2 records, 1 new set")).to_be_visible(timeout=60_000)
    assert live_members() == [pks(*pair)]


def test_the_contact_admin_alerts_and_then_saves_anyway(page, log_in, admin_user):
    Contact.objects.create(**MIRA)
    log_in(admin_user)
    page.goto("/admin/contacts/contact/add/")
    for name, value in MIRA.items():
        page.fill(f"#id_{name}", value)

    page.click("[name=_save]")
    expect(page.locator(".duplicate-alert").get_by_role("link", name="Mira Voss")).to_be_visible()
    page.get_by_label("Save anyway").check()
    page.click("[name=_save]")

    expect(page.get_by_text("was added successfully")).to_be_visible()
    assert [len(members) for members in live_members()] == [2]
