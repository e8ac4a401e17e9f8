"""Undo after the world has moved on, old keys, expiry and erasure."""

from datetime import date, timedelta

import pytest
from django.apps import apps
from django.core import serializers
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from crm_merge import UndoRefused, actions
from crm_merge.merge import late_rows
from crm_merge.models import DuplicateSet, Merge
from crm_merge.queries.plans import merge_details, returning_rows
from crm_merge.registry import get_schema
from crm_merge.retention import erasure
from tests.host import models as m
from tests.host.customers import _database, a, b, c  # noqa: F401
from tests.host.tools import all_rows, column, dump, fresh, make, rule


def edit(record, **values):
    record = fresh(record)
    vars(record).update(values)
    record.save()


def why_not(merge):
    """The code with which both the preview and the undo refuse."""
    before = dump()
    with pytest.raises(UndoRefused) as caught:
        actions.undo(merge)
    assert actions.preview_undo(merge).problems == caught.value.problems
    assert dump() == before
    return caught.value.code


def test_a_wrong_merge_can_be_reversed(a, b):
    notes = [make(m.Note, customer=customer) for customer in (a, b)]
    actions.undo(actions.merge([a, b]))
    assert [fresh(note).customer for note in notes] == [a, b]
    assert actions.resolve(m.Customer, b.pk) == b.pk


def test_undo_restores_the_survivor_too(a, b):
    edit(a, title="Buyer")
    edit(b, title="Director", phone="555-0101")
    actions.undo(actions.merge([a, b], overrides={"title": {"from": b}}))
    assert (fresh(a).title, fresh(a).phone) == ("Buyer", "")


def test_undoing_twice_changes_nothing_more(a, b):
    merge = actions.merge([a, b])
    actions.undo(merge)
    assert actions.undo(merge).undone == []
    assert actions.preview_undo(merge).problems[0].code == "undone"


class TestWhatCameLater:
    def test_edits_are_kept_and_the_preview_says_so(self, a, b):
        edit(b, title="Director", phone="555-0101")
        merge = actions.merge([a, b])
        edit(a, title="Owner", score=5)
        assert actions.preview_undo(merge).kept_edits == ["title", "score"]
        actions.undo(merge)
        assert (fresh(a).title, fresh(a).score, fresh(a).phone) == ("Owner", 5, "")

    def test_children_stay_with_the_survivor_and_the_preview_says_so(self, a, b):
        for _ in range(2):
            make(m.Note, customer=b)
        merge = actions.merge([a, b])
        make(m.Note, customer=a)
        (rows,) = returning_rows(actions.preview_undo(merge))
        actions.undo(merge)
        assert (rows.relation.name, rows.returning, rows.staying) == ("notes", 2, 1)
        assert column(m.Note, "customer") == [b.pk, b.pk, a.pk]

    def test_a_child_that_was_given_to_another_or_deleted_stays_so(self, a, b, c):
        given, deleted = make(m.Note, customer=b), make(m.Note, customer=b)
        merge = actions.merge([a, b])
        edit(given, customer_id=c.pk)
        deleted.delete()
        actions.undo(merge)
        assert column(m.Note, "customer") == [c.pk]

    def test_an_opt_out_reaches_the_restored_records(self, a, b):
        merge = actions.merge([a, b])
        edit(a, opt_out=True, consent=True)
        assert actions.preview_undo(merge).opt_outs == ["opt_out"]
        actions.undo(merge)
        assert list(all_rows(m.Customer).values_list("opt_out", "consent")) == [
            (True, True),
            (True, None),
        ]

    def test_it_reaches_them_through_a_chain(self, a, b, c):
        merges = actions.merge([b, c], survivor=b), actions.merge([a, b], survivor=a)
        edit(a, opt_out=True)
        for merge in reversed(merges):
            actions.undo(merge)
        assert column(m.Customer, "opt_out") == [True] * 3

    def test_an_opt_out_that_came_from_the_loser_goes_back_with_it(self, a, b):
        edit(b, opt_out=True)
        actions.undo(actions.merge([a, b]))
        assert column(m.Customer, "opt_out") == [False, True]

    def test_what_save_derives_matches_the_mix_of_old_and_edited_values(self):
        first = make(m.Person)
        merge = actions.merge([first, make(m.Person, name="Bo", least=1)])
        edit(first, most=9)
        actions.undo(merge)
        assert (fresh(first).name, fresh(first).search_name, fresh(first).most) == ("", "", 9)

    def test_a_link_to_something_deleted_comes_back_empty(self, a, b):
        label = make(m.Label)
        edit(b, label_id=label.pk)
        b.labels.add(label)
        a.labels.add(label)
        merge = actions.merge([a, b])
        label.delete()
        assert len(actions.preview_undo(merge).notes) == 2
        actions.undo(merge)
        assert (fresh(b).label, b.labels.count()) == (None, 0)
        assert dump()

    def test_a_link_to_a_record_merged_since_leads_to_its_survivor(self, a, b, c):
        boss = make(m.Customer)
        edit(b, boss_id=boss.pk)
        merge = actions.merge([a, b])
        actions.merge([c, boss], survivor=c)
        actions.undo(merge)
        assert (fresh(a).boss, fresh(b).boss) == (None, c)


class TestChains:
    @pytest.mark.parametrize("survives_again", [True, False])
    def test_they_undo_in_reverse_order(self, a, b, c, survives_again):
        for customer in (a, b, c):
            make(m.Note, customer=customer)
        before = dump()
        first = actions.merge([a, b], survivor=a)
        last = a if survives_again else c
        second = actions.merge([a, c], survivor=last)
        assert actions.resolve(m.Customer, b.pk) == last.pk
        assert why_not(first) == "later_merge"
        actions.undo(second)
        assert actions.resolve(m.Customer, b.pk) == a.pk
        actions.undo(first)
        assert dump() == before

    def test_a_run_undoes_its_own_chain(self, a, b, c):
        make(m.Note, customer=c)
        before = dump()
        run = actions.merge_many(m.Customer, [[b.pk, c.pk], [a.pk, b.pk]])
        assert (run.merged, column(m.Note, "customer")) == (2, [a.pk])
        assert len(actions.undo(run).undone) == 2
        assert dump() == before


class TestWhereUndoIsImpossible:
    def test_a_key_was_reused(self):
        merge = actions.merge([make(m.Product, sku=sku) for sku in "ab"])
        make(m.Product, sku="b")
        assert why_not(merge) == "key_reused"

    def test_the_survivor_was_deleted(self, a, b):
        merge = actions.merge([a, b])
        a.delete()
        assert why_not(merge) == "survivor_deleted"

    def test_the_survivor_was_flagged_as_deleted(self):
        first = make(m.Member, email="a")
        merge = actions.merge([first, make(m.Member, email="b")])
        first.delete()
        assert why_not(merge) == "survivor_deleted"

    def test_a_unique_value_was_taken(self, a, b, c):
        edit(a, email="a@example.com")
        edit(b, email="b@example.com")
        merge = actions.merge([a, b])
        edit(c, email="b@example.com")
        assert why_not(merge) == "invalid"
        assert actions.preview_undo(merge).problems[0].field == "email"

    def test_the_survivor_was_given_the_losers_unique_value(self, a, b):
        edit(a, email="a@example.com")
        edit(b, email="b@example.com")
        merge = actions.merge([a, b])
        edit(a, email="b@example.com")
        assert why_not(merge) == "invalid"

    def test_the_snapshot_expired_but_the_old_key_still_resolves(self, a, b, c):
        old, recent = actions.merge([a, b]), actions.merge([c, make(m.Customer)])
        for merge, days in ((old, 91), (recent, 89)):
            Merge.objects.filter(pk=merge.pk).update(merged_at=timezone.now() - timedelta(days))
        assert erasure.expire_snapshots() == 1
        assert why_not(old) == "expired"
        assert actions.resolve(m.Customer, b.pk) == a.pk
        assert actions.undo(recent).undone

    def test_a_run_lists_those_and_goes_on(self):
        sets = [[make(m.Customer, email=f"{n}{k}") for k in "ab"] for n in range(4)]
        run = actions.merge_many(m.Customer, sets)
        sets[1][0].delete()
        make(m.Customer, email="2b")
        result = actions.undo(run)
        assert len(result.undone) == 2
        assert sorted(r.code for r in result.refused.values()) == ["invalid", "survivor_deleted"]


def test_an_undone_pair_is_not_merged_again_until_a_person_approves(a, b):
    actions.undo(actions.merge_set(actions.create_set([a, b])))
    assert DuplicateSet.objects.get().state == "undone"
    again = actions.create_set([a, b])
    assert actions.merge_all(m.Customer, confidence="possible").entries.get().code == "undone_pair"
    actions.approve(again)
    assert actions.merge_all(m.Customer).merged == 1


def test_history_says_who_what_when_and_under_which_rules(a, b, admin_user):
    edit(b, phone="555-0101", password="hunter2")
    make(m.Note, customer=b)
    rules = rule("name", "append")
    merge = actions.merge([a, b], rules=rules, user=admin_user)
    admin_user.delete()
    merge, details = fresh(merge), merge_details(merge)
    assert (merge.user_name, merge.rule_version.document) == ("admin", rules)
    assert timezone.now() - merge.merged_at < timedelta(minutes=1)
    assert details.names == {a.pk: "Ann", b.pk: "Annie"}
    assert (details.before[a.pk]["phone"], details.after["phone"]) == ("", "555-0101")
    assert details.reasons["phone"][:2] == ("filled", [str(b.pk)])
    assert [(relation.name, rows) for relation, rows in details.moved] == [("notes", 1)]
    assert "hunter2" not in repr(details)


@pytest.mark.parametrize("key", [None, 0, "x", 10**30, [1]])
def test_a_key_that_never_was_resolves_to_nothing(a, key):
    assert actions.resolve(m.Customer, key) is None


class TestErasure:
    @pytest.fixture(autouse=True)
    def _a_chain_an_undone_merge_and_an_approval(self, a, b, c):
        other, last = make(m.Customer, name="Other"), make(m.Customer, name="Last")
        actions.undo(actions.merge([other, c], survivor=other))
        actions.merge([b, c], survivor=b)
        actions.merge([a, b], survivor=a)
        actions.approve(actions.create_set([a, last]), overrides={"title": {"value": "Annex"}})
        self.unrelated = actions.merge([make(m.Customer, name="Zed"), make(m.Customer)])
        assert self.names_in_our_tables() == ["Ann", "Annie", "Annex", "Cy", "Zed"]

    def names_in_our_tables(self):
        models = apps.get_app_config("crm_merge").get_models()
        text = "".join(serializers.serialize("json", model.objects.all()) for model in models)
        return [name for name in ("Ann", "Annie", "Annex", "Cy", "Zed") if f'{name}\\"' in text]

    def test_any_of_a_persons_keys_erases_their_whole_chain(self, a, c):
        assert actions.erase(m.Customer, c.pk) == 3
        assert self.names_in_our_tables() == ["Zed"]
        assert actions.resolve(m.Customer, c.pk) == a.pk
        assert why_not(Merge.objects.get(survivor_key=a.pk)) == "erased"
        assert actions.undo(self.unrelated).undone

    @pytest.mark.parametrize("model", [m.Customer, m.Vip])
    def test_deleting_the_survivor_does_the_same(self, a, c, model):
        model.objects.filter(pk=a.pk).delete()
        assert self.names_in_our_tables() == ["Zed"]
        assert actions.resolve(m.Customer, c.pk) is None

    def test_deleting_many_records_takes_no_more_queries_than_deleting_few(self):
        def queries_for(count):
            sets = [
                [make(m.Holiday, day=date(2000 + n, count, d)) for d in (1, 2)]
                for n in range(count)
            ]
            run = actions.merge_many(m.Holiday, sets)
            with CaptureQueriesContext(connection) as captured:
                m.Holiday.objects.all().delete()
            assert run.merges.filter(snapshot="").count() == count
            return len(captured)

        assert queries_for(2) == queries_for(12)

    def test_whoever_has_taken_an_old_key_is_not_erased(self):
        actions.merge([make(m.Product, sku=sku) for sku in "ab"])
        theirs = actions.merge([make(m.Product, sku=sku) for sku in "bc"])
        assert actions.erase(m.Product, "a") == 1
        assert actions.undo(theirs).undone

    def test_a_new_record_with_a_deleted_survivors_key_inherits_nothing(self, a, c):
        pk = a.pk
        a.delete()
        make(m.Customer, pk=pk)
        assert actions.resolve(m.Customer, c.pk) is None


class TestRowsThatArriveTooLate:
    @pytest.mark.parametrize("merged_again", [False, True])
    def test_a_generic_row_is_swept_to_the_survivor_and_goes_back(self, a, b, c, merged_again):
        merges = [actions.merge([a, b])]
        comment = make(m.Comment, about=b)
        make(m.AuditEntry, customer_id=b.pk)
        if merged_again:
            merges.append(actions.merge([a, c], survivor=c))
        late_rows.move_late_rows(get_schema(m.Customer))
        assert fresh(comment).about == (c if merged_again else a)
        assert column(m.AuditEntry, "customer") == [b.pk]
        for merge in reversed(merges):
            actions.undo(merge)
        assert fresh(comment).about == b

    def test_so_is_a_child_of_a_flagged_loser(self):
        first, second = make(m.Member, email="a"), make(m.Member, email="b")
        actions.merge([first, second])
        make(m.Payment, member=second)
        late_rows.move_late_rows(get_schema(m.Member))
        assert column(m.Payment, "member") == [first.pk]

    def test_a_new_record_that_took_the_key_keeps_its_rows(self):
        actions.merge([make(m.Product, sku=sku) for sku in "ab"])
        make(m.Bookmark, about=make(m.Product, sku="b"))
        late_rows.move_late_rows(get_schema(m.Product))
        assert column(m.Bookmark, "object_id") == ["b"]

    def test_a_merge_is_looked_at_less_often_as_it_ages_and_then_no_more(self, a, b):
        merge, waits = actions.merge([a, b]), []
        for age in (timedelta(0), timedelta(hours=1), timedelta(days=2)):
            now = timezone.now()
            Merge.objects.update(merged_at=now - age, sweep_at=now)
            late_rows.move_late_rows(get_schema(m.Customer))
            waits.append(
                fresh(merge).sweep_at and (fresh(merge).sweep_at - now).total_seconds() // 60
            )
        assert waits == [10, 24 * 60, None]
