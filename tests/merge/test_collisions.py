"""Rows that the survivor cannot have twice."""

import pytest

from crm_merge import actions
from crm_merge.models import Merge
from crm_merge.queries.plans import merge_details
from tests.host import models as m
from tests.host.tools import all_rows, column, fresh, held, make, merged, refused


def test_a_clash_costs_one_row_only_and_the_journal_names_it(a, b):
    x, y = make(m.Club), make(m.Club)
    kept, folded, moved = (
        make(m.Membership, customer=customer, club=club)
        for customer, club in [(a, x), (b, x), (b, y)]
    )
    with merged(a, b):
        assert list(a.memberships.order_by("pk")) == [kept, moved]
        (drop,) = merge_details(Merge.objects.get()).folded
        assert (drop.row["id"], drop.kept["id"], drop.why) == (folded.pk, kept.pk, "identical")


def test_rows_of_two_losers_collapse_too(a, b, c):
    club = make(m.Club)
    club.members.set([b, c])
    with merged(a, b, c):
        assert column(m.Membership, "customer") == [a.pk]


def test_a_folded_rows_children_go_to_its_twin(a, b):
    club = make(m.Club)
    kept, folded = (make(m.Membership, customer=customer, club=club) for customer in (a, b))
    for membership, week in [(kept, 1), (folded, 1), (folded, 2)]:
        make(m.Attendance, membership=membership, week=week)
    with merged(a, b):
        rows = all_rows(m.Attendance).values_list("membership", "week")
        assert list(rows) == [(kept.pk, 1), (kept.pk, 2)]


def test_the_records_own_link_to_a_folded_row_goes_to_its_twin(a, b):
    kept = make(m.Alias, customer=a, name="Nan")
    b.main_alias = make(m.Alias, customer=b, name="Nan")
    b.save()
    with merged(a, b) as plan:
        assert fresh(a).main_alias_id == plan.values["main_alias"] == kept.pk


class TestDifferingRows:
    @pytest.fixture(autouse=True)
    def profiles(self, a, b):
        return make(m.Profile, customer=a, bio="old"), make(m.Profile, customer=b, bio="new")

    def test_they_hold_the_set_and_the_preview_shows_both(self, a, b, profiles):
        assert held(a, b) == [("collision", "profile")]
        (collision,) = actions.preview([a, b]).related.collisions
        assert [row["bio"] for row in collision.rows] == ["old", "new"]
        assert collision.differences == ["bio"]

    @pytest.mark.parametrize(("choice", "bio"), [("keep_survivor", "old"), ("keep_latest", "new")])
    def test_a_policy_settles_them(self, a, b, choice, bio):
        with merged(a, b, collisions={"profile": choice}):
            assert list(all_rows(m.Profile).values_list("customer", "bio")) == [(a.pk, bio)]

    def test_a_person_can_name_the_row_to_keep(self, a, b, profiles):
        with merged(a, b, collisions={"profile": {"keep": [str(profiles[1].pk)]}}):
            assert fresh(a).profile == profiles[1]

    def test_naming_both_rows_settles_nothing(self, a, b, profiles):
        both = {"profile": {"keep": [profile.pk for profile in profiles]}}
        assert held(a, b, collisions=both) == [("collision", "profile")]

    def test_an_edit_to_the_row_that_would_be_lost_voids_the_preview(self, a, b):
        choice = {"profile": "keep_survivor"}
        fingerprint = actions.preview([a, b], collisions=choice).fingerprint
        m.Profile.objects.filter(customer=b).update(bio="newer")
        assert refused(a, b, collisions=choice, fingerprint=fingerprint).code == "stale"

    @pytest.mark.parametrize("choice", [{"profil": "keep_latest"}, {"profile": "newest"}])
    def test_a_mistyped_choice_is_refused(self, a, b, choice):
        assert refused(a, b, collisions=choice).code == "bad_choice"


def test_a_registered_policy_applies_unless_a_person_chooses(a, b):
    make(m.Subscription, customer=a, plan="old")
    make(m.Subscription, customer=b, plan="new")
    with merged(a, b):
        assert column(m.Subscription, "plan") == ["new"]
    with merged(a, b, collisions={"subscription": "keep_survivor"}):
        assert column(m.Subscription, "plan") == ["old"]


def test_a_conditional_constraint_counts_only_the_rows_that_it_covers(a, b):
    make(m.Address, customer=a, city="Oslo", primary=True)
    make(m.Address, customer=b, city="Oslo")
    with merged(a, b):
        assert a.addresses.count() == 2
    make(m.Address, customer=b, city="Rome", primary=True)
    assert held(a, b) == [("collision", "addresses")]


def test_a_constraint_on_an_expression_is_seen(a, b):
    make(m.Alias, customer=a, name="Nan")
    make(m.Alias, customer=b, name="NAN")
    assert held(a, b) == [("collision", "aliases")]


def test_rows_with_a_composite_key_move_and_collapse(a, b):
    for customer, event in [(a, "gala"), (b, "gala"), (b, "fair")]:
        make(m.Seat, customer=customer, event=event)
    with merged(a, b):
        assert column(m.Seat, "pk") == [(a.pk, "fair"), (a.pk, "gala")]


class TestARowWhoseKeyIsItsLink:
    def test_its_children_follow_its_new_key(self, a, b):
        make(m.Visa, passport=make(m.Passport, customer=b))
        with merged(a, b):
            assert column(m.Visa, "passport") == column(m.Passport, "pk") == [a.pk]

    @pytest.mark.parametrize("winner", [0, 1])
    def test_the_children_of_both_end_on_the_one_kept(self, a, b, winner):
        for customer in (a, b):
            make(m.Visa, passport=make(m.Passport, customer=customer, number=customer.name))
        kept = (a, b)[winner]
        with merged(a, b, collisions={"passport": {"keep": [kept.pk]}}):
            assert column(m.Visa, "passport") == [a.pk, a.pk]
            assert column(m.Passport, "number") == [kept.name]


class TestTwoLogins:
    @pytest.fixture(autouse=True)
    def _logins(self, a, b):
        for customer in (a, b):
            customer.login = make(m.Login)
            customer.save()

    def test_they_hold_the_set(self, a, b):
        assert held(a, b) == [("collision", "login")]

    def test_an_override_settles_them(self, a, b):
        with merged(a, b, overrides={"login": {"from": b.pk}}):
            assert fresh(a).login == b.login

    @pytest.mark.parametrize(("choice", "winner"), [("keep_survivor", 0), ("keep_latest", 1)])
    def test_a_policy_settles_them(self, a, b, choice, winner):
        with merged(a, b, collisions={"login": choice}) as plan:
            assert fresh(a).login == (a, b)[winner].login
            assert plan.dropped["login"] == [(b, a)[winner].login_id]


def test_a_soft_deleting_child_is_really_folded():
    first, second = make(m.Member, email="a"), make(m.Member, email="b")
    for member in (first, second):
        make(m.Perk, member=member, name="parking")
    with merged(first, second):
        assert list(all_rows(m.Perk).values_list("member", "deleted")) == [(first.pk, False)]
