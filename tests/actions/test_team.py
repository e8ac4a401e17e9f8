"""Sharing the queue: assignments, the next free set, comments, saved choices and credit."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from threading import Barrier

import pytest
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.utils import timezone

from crm_merge import MergeRefused, Refused, actions
from crm_merge.actions import edit_sets
from crm_merge.contacts.models import Contact
from crm_merge.matching.scan_phases import clustering
from crm_merge.models import DuplicateSet, Note, Visit
from crm_merge.retention import erasure
from crm_merge.sweep.periodic import sweep
from tests.host import models as host
from tests.host.tools import fresh, make, make_user
from tests.host.topics.journal import Patient
from tests.host.topics.team import Prospect, SalesProfile
from tests.undo.tools import columns_holding
from tests.views.tools import pair, set_of

TWIN = {"first_name": "Ada", "last_name": "Quill", "email": "ada.quill@example.com"}
OTHER = {"first_name": "Rolf", "last_name": "Brandt", "email": "rolf.brandt@example.org"}


@pytest.fixture
def ana(db):
    return make_user("ana", "review", "merge", tenants=["north", "south"], email="ana@example.com")


@pytest.fixture
def ben(db):
    return make_user("ben", "review", "merge", tenants=["north"], first_name="Ben", last_name="Oß")


def accounts(tenant, *owners):
    tenant = host.Tenant.objects.get_or_create(name=tenant)[0]
    return set_of(host.Account, *({"tenant": tenant, "owner": o} for o in owners or ("", "")))


def assignees():
    waiting = DuplicateSet.objects.filter(state__in=DuplicateSet.WAITING).order_by("pk")
    return list(waiting.values_list("assigned_to__username", flat=True))


class TestAssigning:
    def test_shares_are_even_among_those_who_may_see_the_sets(self, ana, ben):
        sets = [accounts(tenant)[0] for tenant in ("north", "north", "south", "south", "west")]

        result = actions.assign(sets, [ana, ben])

        assert assignees() == ["ben", "ben", "ana", "ana", None]
        assert result.skipped == [sets[-1].pk]

    def test_an_odd_set_goes_to_whoever_has_least(self, ana, ben):
        pair(assigned_to=ana)

        actions.assign(pair()[0], [ana, ben])

        assert assignees() == ["ana", "ben"]

    def test_nobody_assigns_a_set_that_is_hidden_from_them_or_decided(self, ana, ben):
        hidden, decided = accounts("south")[0], actions.dismiss(pair()[0])

        assert actions.assign([hidden, decided], ana, user=ben).assigned == {}

    def test_only_a_reviewer_can_be_given_a_set(self, db):
        with pytest.raises(Refused, match="cy may not review"):
            actions.assign(pair()[0], make_user("cy", "export"))

    def test_an_owner_is_found_by_user_name_email_or_full_name(self, ana, ben):
        make_user("cy", "export")
        for name in ("dee", "dot"):
            make_user(name, "review", first_name="D.", last_name="Same")
        for owners in [("ANA", ""), ("cy", " ben  OSS"), ("ben", *["Ana@example.com"] * 2)]:
            accounts("north", *owners)
        accounts("south", "ben", "ben")
        set_of(Contact, {"owner": "D. Same"}, {})

        actions.assign_to_owners(DuplicateSet.objects.all())

        assert assignees() == ["ana", "ben", "ana", None, None]

    def test_an_owner_is_found_through_a_link_to_a_profile(self, ana, ben):
        rep = make(SalesProfile, user=ben)
        found, *_ = set_of(Prospect, {"created_by": ana}, {"sales_rep": rep})

        assert actions.assign_to_owners(found).assigned == {found.pk: ben}

    def test_a_model_without_an_owner_says_so(self, db):
        with pytest.raises(Refused, match="has no owner field"):
            actions.assign_to_owners(set_of(host.Customer, {}, {})[0])

    def test_a_scan_keeps_assignments_and_comments_when_sets_grow_and_split(self, ana, monkeypatch):
        monkeypatch.setattr(clustering, "SETS_PER_TRANSACTION", 1)
        pks = [make(Contact, **TWIN).pk for _ in range(3)]
        actions.scan(Contact)
        found = DuplicateSet.objects.get()
        actions.assign(found, ana)
        pks.append(make(Contact, **TWIN).pk)
        actions.scan(Contact)
        actions.comment(found, "Two people?", user=ana)
        Contact.objects.filter(pk__in=pks[2:]).update(**OTHER)

        actions.scan(Contact)

        assert assignees() == ["ana", "ana"]
        assert [len(actions.comments(each)) for each in DuplicateSet.objects.all()] == [1, 1]

    def test_both_halves_of_a_split_keep_the_assignee(self, ana):
        found, *records = set_of(Contact, {}, {}, {}, {}, assigned_to=ana)

        edit_sets.split(found, [str(record.pk) for record in records[2:]])

        assert assignees() == ["ana", "ana"]

    def test_the_sweep_frees_sets_that_their_assignee_can_no_longer_review(self, ana, ben):
        gone = make_user("cy", "review")
        for user in (ana, ben):
            actions.assign(accounts("north")[0], user)
        actions.assign(pair()[0], gone)
        ben.groups.clear()
        gone.user_permissions.clear()

        sweep()

        assert assignees() == ["ana", None, None]


class TestTheNextSet:
    def test_it_is_not_open_assigned_or_approved_by_a_colleague(self, ana, ben):
        opened, _assigned, approved, free = (pair(assigned_to=u)[0] for u in (None, ben, None, ana))
        actions.open_set(opened, user=ben)
        actions.approve(approved, user=ben)

        assert actions.next_set(Contact, user=ana) == free
        assert actions.open_set(free, user=ben) == [ana]

    def test_a_set_is_free_again_when_its_visit_ends_or_lapses(self, ana, ben):
        found, *_ = pair()
        actions.open_set(found, user=ana, page="reloaded")
        actions.leave_set(found, user=ana, page="earlier")
        assert actions.next_set(Contact, user=ben) is None

        actions.leave_set(found, user=ana, page="reloaded")
        assert actions.next_set(Contact, user=ben) == found

        Visit.objects.update(until=timezone.now())
        assert actions.next_set(Contact, user=ana) == found

    def test_it_is_one_that_the_user_may_see(self, ben):
        _hidden, seen = accounts("south")[0], accounts("north")[0]

        assert actions.next_set(DuplicateSet.objects.order_by("pk"), user=ben) == seen

    @pytest.mark.postgres
    def test_users_who_ask_at_once_get_different_sets(self, transactional_db):
        users = [make_user(f"user{n}", "review") for n in range(6)]
        sets = {pair()[0] for _ in users}
        barrier = Barrier(len(users))

        def ask(user):
            try:
                user.get_all_permissions()
                barrier.wait()
                return actions.next_set(Contact, user=user)
            finally:
                connection.close()

        with ThreadPoolExecutor(len(users)) as pool:
            assert set(pool.map(ask, users)) == sets


class TestCredit:
    @pytest.mark.parametrize(
        ("first", "second", "said"),
        [
            (actions.merge_set, actions.merge_set, "merged"),
            (actions.merge_set, actions.queue, "merged"),
            (actions.merge_set, actions.dismiss, "merged"),
            (actions.dismiss, actions.dismiss, "marked as not duplicates"),
            (actions.dismiss, actions.merge_set, "marked as not duplicates"),
            (actions.queue, actions.queue, "queued"),
        ],
    )
    def test_the_second_person_is_told_who_decided(self, ana, ben, first, second, said):
        found, *_ = pair()
        assert first(found, user=ana) == first(found, user=ana)

        with pytest.raises(MergeRefused, match=f"Already {said} by ana"):
            second(found, user=ben)

        assert fresh(found).decided_by == ana
        assert fresh(found).decided_at

    def test_records_that_a_colleague_has_merged_are_refused(self, ana, ben):
        _found, *records = pair()
        actions.merge(records, user=ana)

        with pytest.raises(MergeRefused, match="Already merged by ana"):
            actions.merge(records, user=ben)

    def test_an_approval_is_overruled_only_on_purpose(self, ana, ben):
        found, *_ = pair()
        for user in (ana, ben):
            actions.approve(found, user=user)

        for decide in (actions.merge_set, actions.queue, actions.dismiss):
            with pytest.raises(MergeRefused, match="Already approved by ana"):
                decide(found, overrule=False, user=ben)
        actions.merge_set(found, user=ben)

        assert fresh(found).decided_by == ben

    def test_a_run_credits_the_approver_and_nobody_for_an_unreviewed_set(self, ana):
        approved, unreviewed = pair()[0], pair(confidence="certain")[0]
        actions.approve(approved, user=ana)

        assert actions.merge_all(Contact, user=make_user("boss", "merge_in_bulk")).merged == 2
        assert (fresh(approved).decided_by, fresh(unreviewed).decided_by) == (ana, None)

    def test_a_reason_is_stored_in_one_spelling_and_goes_with_the_dismissal(self, ana):
        found = actions.dismiss(pair()[0], reason=" Same  Household", user=ana)
        assert found.dismissal_reason == "same household"

        found = edit_sets.reopen(found)

        assert (found.dismissal_reason, found.decided_by, found.decided_at) == ("", None, None)


class TestNotes:
    def test_a_comment_is_hidden_from_whoever_may_not_see_a_record_that_has_left(self, ben):
        found, *_records, private = accounts("north", "", "", "private")
        actions.comment(found, "The third is the chairman's.")
        edit_sets.split(found, [str(private.pk)])
        actions.comment(found, "Two are left.")

        assert [comment.text for comment in actions.comments(found, user=ben)] == ["Two are left."]
        actions.merge_set(found)
        assert len(actions.comments(fresh(found), user=ben)) == 1

    def test_only_its_author_deletes_a_comment(self, ana, ben):
        found, *_ = pair()
        comment = actions.comment(found, "Mine", user=ana)

        with pytest.raises(PermissionDenied):
            actions.delete_comment(found, comment.id, user=ben)
        actions.delete_comment(found, comment.id, user=ana)

        assert actions.comments(found) == []

    @pytest.mark.parametrize("how", ["erase", "delete", "expire"])
    def test_what_was_typed_about_a_person_goes_with_them(self, ana, how):
        found, first, _second, third = set_of(Contact, {}, {}, {})
        actions.comment(found, "Ask Zebedee", user=ana)
        actions.save_choices(found, overrides={"title": {"value": "Zebedee's"}}, user=ana)
        edit_sets.split(found, [str(third.pk)])
        actions.dismiss(actions.create_set([third, make(Contact)]), reason="Zebedee's son")
        assert len(columns_holding("Zebedee")) == 2

        if how == "expire":
            merge = actions.merge([first, third], survivor=first)
            erasure.expire(type(merge).objects.exclude(snapshot=""))
        elif how == "erase":
            actions.erase(Contact, third.pk)
        else:
            third.delete()

        assert not columns_holding("Zebedee")

    def test_encrypted_and_secret_values_are_not_stored_as_plain_text(self, ana):
        found, *_ = set_of(Patient, {}, {})
        typed = {"tax_number": {"value": "tax-typed"}, "diagnosed": {"value": date(1975, 4, 3)}}

        actions.save_choices(found, overrides=typed | {"password": {"value": "pw-typed"}}, user=ana)
        actions.comment(found, "She confirms tax-typed.", user=ana)

        assert not any(map(columns_holding, ("tax-typed", "1975-04-03", "pw-typed")))
        assert actions.saved_choices(found, user=ana) == {"overrides": typed}
        assert actions.comments(found)[0].text == "She confirms tax-typed."

    def test_saved_choices_are_one_users_and_approve_nothing(self, ana, ben):
        found, _first, second = pair()
        actions.save_choices(found, survivor=second, user=ana)

        assert actions.saved_choices(found, user=ben) == {}
        assert actions.merge_all(Contact).merged == 0
        assert (
            actions.merge_set(found, **actions.saved_choices(found, user=ana)).survivor == second.pk
        )

    def test_saved_choices_expire_and_comments_do_not(self, ana):
        found, _first, second = pair()
        actions.save_choices(found, survivor=second, user=ana)
        actions.comment(found, "Still here")
        Note.objects.update(created_at=timezone.now() - timedelta(days=31))

        sweep()

        assert Note.objects.get().kind == "comment"
