"""Sets that wait for a person, and the rules that free them."""

from datetime import date

import pytest
from django.contrib.auth.models import User

from crm_merge import actions
from crm_merge.merge.auto_merge_holds import freeing_rules
from crm_merge.models import DuplicateSet
from crm_merge.registry import get_schema
from crm_merge.sweep import periodic
from tests.host.tools import make, rule
from tests.host.topics.roles import AddressBook, BookEntry, Operator, Supporter, SupporterToken
from tests.rules.tools import records, unattended

pytestmark = [pytest.mark.django_db, pytest.mark.sqlite_in_ci]

OLD, NEW = {"company": "Oldco", "job_title": "Intern"}, {"company": "Fenwick", "job_title": "CFO"}
HELD = [
    ({}, {"is_vip": True}, ("dropped_tick", "is_vip")),
    ({"pledge": 100}, {"pledge": 25000}, ("dropped_amount", "pledge")),
    ({"balance_cents": 5}, {"balance_cents": 7}, ("dropped_amount", "balance_cents")),
    ({"remarks": "Keen"}, {"remarks": "Do not call!"}, ("dropped_refusal", "remarks")),
    ({"pledge": 5}, {"pledge": 9, "pledge_currency": "JPY"}, ("dropped_amount", "pledge")),
    (OLD, NEW, ("job_change", "company")),
]


@pytest.mark.parametrize(("own", "other", "hold"), HELD)
def test_a_set_waits_until_the_offered_rule_is_saved(own, other, hold):
    assert unattended(records(own, other)) == [hold]
    periodic.recheck_held(schema := get_schema(Supporter))
    assert DuplicateSet.objects.get().state == "held"

    offers = freeing_rules(schema.layout(), *hold)
    for offer in offers:
        assert actions.merge_all(Supporter, rules={"rules": [offer]}, dry_run=True).merged == 1
    actions.save_rules(Supporter, {"rules": offers[:1]}, name="Ours")

    assert actions.merge_all(Supporter).merged == 1


@pytest.mark.parametrize(("own", "other", "_hold"), HELD)
def test_an_approval_or_a_direct_call_takes_the_callers_word(own, other, _hold):
    actions.approve(actions.create_set(records(own, other)))

    assert actions.merge_all(Supporter).merged == 1
    assert actions.merge_many(Supporter, [records(own, other)]).merged == 1
    assert actions.merge(records(own, other)).pk


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ({"is_vip": True}, {}),
        ({"pledge": 100}, {"pledge": 0}),
        ({"pledge": 100}, {"pledge": 100}),
        ({}, {"pledge": 100, "pledge_currency": "JPY"}),
        ({"visits": 1}, {"visits": 2}),
        ({"newsletter": True}, {"newsletter": False, "do_not_email": True}),
        (OLD, {"company": "OldCo Ltd.", "job_title": "CFO"}),
        (OLD, {"company": "N/A", "job_title": "CFO"}),
        (OLD | {"created_at": date(2015, 1, 1)}, NEW | {"created_at": date(2025, 1, 1)}),
    ],
)
def test_a_set_that_loses_nothing_of_the_kind_merges(own, other):
    assert unattended(records(own, other)) == []


def test_the_same_number_in_another_currency_is_a_different_sum():
    members = records({"pledge": 100}, {"pledge": 100, "pledge_currency": "JPY"})

    assert unattended(members) == [("dropped_amount", "pledge")]


def test_entries_of_two_address_books_wait_but_those_of_one_merge():
    one, other = make(AddressBook), make(AddressBook)
    entry = {"name": "Home", "book": one}

    assert unattended(records(entry, entry, model=BookEntry)) == []
    apart = records(entry, entry | {"book": other}, model=BookEntry)
    assert unattended(apart) == [("different_parents", "book")]
    offers = freeing_rules(get_schema(BookEntry).layout(), "different_parents", "book")
    assert actions.merge_all(BookEntry, rules={"rules": offers}).merged == 1


def test_logins_never_merge_unattended():
    assert unattended(records({"username": "a"}, {"username": "b"}, model=Operator)) == [
        ("login", None)
    ]


@pytest.mark.parametrize("at", [0, 1])
def test_nor_does_a_record_that_has_a_login(at):
    rows = [{}, {}]
    rows[at]["account"] = User.objects.create_user("mira")

    assert unattended(records(*rows)) == [("login", None)]


def test_no_rule_gives_a_right_unattended():
    members = records({}, {"is_admin": True})

    assert unattended(members, rules=rule("is_admin", "any_true")) == [("privilege", "is_admin")]
    assert freeing_rules(get_schema(Supporter).layout(), "dropped_tick", "is_admin") == []


def test_a_token_does_not_move_unattended():
    members = records({}, {})
    make(SupporterToken, key="sesame", supporter=members[1])

    assert unattended(members) == [("privilege", "token")]
