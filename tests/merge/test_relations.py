"""Every kind of related row follows the survivor, and goes back on undo."""

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db.models.signals import m2m_changed

from crm_merge import actions
from tests.host import models as m
from tests.host.tools import all_rows, column, dump, fresh, held, make, merged, receiving


@pytest.mark.parametrize(
    "child",
    [
        *(m.Note, m.Protected, m.Restricted, m.Nulled, m.Defaulted, m.SetTo, m.Ignored),
        *(m.Unconstrained, m.Hidden, m.Archived, m.Profile, m.Address),
    ],
)
def test_a_child_follows_the_survivor(a, b, c, child):
    make(child, customer=b)
    make(child, customer=c)
    with merged(a, b):
        assert column(child, "customer") == [a.pk, c.pk]


def test_a_key_to_a_proxy_follows(a, b):
    make(m.ToProxy, customer_id=b.pk)
    with merged(a, m.Vip.objects.get(pk=b.pk)):
        assert column(m.ToProxy, "customer") == [a.pk]


def test_moved_rows_keep_their_dates_and_authors(a, b):
    for author in ("Kim", "Lee", "Max", "Noor"):
        make(m.Note, customer=b, author=author)
    before = list(all_rows(m.Note).values("pk", "author", "created_at", "updated_at"))
    with merged(a, b):
        assert list(a.notes.order_by("pk").values(*before[0])) == before


def test_audit_rows_can_stay(a, b):
    make(m.AuditEntry, customer=b)
    with merged(a, b):
        assert column(m.AuditEntry, "customer") == [b.pk]


class TestToField:
    @pytest.fixture(autouse=True)
    def _receipts(self, a, b):
        for customer, email in ((a, "a@example.com"), (b, "b@example.com")):
            customer.email = email
            customer.save()
            make(m.Receipt, customer=customer)

    def test_children_take_the_survivors_value(self, a, b):
        with merged(a, b):
            assert column(m.Receipt, "customer") == ["a@example.com"] * 2

    @pytest.mark.parametrize("email", ["b@example.com", "new@example.com"])
    def test_all_children_follow_a_change_of_that_value(self, a, b, email):
        with merged(a, b, overrides={"email": {"value": email}}):
            assert column(m.Receipt, "customer") == [email] * 2

    def test_clearing_that_value_is_held(self, a, b):
        assert held(a, b, overrides={"email": {"value": None}}) == [("blocked", "receipt")]

    def test_a_later_child_stays_with_the_survivor_when_the_value_goes_back(self, a, b):
        merge = actions.merge([a, b], overrides={"email": {"from": b}})
        make(m.Receipt, customer=fresh(a))
        actions.undo(merge)
        assert column(m.Receipt, "customer") == ["a@example.com", "b@example.com", "a@example.com"]

    def test_a_delete_hook_does_not_cascade_along_the_value_that_moves(self):
        first, second = make(m.Person), make(m.Person, code="B")
        make(m.Badge, person=second)
        with merged(first, second):
            assert fresh(first).badge_set.count() == 1


class TestManyToMany:
    def test_links_are_joined_without_repeats(self, a, b):
        x, y, z = (make(m.Label) for _ in range(3))
        a.labels.set([x, y])
        b.labels.set([y, z])
        with merged(a, b):
            assert list(a.labels.order_by("pk")) == [x, y, z]

    @pytest.mark.parametrize("field", ["fans", "guests", "members"])
    def test_links_from_the_other_model_are_joined(self, a, b, field):
        both, one = getattr(make(m.Club), field), getattr(make(m.Club), field)
        both.set([a, b])
        one.set([b])
        with merged(a, b):
            assert (list(both.all()), list(one.all())) == ([a], [a])

    def test_friendships_stay_mutual_and_never_join_the_survivor_to_itself(self, a, b, c):
        d = make(m.Customer)
        a.friends.set([b, c])
        b.friends.add(c, d)
        with merged(a, b):
            assert set(a.friends.all()) == {c, d}
            assert list(c.friends.all()) == list(d.friends.all()) == [a]

    def test_one_way_links_keep_their_direction(self, a, b, c):
        d = make(m.Customer)
        b.follows.set([a, c])
        d.follows.set([b])
        with merged(a, b):
            assert (list(a.follows.all()), list(a.followers.all())) == ([c], [d])

    def test_a_through_models_link_between_members_is_dropped(self):
        first, second, third = (make(m.Employee) for _ in range(3))
        second.peers.add(first, third, through_defaults={"arranged_by": second})
        with merged(first, second):
            assert (list(first.peers.all()), list(third.peers.all())) == ([third], [first])
            assert column(m.Pairing, "arranged_by") == [first.pk] * 2

    def test_receivers_hear_of_moved_links(self, a, b):
        label, heard = make(m.Label), []
        b.labels.add(label)

        def listen(action, instance, pk_set, **_):
            heard.append((action, instance.pk, pk_set))

        with receiving(m2m_changed, listen, m.Customer.labels.through):
            actions.merge([a, b])
        assert heard[2:] == [("post_remove", b.pk, {label.pk}), ("post_add", a.pk, {label.pk})]


class TestGeneric:
    @pytest.mark.parametrize("child", [m.Comment, m.Bookmark])
    def test_only_rows_about_the_loser_move(self, a, b, child):
        ours = make(child, about=b)
        other = make(child, about=make(m.Label, pk=b.pk))
        with merged(a, b):
            assert fresh(ours).about == a
            assert fresh(other).about == other.about

    def test_a_row_that_names_a_proxy_moves(self, a, b):
        proxy = ContentType.objects.get_for_model(m.Vip, for_concrete_model=False)
        make(m.Comment, content_type=proxy, object_id=b.pk)
        with merged(a, b):
            assert column(m.Comment, "object_id") == [a.pk]

    def test_identical_rows_collapse(self, a, b):
        for about, folder in ((a, "x"), (b, "x"), (b, "y")):
            make(m.Bookmark, about=about, folder=folder)
        with merged(a, b):
            assert [(row.about, row.folder) for row in all_rows(m.Bookmark)] == [(a, "x"), (a, "y")]

    def test_a_records_own_generic_key_comes_whole_from_one_record(self, a):
        label = make(m.Label, pk=a.pk + 100)
        first = make(m.Reminder, content_type=ContentType.objects.get_for_model(a))
        with merged(first, make(m.Reminder, about=label)):
            assert fresh(first).object_id is None

    def test_a_generic_link_between_members_is_cleared(self):
        second = make(m.Reminder)
        first = make(m.Reminder, about=second)
        with merged(first, second):
            assert (fresh(first).content_type, fresh(first).object_id) == (None, None)


def link(record, **values):
    type(record).objects.filter(pk=record.pk).update(**values)


class TestLinksBetweenRecords:
    def test_reports_move_and_the_survivor_does_not_report_to_itself(self, a, b, c):
        link(a, boss=b)
        link(c, boss=b)
        with merged(a, b) as plan:
            assert (fresh(a).boss, fresh(c).boss) == (None, a)
            assert plan.decisions["boss"].discarded == [b.pk]

    def test_the_survivor_takes_the_losers_place_in_the_tree(self, a, b, c):
        link(a, boss=b)
        link(b, boss=c)
        with merged(a, b):
            assert fresh(a).boss == c

    @pytest.mark.parametrize("upwards", [True, False])
    def test_no_loop_forms_through_others(self, a, b, c, upwards):
        d = make(m.Customer)
        low, high = (a, b) if upwards else (b, a)
        link(low, boss=c)
        link(c, boss=d)
        link(d, boss=high)
        with merged(a, b):
            assert (fresh(a).boss, fresh(c).boss, fresh(d).boss) == (None, d, a)

    def test_no_loop_forms_between_two_sets_of_one_batch(self, a, b, c):
        d = make(m.Customer)
        link(a, boss=d)
        link(c, boss=b)
        before = dump()
        run = actions.merge_many(m.Customer, [[a.pk, b.pk], [c.pk, d.pk]])
        assert (run.merged, fresh(a).boss, fresh(c).boss) == (2, c, None)
        actions.undo(run)
        assert dump() == before

    def test_sets_that_form_one_long_chain_all_merge(self):
        sets, boss = [], None
        for _ in range(12):
            sets.append([make(m.Customer), boss := make(m.Customer, boss=boss)])
        assert actions.merge_many(m.Customer, sets).merged == 12
        assert column(m.Customer, "boss") == [None, *column(m.Customer, "pk")[:-1]]

    def test_a_typed_link_cannot_make_a_loop(self, a, b, c):
        link(c, boss=b)
        assert held(a, b, overrides={"boss": {"value": c.pk}}) == [("invalid", "boss")]

    def test_a_root_that_is_its_own_parent_stays_so(self, a, b):
        link(a, boss=a)
        link(b, boss=a)
        with merged(a, b):
            assert fresh(a).boss == a

    def test_a_mutual_link_with_an_outsider_is_kept(self, a, b, c):
        link(b, spouse=c)
        link(c, spouse=b)
        with merged(a, b):
            assert (fresh(a).spouse, fresh(c).spouse) == (c, a)

    def test_a_one_to_one_link_can_take_the_place_of_one_between_members(self, a, b, c):
        link(b, spouse=a)
        link(c, spouse=b)
        with merged(a, b):
            assert (fresh(a).spouse, fresh(c).spouse) == (None, a)

    def test_other_records_are_never_folded_together(self, a, b, c):
        link(c, spouse=a)
        make(m.Customer, name=c.name, spouse=b)
        choice = {"spouse_of": "keep_survivor"}
        assert held(a, b, collisions=choice) == [("blocked", "spouse_of")]

    def test_deleting_a_loser_does_not_cascade_to_a_member_below_it(self):
        top = make(m.Person)
        middle = make(m.Person, mentor=top)
        bottom = make(m.Person, mentor=middle)
        with merged(bottom, middle, top):
            assert column(m.Person, "mentor") == [None]

    def test_a_child_that_names_two_members_keeps_both_keys(self, a, b):
        referral = make(m.Referral, giver=a, taker=b)
        with merged(a, b):
            assert (fresh(referral).giver, fresh(referral).taker) == (a, a)

    def test_a_child_whose_check_forbids_that_holds_the_set(self, a, b):
        make(m.Dispute, claimant=a, defendant=b)
        assert held(a, b) == [("blocked", "claims")]

    def test_links_between_two_sets_of_one_batch_collapse(self, a, b, c):
        d = make(m.Customer)
        a.friends.add(d)
        b.friends.add(c)
        before = dump()
        run = actions.merge_many(m.Customer, [[a.pk, b.pk], [c.pk, d.pk]])
        assert (run.merged, list(a.friends.all()), list(c.friends.all())) == (2, [c], [a])
        actions.undo(run)
        assert dump() == before
