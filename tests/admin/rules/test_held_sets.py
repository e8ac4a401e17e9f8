"""Sets that wait for a person: their reasons, the rules that free them, and the editor's count."""

import json
from io import StringIO

import pytest
from django.core.management import call_command

from crm_merge import actions
from crm_merge.actions import runs
from crm_merge.contacts.models import Contact
from crm_merge.models import RuleSet, Run
from crm_merge.registry import get_schema
from crm_merge.runs import held_reasons
from tests.admin.rules.driving import Editor, account_pair, saved, soup_of, url, words
from tests.api.tools import Api
from tests.host.models import Account
from tests.host.tools import make, make_user, rule
from tests.runs.tools import store

pytestmark = [pytest.mark.usefixtures("meaningful", "broker"), pytest.mark.sqlite_in_ci]

TICKS = ({"is_partner": False}, {"is_partner": True})
AMOUNTS = ({"discount": "5"}, {"discount": "7.25"})
TICK, AMOUNT = (
    "Is partner: A tick would be dropped",
    "Discount: A different amount would be dropped",
)
KEEP_TICK = rule("is_partner", "any_true", name="Is partner")


@pytest.fixture(autouse=True)
def waiting(meaningful, db):
    """Two sets that drop a tick, one that drops an amount too, and one that merges."""
    both = [tick | amount for tick, amount in zip(TICKS, AMOUNTS, strict=True)]
    return [account_pair(*extras) for extras in (TICKS, TICKS, both, ({}, {}))]


@pytest.fixture
def bo(db, client):
    user = make_user("bo", "configure", "merge_in_bulk", tenants=["north"], is_staff=True)
    client.force_login(user)
    return user


def reasons_on(client, run):
    return soup_of(client.get(f"/dedupe/runs/{run.pk}/")).select_one("[aria-labelledby=why]")


def open_offer(client, run):
    return Editor(client, client.get(reasons_on(client, run).select_one("a")["href"]).url)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_runs_page_counts_a_set_under_each_of_its_reasons(client, bo, dry_run):
    rows = reasons_on(client, actions.merge_all(Account, dry_run=dry_run)).select("tbody tr")

    assert [(words(row.p), words(row.select_one(".number"))) for row in rows] == [
        (TICK, "3 2 for this alone"),
        (AMOUNT, "1 0 for this alone"),
    ]


def test_each_offer_frees_the_sets_that_have_no_other_reason():
    tick, _amount = held_reasons.reasons(actions.merge_all(Account, dry_run=True))

    assert len(tick.offers) > 1
    for offer in tick.offers:
        run = actions.merge_all(Account, dry_run=True, rules={"rules": [offer.rule]})
        assert run.held == 3 - tick.only_reason


@pytest.mark.parametrize("stored", [False, True])
def test_an_offer_opens_in_the_editor_and_once_saved_the_next_run_merges(client, bo, stored):
    before = rule("paid", "sum") if stored else {"rules": []}
    if stored:
        actions.save_rules(Account, before, name="House")
    editor = open_offer(client, run := actions.merge_all(Account))
    assert (editor.text("#released dd"), editor.text("#held dd")) == ("2", "1 of 3")
    assert RuleSet.objects.count() == stored

    editor.press("save")

    assert editor.url == f"/dedupe/runs/{run.pk}/"
    assert "A rule now decides this field" in editor.text(".reasons")
    assert saved() == {"rules": before["rules"] + KEEP_TICK["rules"]}
    assert (actions.merge_all(Account).merged, Run.objects.latest("pk").held) == (2, 1)


def test_a_run_with_its_own_rule_set_offers_to_edit_that_one(client, bo, broker):
    actions.save_rules(Account, {}, name="House")
    nightly = actions.save_rules(Account, {}, name="Nightly", activate=False)
    run = actions.merge_all(Account, rules=nightly)

    open_offer(client, run).press("save")
    retry = actions.retry_run(run)
    broker.deliver_all()

    assert nightly.latest_version().document == KEEP_TICK
    assert Run.objects.get(pk=retry.pk).merged == 2


def test_a_change_of_job_is_freed_by_one_rule_that_keeps_the_job_together(client, bo):
    jobs = [("Quill", "Buyer"), ("Harbour Foods", "Director")]
    store(Contact, [[make(Contact, last_name="Holt", company=c, title=t) for c, t in jobs]])

    open_offer(client, actions.merge_all(Contact)).press("save")

    assert actions.merge_all(Contact).merged == 1
    assert Contact.objects.values_list("company", "title").get() == jobs[1]


def test_rules_given_in_code_cannot_be_edited(client, bo):
    reasons = reasons_on(client, actions.merge_all(Account, rules=rule("paid", "sum")))

    assert not reasons.select("a")
    assert "ask a developer" in words(reasons)


def test_someone_who_may_not_configure_is_told_whom_to_ask(client):
    client.force_login(make_user("cy", "review", tenants=["north"], is_staff=True))

    reasons = reasons_on(client, actions.merge_all(Account))

    assert reasons.select(".offers li")
    assert not reasons.select("a")
    assert "ask an administrator" in words(reasons)


@pytest.mark.parametrize("change", ["offer=9", "offer=x", "hold=login", "field=api_token", "run=0"])
def test_an_offer_that_was_never_made_is_not_found(client, bo, change):
    link = reasons_on(client, actions.merge_all(Account)).select_one("a")["href"]

    assert client.get(f"{link}&{change}", follow=True).status_code == 404


def test_sets_and_runs_that_a_user_may_not_see_do_not_count(client, bo, waiting):
    run = actions.merge_all(Account, user=bo)
    Account.objects.filter(pk__in=waiting[2].member_pks()).update(owner="private")

    assert [(r["field"], r["sets"]) for r in Api(bo).get(f"runs/{run.pk}/")["reasons"]] == [
        ("is_partner", 2)
    ]
    assert "Discount" not in words(reasons_on(client, run))
    assert (
        client.get(url("ruleset_offer"), {"run": actions.merge_all(Account).pk}).status_code == 404
    )


def test_the_api_gives_the_reasons_and_the_rules(bo):
    tick, amount = Api(bo).get(f"runs/{actions.merge_all(Account).pk}/")["reasons"]

    assert (tick["code"], tick["sets"], tick["only_reason"]) == ("dropped_tick", 3, 2)
    assert [tick["offers"][0]["rule"]] == KEEP_TICK["rules"]
    assert amount["message"] == AMOUNT


def test_the_command_prints_a_rule_that_can_be_added_as_it_is():
    call_command("dedupe", "merge", "--all", "--model", "host.Account", stdout=(out := StringIO()))
    lines = [line.strip() for line in out.getvalue().splitlines()]
    printed = [
        json.loads(lines[lines.index(h) + 2]) for h in (f"{TICK} (3 sets)", f"{AMOUNT} (1 set)")
    ]

    actions.save_rules(Account, {"rules": printed}, name="House")

    assert actions.merge_all(Account).merged == 3


def test_the_email_groups_the_reasons_and_quotes_no_record(
    broker,
    mailoutbox,
    django_capture_on_commit_callbacks,
):
    account_pair({"Mira Holt": False}, {"Mira Holt": True})
    with django_capture_on_commit_callbacks(execute=True):
        runs.start_run(get_schema(Account), user=None, notify=["ops@example.org"])
        broker.deliver_all()

    (body,) = (message.body for message in mailoutbox)
    assert f"- {TICK} (3 sets)\n  This rule would free them: " in body
    assert f"- {AMOUNT} (1 set)" in body
    assert not any(value in body for value in ("Mira", "Quill", "7.25"))


def test_the_editor_counts_the_sets_that_a_run_holds(edit, waiting):
    approved = waiting[0]
    actions.approve(approved, fingerprint=actions.preview_set(approved).fingerprint)
    editor = edit({}, Account).press("view:impact")

    assert editor.text("#held dd") == f"{actions.merge_all(Account, dry_run=True).held} of 4"
    assert editor.text("#held dd") == "2 of 4"
    assert not editor.fill("trial", str(approved.pk)).press("try").text("#trial .warning")
    said = editor.fill("trial", str(waiting[1].pk)).press("try").text("#trial .warning")
    assert said.startswith("Waits for a person: Is partner is ticked")
