import pytest
from django.core.exceptions import PermissionDenied
from django.core.management import call_command

from crm_merge import MergeRefused, actions
from crm_merge.actions import edit_sets
from crm_merge.contacts.models import Contact
from crm_merge.models import DuplicateSet, Run
from tests.host import models as host
from tests.host.tools import dump, fresh, make
from tests.views.tools import pair, set_of

pytestmark = pytest.mark.sqlite_in_ci

TWIN = {"first_name": "Ada", "last_name": "Quill", "email": "ada.quill@example.com"}


def live():
    sets = DuplicateSet.objects.filter(state__in=DuplicateSet.LIVE)
    return sorted(found.member_pks() for found in sets)


def scan():
    call_command("dedupe", "--model", Contact._meta.label, "scan")
    return live()


def scanned(count):
    pks = [make(Contact, **TWIN).pk for _ in range(count)]
    assert scan() == [pks]
    return DuplicateSet.objects.get(), pks


def test_a_dismissed_pair_is_not_offered_or_merged_again(visit):
    found, _pks = scanned(2)

    visit("set", found).press("Not duplicates")

    assert scan() == []
    assert actions.merge_all(Contact, confidence="possible").merged == 0
    assert "ana said so" in visit("set", found).text


def test_a_dismissal_that_is_taken_back_is_forgotten(visit):
    found, _pks = scanned(2)
    actions.dismiss(found)

    visit("set", found).press("Review again")

    assert actions.merge_all(Contact, confidence="possible").merged == 1


def test_a_record_that_is_taken_out_stays_out(visit):
    found, pks = scanned(3)

    visit("set", found).press("Take record 2 out")

    assert scan() == [[pks[0], pks[2]]]


def test_taking_a_record_out_keeps_the_choices_that_did_not_name_it(visit):
    found, *_ = set_of(Contact, *({"title": f"T{n}", "owner": f"O{n}"} for n in (1, 2, 3)))
    page = visit("set", found).pick("Job title", "T2").pick("Owner", "O3")

    page = page.press("Take record 2 out")

    assert (page.result("Job title"), page.result("Owner")) == ("T1", "O3")
    assert not page.all("#problems")


def test_a_split_makes_two_sets_that_a_scan_leaves_apart(visit):
    found, pks = scanned(4)

    visit("fix", found).press("Split", leaving=pks[2:])

    assert scan() == [pks[:2], pks[2:]]


@pytest.mark.parametrize("leaving", [slice(0), slice(3)])
def test_a_split_needs_records_on_both_sides(visit, leaving):
    found, pks = scanned(3)

    page = visit("fix", found).press("Split", leaving=pks[leaving])

    assert "but not all of them" in page.text
    assert live() == [pks]


def test_taking_one_of_two_out_dismisses_the_set(visit):
    assert "are not duplicates" in visit("fix", pair()[0]).press("Take out").text


def test_a_change_of_records_ends_an_approval_and_its_run(db):
    found, *_records, third = set_of(Contact, {}, {}, {})
    actions.queue(found)

    edit_sets.split(found, [str(third.pk)])

    assert (fresh(found).state, fresh(found).is_approved) == ("open", False)
    assert Run.objects.get().finished_at


def test_an_added_record_leaves_its_own_set_and_makes_this_one_a_persons_choice(visit):
    found, first, second = pair(confidence="certain", origin="scan")
    _other, third, _fourth = set_of(Contact, {"first_name": "Adeline"}, {"first_name": "Zed"})

    page = visit("fix", found, **{"add-q": "ad"})
    assert page.all("#found .name") == ["Adeline"]
    assert "will leave that one" in page.text
    page.press("Add")

    assert live() == [[first.pk, second.pk, third.pk]]
    assert actions.merge_all(Contact).merged == 0


def test_a_record_is_never_merged_with_itself(db):
    found, first, second = set_of(host.Customer, {}, {})
    make(host.Note, customer=first)
    before = dump()

    with pytest.raises(MergeRefused, match="cannot be merged with itself"):
        actions.merge([first, first], survivor=first)
    edit_sets.add_record(found, first)

    assert found.member_pks() == [first.pk, second.pk]
    assert dump() == before


def test_a_record_that_is_about_to_be_merged_cannot_be_added(db):
    (found, *_), (other, record, _second) = pair(), pair()
    actions.queue(other)

    with pytest.raises(MergeRefused, match="about to be merged"):
        edit_sets.add_record(found, record)


def test_only_visible_records_of_the_same_scope_can_be_found_or_added(visit, ana):
    north, south = make(host.Tenant, name="north"), make(host.Tenant, name="south")
    ana.groups.create(name="south")
    found, *_ = set_of(host.Account, {"tenant": north}, {"tenant": north})
    make(host.Account, tenant=north, name="Acme North")
    apart = make(host.Account, tenant=south, name="Acme South")
    hidden = make(host.Account, tenant=north, name="Acme Private", owner="private")

    assert visit("fix", found, **{"add-q": "acme"}).all("#found .name") == ["Acme North"]
    with pytest.raises(MergeRefused, match="different scopes"):
        edit_sets.add_record(found, apart, user=ana)
    with pytest.raises(PermissionDenied):
        edit_sets.add_record(found, hidden, user=ana)


def test_a_set_cannot_be_reopened_over_a_newer_one(visit):
    found, first, _second = pair()
    actions.dismiss(found)
    actions.create_set([first, make(Contact)])

    page = visit("set", found).press("Review again")

    assert (page.status, fresh(found).state) == (409, "dismissed")
