"""Every kind of model: keys, inheritance, soft deletion and code of its own."""

from datetime import date

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.db.models.signals import post_delete, post_save, pre_delete
from django.test.utils import CaptureQueriesContext

import crm_merge
from crm_merge import MergeRefused, RecordMergedAway, actions, merge_in_progress, registry, signals
from crm_merge.models import Merge
from tests.host import models as m
from tests.host.tools import (
    all_rows,
    column,
    dump,
    fresh,
    held,
    make,
    make_user,
    merged,
    receiving,
    refused,
)


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (m.Device, [{}, {}]),
        (m.Product, [{"sku": "a/1"}, {"sku": "A/1 %s"}]),
        (m.Holiday, [{"day": date(2024, 1, 1)}, {"day": date(2024, 1, 2)}]),
        (m.Slot, [{"room": "A", "hour": 9}, {"room": "A", "hour": 10}]),
    ],
)
def test_any_kind_of_primary_key(model, keys):
    first, second = make(model, **keys[0]), make(model, **keys[1], name="filled")
    with merged(first, second):
        assert column(model, "name") == ["filled"]
        assert actions.resolve(model, second.pk) == first.pk
        assert (Merge.objects.get().survivor, Merge.objects.get().losers) == (first.pk, [second.pk])


def test_children_of_a_uuid_key_follow():
    first, second = make(m.Device), make(m.Device)
    make(m.Reading, device=second)
    bookmark = make(m.Bookmark, about=second)
    with merged(first, second):
        assert (column(m.Reading, "device"), fresh(bookmark).about) == ([first.pk], first)


def test_an_ordinary_field_called_id_is_merged_like_any_other():
    first, second = make(m.Product, sku="1"), make(m.Product, sku="2", id=7)
    make(m.Stock, product=second)
    with merged(first, second):
        assert (fresh(first).id, column(m.Stock, "product")) == (7, ["1"])


def test_users_themselves_can_be_merged(a, b, monkeypatch):
    monkeypatch.setattr(registry, "_schemas", dict(registry._schemas))
    monkeypatch.setattr(registry.registered, "send", lambda *_, **__: None)
    crm_merge.register(User, exclude=["password"])
    first, second = (
        make_user("kim", "undo"),
        make_user("kim2", "undo", "merge", email="k@example.com"),
    )
    theirs = actions.merge([a, b], user=second)
    merge = actions.merge([first, second])
    assert (fresh(first).email, fresh(first).user_permissions.count()) == ("k@example.com", 2)
    assert (fresh(theirs).user, fresh(theirs).user_name) == (first, "kim2")
    actions.undo(merge)
    assert (fresh(theirs).user, fresh(first).user_permissions.count()) == (second, 1)


class TestInheritance:
    def test_both_tables_and_the_children_of_both_are_merged(self):
        first, second = make(m.Restaurant), make(m.Restaurant, city="Oslo", cuisine="Thai")
        make(m.Review, place=second)
        make(m.Dish, restaurant=second)
        make(m.Comment, about=second)
        make(m.Comment, about=second.place_ptr)
        with merged(first, second):
            assert (fresh(first).city, fresh(first).cuisine) == ("Oslo", "Thai")
            assert column(m.Place, "pk") == column(m.Review, "place") == [first.pk]
            assert column(m.Dish, "restaurant") == [first.pk]
            assert column(m.Comment, "object_id") == [first.pk] * 2

    def test_a_loser_with_a_subclass_row_holds_the_set(self):
        assert held(make(m.Place), make(m.Bar).place_ptr) == [("subclass", "bar")]

    def test_so_does_one_with_a_sibling_subclass_row(self):
        first, second = make(m.Restaurant), make(m.Restaurant)
        m.Bar(place_ptr_id=second.pk).save_base(raw=True)
        assert held(first, second) == [("subclass", "bar")]

    def test_a_survivor_keeps_its_subclass_row_and_does_not_link_to_itself(self):
        plain = make(m.Place, city="Oslo")
        restaurant = make(m.Restaurant, cuisine="Thai", twin=plain)
        with merged(restaurant.place_ptr, plain):
            merged_row = fresh(restaurant)
            assert (merged_row.city, merged_row.cuisine, merged_row.twin) == ("Oslo", "Thai", None)


class TestSoftDeletion:
    @pytest.fixture
    def pair(self):
        return make(m.Member, email="a"), make(m.Member, email="b", name="Bo")

    def test_the_loser_is_flagged_and_its_children_move(self, pair):
        make(m.Payment, member=pair[1])
        with merged(*pair):
            assert column(m.Member, "deleted") == [False, True]
            assert column(m.Payment, "member") == [pair[0].pk]
            assert actions.resolve(m.Member, pair[1].pk) == pair[0].pk

    def test_a_unique_value_can_move_from_a_row_that_is_still_there(self, pair):
        with merged(*pair, overrides={"email": {"from": pair[1]}}):
            assert column(m.Member, "email") == ["b", f"merged:{pair[1].pk}"]

    def test_a_flagged_loser_cannot_be_merged_again_even_if_the_flag_is_lifted(self, pair):
        actions.merge(pair)
        all_rows(m.Member).update(deleted=False)
        assert refused(make(m.Member, email="c"), pair[1]).code == "merged_away"

    def test_nothing_is_merged_into_a_deleted_record(self, pair):
        pair[0].delete()
        assert refused(*pair).code == "missing"

    def test_a_loser_that_the_host_has_cleared_out_still_comes_back(self, pair):
        before = dump()
        merge = actions.merge(pair)
        all_rows(m.Member).filter(deleted=True).delete()
        actions.undo(merge)
        assert dump() == before


class TestTheHostsCode:
    def test_save_and_delete_run_and_can_tell_that_it_is_a_merge(self):
        first, second = make(m.Person), make(m.Person, name="Bo")
        task = make(m.Task, person=second)
        m.CALLS.clear()
        with merged(first, second):
            assert [
                ("save", "Task", task.pk, True),
                ("delete", "Person", second.pk, True),
                ("save", "Person", first.pk, True),
            ] == m.CALLS
            assert (fresh(first).search_name, fresh(task).updated_at) == ("bo", task.updated_at)
        assert not merge_in_progress()

    def test_receivers_hear_of_the_merge_and_of_the_undo(self, a, b):
        heard = []

        def listen(signal, instance, created=None, raw=None, **_):
            heard.append((signal, instance.pk, created, raw))

        with receiving(post_save, listen, m.Customer), receiving(post_delete, listen, m.Customer):
            actions.undo(actions.merge([a, b]))
        assert heard == [
            (post_delete, b.pk, None, None),
            (post_save, a.pk, False, False),
            (post_save, a.pk, False, True),
            (post_save, b.pk, True, True),
        ]

    def test_without_any_the_number_of_queries_does_not_grow_with_the_sets(self):
        def queries_for(count):
            sets = [[make(m.Customer), make(m.Customer, name="x")] for _ in range(count)]
            for pair in sets:
                make(m.Note, customer=pair[1])
                make(m.Club).members.set(pair)
            with CaptureQueriesContext(connection) as merging:
                run = actions.merge_many(m.Customer, sets)
            with CaptureQueriesContext(connection) as undoing:
                assert len(actions.undo(run).undone) == count
            return len(merging), len(undoing)

        queries_for(2)  # Fills the caches.
        assert queries_for(3) == queries_for(40)


class TestTheLastGuard:
    def test_a_hook_that_deletes_another_row_rolls_the_merge_back(self, a, b):
        make(m.Label)
        with receiving(post_delete, lambda **_: m.Label.objects.all().delete(), m.Customer):
            refusal = refused(a, b)
        assert refusal.code == "guard"
        assert "labels" in str(refusal)

    @pytest.mark.parametrize("child", [m.Note, m.Nulled, m.Ignored])
    def test_a_child_that_appears_during_the_delete_rolls_it_back(self, a, b, child):
        with receiving(pre_delete, lambda **_: make(child, customer_id=b.pk), m.Customer):
            assert refused(a, b).code == "guard"

    @pytest.mark.parametrize("hooked", [False, True])
    @pytest.mark.parametrize("child", [m.Note, m.Nulled, m.Protected])
    def test_so_does_one_that_appears_after_planning(self, a, b, child, hooked):
        with (
            receiving(signals.pre_merge, lambda **_: make(child, customer=b), m.Customer),
            receiving(pre_delete, lambda **_: None, m.Customer if hooked else m.Login),
        ):
            assert refused(a, b).code == "guard"


class TestSignals:
    def test_each_gets_what_happened(self, a, b, admin_user):
        heard = []

        def listen(**arguments):
            heard.append(arguments)

        with (
            receiving(signals.pre_merge, listen, m.Customer),
            receiving(signals.post_merge, listen, m.Customer),
            receiving(signals.post_undo, listen, m.Customer),
        ):
            merge = actions.merge([a, b], user=admin_user)
            actions.undo(merge, user=admin_user)
        before, after, undone = heard
        assert before["plan"].losers == after["plan"].losers == [b.pk]
        assert after["merge"] == undone["merge"] == merge
        assert [call["user"] for call in heard] == [admin_user] * 3

    def test_a_refusal_holds_that_set_alone_and_drops_the_receivers_writes(self, a, b, c):
        def refuse(plan, **_):
            if a.pk in plan.members:
                make(m.Label)
                raise MergeRefused("Ann has an open dispute.", code="dispute")

        with receiving(signals.pre_merge, refuse, m.Customer):
            run = actions.merge_many(m.Customer, [[a.pk, b.pk], [c.pk, make(m.Customer).pk]])
        entry = run.entries.get()
        assert (run.merged, entry.code, entry.message) == (1, "dispute", "Ann has an open dispute.")
        assert not m.Label.objects.exists()

    def test_an_error_afterwards_takes_the_merge_back(self, a, b):
        before = dump()
        with (
            receiving(signals.post_merge, lambda **_: 1 / 0, m.Customer),
            pytest.raises(ZeroDivisionError),
        ):
            actions.merge([a, b])
        assert (dump(), Merge.objects.count()) == (before, 0)


@pytest.mark.django_db(transaction=True)
class TestAStaleInstance:
    @pytest.mark.parametrize(
        "model", [m.Customer, m.Vip, m.Person, m.Member, m.Restaurant, m.Device]
    )
    def test_it_cannot_bring_its_record_back(self, model):
        unique = [{"email": "a"}, {"email": "b"}] if model is m.Member else [{}, {}]
        survivor, stale = (make(model, **values) for values in unique)
        merge = actions.merge([survivor, stale], survivor=survivor)
        after = dump()
        with pytest.raises(RecordMergedAway, match=f"merged into {survivor.pk}"):
            stale.save()
        assert dump() == after
        actions.undo(merge)
        stale.name = "edited"
        stale.save()
        assert fresh(stale).name == "edited"

    def test_nor_can_one_of_its_parent_class(self):
        survivor, loser = make(m.Restaurant), make(m.Restaurant)
        stale = m.Place.objects.get(pk=loser.pk)
        actions.merge([survivor, loser])
        with pytest.raises(RecordMergedAway):
            stale.save()

    def test_an_ordinary_save_does_not_read_the_journal(self, a):
        with CaptureQueriesContext(connection) as queries:
            a.save()
        assert not [query for query in queries if "mergedrecord" in query["sql"]]

    def test_a_new_record_may_take_the_key(self):
        actions.merge([make(m.Product, sku="1"), make(m.Product, sku="2")])
        again = make(m.Product, sku="2")
        again.save()
        assert actions.resolve(m.Product, "2") == "2"
