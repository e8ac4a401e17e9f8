import io
import random
from datetime import date, timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.core.management import call_command
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from crm_merge import actions, matching
from crm_merge.actions.match_rules import match_rules, save_match_rules
from crm_merge.contacts.models import Contact
from crm_merge.errors import Refused
from crm_merge.matching import records as rows
from crm_merge.matching import scan_job
from crm_merge.models import DuplicateSet, MatchEntry, MatchKey, MatchSetup, Scan
from crm_merge.registry import get_schema, schemas
from crm_merge.storage import match_keys
from tests.host.models import (
    Account,
    Customer,
    Device,
    Employee,
    Holiday,
    Member,
    Product,
    Restaurant,
    Slot,
    Tenant,
)
from tests.host.tools import make_user
from tests.matching.tools import MIRA, TOM, add, crowd, live, live_members, pks
from tests.merge_rules.matching.people import person, strangers
from tests.services import wait_until

pytestmark = pytest.mark.django_db


@pytest.fixture(params=[False, True], ids=["full", "incremental"])
def rescan(request):
    """Both kinds of scan must come to the same sets."""
    crowd()

    def rescan():
        scan = actions.scan(Contact, incremental=request.param)
        assert scan.incremental == request.param
        return scan

    return rescan


def test_empty_is_not_equal():
    names = {"Ana Roth": "", "Ben Okoro": "   ", "Cy Lindqvist": ""}
    add(*(person(name, email=email) for name, email in names.items()))
    Customer.objects.bulk_create(Customer(name=name, email=None) for name in names)

    actions.scan(Contact)
    actions.scan(Customer)

    assert live_members() == []


def test_spelling_does_not_hide_a_twin():
    records = add(
        {"email": "MIRA@EXAMPLE.COM"},
        {"email": "mira@example.com"},
        person("Ben Okoro", phone="+12025550102"),
        person("Ben Okoro", phone="1 (202) 555-0102"),
        person("João Peña", company="Birch Logistics"),
        person("Joao Pena", company="Birch Logistics"),
    )
    before = list(Contact.objects.values())

    actions.scan(Contact)

    assert live_members() == [pks(*records[at : at + 2]) for at in (0, 2, 4)]
    assert list(Contact.objects.values()) == before


def test_thin_evidence_is_not_a_match():
    add(person("Tom Alder"), person("Tom Birch"))

    actions.scan(Contact)

    assert live_members() == []


def test_an_empty_table_scans():
    assert actions.scan(Contact).state == "done"


def test_a_rescan_makes_no_second_copy_of_a_set(rescan):
    add(MIRA, MIRA)
    actions.scan(Contact)
    before = list(DuplicateSet.objects.values())

    scan = rescan()

    assert list(DuplicateSet.objects.values()) == before
    assert (scan.changed, scan.sets_created, scan.sets_updated, scan.sets_closed) == (0, 0, 0, 0)


def test_a_new_copy_joins_the_set_which_keeps_its_id(rescan):
    old = add(MIRA, MIRA)
    actions.scan(Contact)
    set_id = live().get().pk
    new = add(MIRA)

    rescan()

    found = live().get()
    assert (found.pk, found.size, found.member_pks()) == (set_id, 3, pks(*old, *new))


def test_a_row_changed_by_update_is_found(rescan):
    mira, tom = add(MIRA, TOM)
    actions.scan(Contact)
    Contact.objects.filter(pk=tom.pk).update(**MIRA)

    assert rescan().changed == 1
    assert live_members() == [pks(mira, tom)]


def test_a_row_that_was_filed_on_save_is_still_scanned(rescan):
    (mira,) = add(MIRA)
    actions.scan(Contact)
    copy = Contact.objects.create(**MIRA)

    rescan()

    assert live_members() == [pks(mira, copy)]


def test_a_set_that_no_longer_matches_is_closed(rescan):
    _, copy = add(MIRA, MIRA)
    actions.scan(Contact)
    Contact.objects.filter(pk=copy.pk).update(**TOM, email="")

    assert rescan().sets_closed == 1
    assert live_members() == []


def test_a_row_deleted_by_sql_leaves_its_set_and_the_key_table(rescan):
    *staying, gone = add(MIRA, MIRA, MIRA)
    actions.scan(Contact)
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {Contact._meta.db_table} WHERE id = %s", [gone.pk])

    rescan()

    assert live_members() == [pks(*staying)]
    assert MatchEntry.objects.count() == Contact.objects.count()
    assert not MatchKey.objects.exclude(digest__in=MatchEntry.objects.values("digest")).exists()


def test_a_set_splits_when_its_records_part(rescan):
    records = add(MIRA, MIRA, MIRA, MIRA)
    actions.scan(Contact)
    Contact.objects.filter(pk__in=pks(*records[2:])).update(**TOM, email="")

    rescan()

    assert live_members() == [pks(*records[:2]), pks(*records[2:])]
    assert [found.size for found in live()] == [2, 2]


def test_two_sets_become_one_when_their_records_do(rescan):
    records = add(MIRA, MIRA, TOM, TOM)
    actions.scan(Contact)
    Contact.objects.filter(pk__in=pks(*records[2:])).update(**MIRA)

    rescan()

    assert live_members() == [pks(*records)]


def test_not_duplicates_sticks(rescan):
    add(MIRA, MIRA)
    actions.scan(Contact)
    actions.dismiss(live().get())

    rescan()

    assert live_members() == []


def test_a_dismissal_follows_a_record_into_its_survivor(rescan):
    _, loser = add(MIRA, MIRA)
    actions.scan(Contact)
    actions.dismiss(live().get())
    (survivor,) = add(MIRA)
    actions.merge([survivor, loser], survivor=survivor)

    rescan()

    assert live_members() == []


def test_a_third_record_does_not_rejoin_a_dismissed_pair(rescan):
    add(MIRA, MIRA)
    actions.scan(Contact)
    actions.dismiss(live().get())
    (third,) = add(MIRA)

    rescan()

    (members,) = live_members()
    assert (len(members), members[1]) == (2, third.pk)


def test_an_undone_pair_comes_back_for_review_only(rescan):
    add(MIRA, MIRA)
    actions.scan(Contact)
    actions.undo(actions.merge_all(Contact))

    rescan()

    assert live().get().confidence == "likely"


def test_a_rescan_keeps_an_approved_set_and_finds_the_late_copy_after_the_merge(rescan):
    first = add(MIRA, MIRA)
    actions.scan(Contact)
    approved = actions.approve(live().get(), survivor=first[1])
    (late,) = add(MIRA)

    rescan()
    assert (live_members(), live().get().fingerprint) == ([pks(*first)], approved.fingerprint)

    actions.merge_set(live().get())
    rescan()
    assert live_members() == [pks(first[1], late)]


def test_a_rescan_keeps_a_set_that_a_person_made(rescan):
    mira, tom, _ = add(MIRA, TOM, MIRA)
    actions.create_set([mira, tom])
    actions.scan(Contact)

    rescan()

    assert live_members() == [pks(mira, tom)]


def test_a_dismissal_during_a_scan_stands():
    add(MIRA, MIRA)
    actions.scan(Contact)
    add(MIRA)

    def dismiss_once(done, total):
        if Scan.objects.filter(stage="sets", sets_created=0).exists() and live():
            actions.dismiss(live().get())

    actions.scan(Contact, progress=dismiss_once)

    assert not live().filter(size=3).exists()


@pytest.mark.parametrize("seed", range(4))
def test_after_any_changes_an_incremental_scan_leaves_a_full_one_nothing_to_do(seed):
    rng, people = random.Random(seed), strangers(5, seed=1)
    crowd(200)
    ours = Contact.objects.filter(source="ours").order_by("pk")
    add(*(rng.choice(people) | {"source": "ours"} for _ in range(12)))
    actions.scan(Contact)
    changes = [
        lambda: add(rng.choice(people) | {"source": "ours"}),
        lambda: Contact.objects.create(**rng.choice(people), source="ours"),
        lambda: ours.filter(pk=rng.choice(ours.all()).pk).update(**rng.choice(people)),
        lambda: rng.choice(ours.all()).delete(),
        lambda: live() and actions.merge_set(rng.choice(live())),
    ]

    for _ in range(5):
        for change in rng.choices(changes, k=3):
            change()
        assert actions.scan(Contact, incremental=True).incremental
        found = live_members()
        actions.scan(Contact)
        assert live_members() == found
        assert all(found.size == found.members.count() for found in live())


def test_new_rules_make_an_incremental_scan_a_full_one():
    crowd()
    pair = add(TOM | {"external_id": "A7"}, MIRA | {"external_id": "a7"})
    actions.scan(Contact)
    save_match_rules(Contact, {"exact": [{"fields": ["external_id"]}]})

    assert not actions.scan(Contact, incremental=True).incremental
    assert live_members() == [pks(*pair)]


def test_scopes_never_match():
    north, south = (Tenant.objects.create(name=name) for name in ("north", "south"))
    one, two, _ = (
        Account.objects.create(tenant=tenant, name="Mira Voss", email="mira@a.example")
        for tenant in (north, north, south)
    )

    actions.scan(Account)

    assert (live_members(), live().get().scope) == ([pks(one, two)], str(north.pk))


def test_a_custom_field_can_be_matched():
    tenant = Tenant.objects.create(name="north")
    one, two, _ = (Account.objects.create(tenant=tenant, extra={"seats": n}) for n in (17, 17, 18))
    save_match_rules(Account, {"exact": [{"fields": ["seats"], "confidence": "likely"}]})

    actions.scan(Account)

    assert (live_members(), live().get().confidence) == ([pks(one, two)], "likely")


def test_a_rule_whose_field_has_gone_stops_the_scan_but_not_a_save():
    document = {"fields": [{"field": "fax", "kind": "phone"}]}
    MatchSetup.objects.create(content_type=get_schema(Contact).content_type, document=document)

    Contact.objects.create(**MIRA)

    with pytest.raises(Refused, match="'fax'"):
        actions.scan(Contact)


def test_every_kind_of_model_scans_with_no_set_up():
    models = {schema.model for schema in schemas() if match_rules(schema.model)["fields"]}

    assert models >= {
        Account,
        Contact,
        Customer,
        Device,
        Holiday,
        Member,
        Product,
        Restaurant,
        Slot,
    }
    assert {actions.scan(model).state for model in models} == {"done"}


def test_a_model_with_nothing_to_match_on_is_told_to_set_up_rules():
    with pytest.raises(Refused, match="Set up its match rules first"):
        actions.scan(Employee)


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (Device, lambda n: {}),
        (Product, lambda n: {"sku": f"item {n}"}),
        (Holiday, lambda n: {"day": date(2030, 1, n + 1)}),
        (Slot, lambda n: {"room": "ab"[n % 2], "hour": n}),
        (Restaurant, lambda n: {}),
    ],
)
def test_any_kind_of_key_is_scanned_page_by_page_and_checked(model, key, monkeypatch):
    monkeypatch.setattr(rows, "_PAGE", 2)
    save_match_rules(model, {"fields": [{"field": "name", "kind": "text"}]})
    names = ["Harbour View", "Old Mill", "Copper Kettle", "Lantern", "Harbour view"]
    first, *_, last = (model.objects.create(name=name, **key(n)) for n, name in enumerate(names))

    assert actions.scan(model).records == len(names)
    assert live_members() == [pks(first, last)]
    assert [match.record for match in actions.find_duplicates(last)] == [first]


def test_a_soft_deleted_record_is_not_matched():
    save_match_rules(Member, {"exact": [{"fields": ["name"]}]})
    _, copy = (Member.objects.create(name="Mira Voss", email=email) for email in "ab")
    copy.delete()

    actions.scan(Member)

    assert live_members() == []


def test_empty_rules_that_are_already_stored_are_no_scan():
    MatchSetup.objects.create(content_type=get_schema(Contact).content_type, document={})

    with pytest.raises(Refused, match="Set up its match rules"):
        actions.scan(Contact)


def test_merge_all_takes_certain_sets_unless_asked_for_more():
    add(MIRA, MIRA, person("Tom Alder"), person("Tom Alder"))
    actions.scan(Contact)

    assert actions.merge_all(Contact).merged == 1
    assert actions.merge_all(Contact, confidence="likely").merged == 1


def test_a_set_that_changed_since_the_scan_does_not_merge_unattended():
    _, copy = add(MIRA, MIRA)
    actions.scan(Contact)
    Contact.objects.filter(pk=copy.pk).update(first_name="Tom")

    run = actions.merge_all(Contact)

    assert (run.merged, [entry.code for entry in run.entries.all()]) == (0, ["confidence"])


def test_a_set_is_explained_field_by_field():
    one, two = add(MIRA, person("Mira Vosss", other_email="MIRA@a.example"))

    (link,) = matching.explain(get_schema(Contact), [two.pk, one.pk])

    assert (link.left, link.right, link.confidence) == (one.pk, two.pk, "certain")
    assert {"Last name: one slip apart", "Email / Other email: the same"} < set(
        map(str, link.reasons)
    )


def test_a_large_scan_shows_progress_and_reads_a_page_at_a_time(monkeypatch):
    monkeypatch.setattr(rows, "_PAGE", 500)
    people = strangers(2600)
    add(*people, *people[:26])
    seen = []

    with CaptureQueriesContext(connection) as queries:
        scan = actions.scan(Contact, progress=lambda done, total: seen.append((done, total)))

    assert (scan.records, scan.sets_created) == (2626, 26)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, 100), (100, 100))
    assert len(set(seen)) > 3
    assert len(queries) < 120  # Some of them report progress, and depend on the clock.


def test_scanning_needs_the_permission_to_configure():
    with pytest.raises(PermissionDenied):
        actions.scan(Contact, user=make_user("reviewer", "review", "merge"))


def running_scan(silent_for):
    return Scan.objects.create(
        content_type=get_schema(Contact).content_type,
        state="running",
        lease="a worker's",
        lease_until=timezone.now() + timedelta(minutes=2) - silent_for,
    )


def test_scans_of_one_model_do_not_overlap():
    running_scan(silent_for=timedelta(0))

    with pytest.raises(Refused, match="under way"):
        actions.scan(Contact)


def test_a_scan_whose_worker_died_is_taken_up_again():
    add(MIRA, MIRA)
    abandoned = running_scan(silent_for=timedelta(hours=1))

    scan_job.ScanRunner.resend()
    scan_job.ScanRunner.handle_message(abandoned.pk)
    scan_job.ScanRunner.handle_message(abandoned.pk)

    assert list(Scan.objects.values_list("state", "sets_created")) == [("done", 1)]


def test_a_workers_scan_is_tried_again_after_a_temporary_error(monkeypatch):
    def locked(*arrays):
        raise OperationalError("database is locked")

    add(MIRA, MIRA)
    queued = actions.start_scan(Contact)
    with monkeypatch.context() as patch:
        patch.setattr(match_keys, "key_inserts", locked)
        scan_job.ScanRunner.handle_message(queued.pk)
    assert Scan.objects.get().state == "queued"

    scan_job.ScanRunner.handle_message(queued.pk)

    assert list(Scan.objects.values_list("state", "error")) == [("done", "")]


def test_a_failed_scan_says_so_and_the_next_one_misses_nothing(monkeypatch):
    crowd()
    actions.scan(Contact)
    pair = add(MIRA, MIRA)
    with monkeypatch.context() as patch:
        patch.setattr(match_keys, "key_inserts", lambda *arrays: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            actions.scan(Contact, incremental=True)
    assert "ZeroDivisionError" in Scan.objects.get(state="failed").error

    actions.scan(Contact, incremental=True)

    assert (live_members(), MatchEntry.objects.count()) == ([pks(*pair)], 42)
    assert len(actions.find_duplicates(Contact(**MIRA))) == 2


@pytest.mark.django_db(transaction=True)
def test_a_worker_scans(worker):
    pair = add(MIRA, MIRA)

    scan = actions.start_scan(Contact)

    wait_until(Scan.objects.filter(pk=scan.pk, state="done").exists)
    assert live_members() == [pks(*pair)]


def test_the_command_says_what_it_found():
    add(MIRA, MIRA, TOM)
    out = io.StringIO()

    call_command("dedupe", "scan", "--model", "contacts.Contact", stdout=out)

    assert out.getvalue().splitlines() == [
        "Scanned 3 records: 1 new set, 0 changed, 0 closed.",
        "Open sets: 1 certain, 0 likely, 0 possible.",
    ]
