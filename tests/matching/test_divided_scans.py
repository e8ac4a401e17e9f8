"""A scan that is divided into stored parts, done in any order, by any process, and interrupted."""

import random
import subprocess
import sys
from datetime import timedelta
from importlib import import_module

import pytest
from django.db import OperationalError
from django.utils import timezone

from crm_merge import actions
from crm_merge.actions.match_rules import save_match_rules
from crm_merge.contacts.models import Account, Contact
from crm_merge.errors import Refused
from crm_merge.matching import on_save, scan_parts
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.scan_job import ScanRunner, forget_records_read, queue_scan
from crm_merge.matching.scan_phases import comparing, order, planning
from crm_merge.matching.scan_phases.part import ScanPlan
from crm_merge.models import MatchEntry, MatchKey, MatchSetup, Scan, ScanPart, ScanPiece
from crm_merge.registry import get_schema
from crm_merge.storage import match_keys
from crm_merge.storage.transactions import in_transaction
from crm_merge.sweep import periodic
from tests.host.models import Device, Slot
from tests.host.tools import make_user
from tests.host.topics.linked import Buyer
from tests.matching.tools import (
    MIRA,
    TOM,
    add,
    crowd,
    found_sets,
    live,
    live_members,
    people_with_copies,
    pks,
    sets_in_one_process,
)
from tests.merge_rules.matching.people import strangers
from tests.services import ROOT, django_environment

pytestmark = pytest.mark.django_db


@pytest.fixture
def parts_of(monkeypatch):
    return lambda size: monkeypatch.setattr(planning, "RECORDS_PER_PART", size)


@pytest.fixture
def halfway(broker, parts_of):
    """A worker's scan that has read its records, of which two are one person."""
    parts_of(12)
    crowd(20), add(MIRA, MIRA)
    scan = actions.start_scan(Contact)
    deliver_until(broker, "find pairs")
    return scan


def deliver_until(broker, phase):
    while not ScanPart.objects.filter(phase=phase).exclude(finished_at=None).exists():
        broker.deliver_one()


def index():
    return (
        set(MatchEntry.objects.values_list("digest", "key")),
        set(MatchKey.objects.values_list("value", "digest")),
        list(MatchSetup.objects.values_list("statistics_digest", "indexed_digest", "filing")),
    )


def index_of_an_undivided_scan(model, parts_of):
    MatchEntry.objects.all().delete(), MatchKey.objects.all().delete()
    parts_of(10_000)
    scan = actions.scan(model)
    assert (scan.sets_created, scan.sets_updated, scan.sets_closed) == (0, 0, 0)
    return index()


def nothing_is_left():
    return not (ScanPart.objects.exists() or ScanPiece.objects.exists())


def add_accounts():
    rng = random.Random(1)
    words = ["Birch", "Kestrel", "Harbour", "North", "Logistics", "Foods", "Dental"]
    forms = ["", " Ltd", " GmbH, Köln", " Inc (Leeds branch)"]
    Account.objects.bulk_create(
        Account(
            name=" ".join(name := rng.sample(words, 2)) + rng.choice(forms),
            website=rng.choice(["", f"https://{name[0]}-{name[1]}.example/en"]),
            street=rng.choice(["", "1 Mill Lane", "1 Mill Lane, Suite 2"]),
        )
        for _ in range(120)
    )


@pytest.mark.parametrize("model", [Contact, Account])
def test_parts_in_any_order_find_what_one_process_finds(model, broker, parts_of, monkeypatch):
    """Each part is also cut short once, just before it would commit."""
    monkeypatch.setattr(import_module("merge_rules.matching.learn"), "_CANDIDATES", 70)
    monkeypatch.setattr(comparing, "_PARTNERS_AT_ONCE", 5)
    add(*people_with_copies(150)) if model is Contact else add_accounts()
    wanted, rng, commit = sets_in_one_process(model), random.Random(0), scan_parts.StoredPart.commit
    interrupted = set()

    def commit_at_the_second_try(part, result):
        commit(part, result)
        if part.row.pk not in interrupted:
            interrupted.add(part.row.pk)
            raise OperationalError("database is locked")

    monkeypatch.setattr(scan_parts.StoredPart, "commit", commit_at_the_second_try)
    # Without its retry, the whole part is done again.
    monkeypatch.setattr(scan_parts, "atomically", in_transaction)
    parts_of(model.objects.count() // 3 + 1)
    scan = actions.start_scan(model)
    broker.deliver_one()
    scan.refresh_from_db()
    while left := scan_parts.parts_left(scan):
        ready = order.ready_phases(ScanPlan(**scan.plan), left)
        waiting = scan.parts.filter(phase__in=ready, finished_at=None).order_by("pk")
        scan_parts.PartRunner(rng.choice(list(waiting))).work()
    broker.deliver_all()

    scan.refresh_from_db()
    assert len(wanted) > 10
    assert found_sets(model) == wanted
    assert (scan.state, scan.sets_created) == ("done", len(wanted))
    assert scan.records == scan.changed == model.objects.count()
    assert nothing_is_left()
    assert index() == index_of_an_undivided_scan(model, parts_of)


@pytest.mark.parametrize("incremental", [False, True])
def test_a_later_scan_follows_what_sql_has_written(incremental, parts_of):
    parts_of(70)
    records = add(*people_with_copies(100))
    first, second, third, fourth = add(MIRA, MIRA, MIRA, MIRA)
    gone = add(TOM, TOM)
    actions.scan(Contact)
    whole = live().get(members__key=first.pk)
    actions.assign(whole, make_user("ana", "review"))
    Contact.objects.filter(pk__in=pks(third, fourth)).update(
        first_name="Ilse", last_name="Brandt", email="ilse@b.example"
    )
    Contact.objects.filter(pk=records[0].pk).update(**MIRA, company="", phone="", mobile="")
    Contact.objects.filter(pk__in=pks(*gone))._raw_delete("default")

    scan = actions.scan(Contact, incremental=incremental)

    assert (scan.incremental, scan.changed, nothing_is_left()) == (incremental, 3, True)
    assigned = sorted(found.member_pks() for found in live().filter(assigned_to__isnull=False))
    assert assigned == [pks(records[0], first, second), pks(third, fourth)]
    assert pks(*gone) not in live_members()
    assert MatchEntry.objects.count() == Contact.objects.count()


def test_too_many_changes_turn_it_into_a_full_scan(parts_of):
    parts_of(12)
    crowd(20)
    actions.scan(Contact)
    Contact.objects.filter(pk__in=Contact.objects.order_by("pk").values("pk")[9:15]).update(**MIRA)

    scan = actions.scan(Contact, incremental=True)

    assert (scan.incremental, [len(found) for found in live_members()]) == (False, [6])


def test_a_filter_leaves_the_other_sets_alone(parts_of):
    parts_of(4)
    web, fair = add(*[MIRA | {"source": "web"}] * 2), add(*[TOM | {"source": "fair"}] * 2)
    actions.scan(Contact)
    Contact.objects.filter(pk__in=[web[0].pk, fair[0].pk]).update(
        first_name="", last_name="", email="", mobile=""
    )
    late = add(*[strangers(1)[0] | {"source": source} for source in ("web", "fair", "web")])

    actions.scan(Contact, where=[{"field": "source", "in": ["web"]}])

    assert live_members() == [pks(*fair), pks(late[0], late[2])]


@pytest.mark.parametrize("model", [Device, Slot])
def test_any_kind_of_primary_key_divides(model, parts_of):
    parts_of(3)
    own = [{"room": "AB"[n % 2], "hour": n} if model is Slot else {} for n in range(7)]
    model.objects.bulk_create(
        model(name=f"Pump {'xyz'[n % 3] * 9}", **v) for n, v in enumerate(own)
    )
    save_match_rules(model, {"exact": [{"fields": ["name"], "confidence": "certain"}]})

    scan = actions.scan(model)

    assert (scan.records, sorted(map(len, live_members()))) == (7, [2, 2, 3])


def test_new_rules_start_it_again(halfway, broker):
    save_match_rules(Contact, {"fields": [{"field": "mobile", "kind": "mobile"}]})

    broker.deliver_all()

    halfway.refresh_from_db()
    assert (halfway.state, live_members()) == ("done", [])
    assert halfway.rules_digest == MatchConfig(get_schema(Contact)).digest


def test_erasure_deletes_what_it_has_read_and_it_starts_again(halfway, broker):
    assert any(b"mira@a.example" in bytes(piece.data) for piece in ScanPiece.objects.all())

    actions.erase(Contact, Contact.objects.latest("pk").pk)

    assert nothing_is_left()
    broker.deliver_all()
    assert (Scan.objects.get().state, len(live_members())) == ("done", 1)


def test_it_is_not_taken_over_between_two_parts_but_only_when_abandoned(halfway):
    with pytest.raises(Refused, match="under way"):
        actions.scan(Contact)
    late = add(TOM, TOM)
    ScanPart.objects.exclude(finished_at=None).update(
        finished_at=timezone.now() - timedelta(hours=1)
    )
    periodic.sweep()
    assert ScanPiece.objects.exists()

    assert actions.scan(Contact) == halfway

    assert pks(*late) in live_members()


def test_asking_the_workers_for_a_scan_keeps_the_parts_of_an_idle_one(halfway):
    """A run or an upload that waits for a scan asks again at each sweep."""
    finished = ScanPart.objects.exclude(finished_at=None)
    count = finished.update(finished_at=timezone.now() - timedelta(hours=1))

    assert queue_scan(get_schema(Contact), incremental=True, user=None) is None

    assert finished.count() == count


def test_an_abandoned_scan_gives_way_to_one_with_another_filter(halfway):
    ScanPart.objects.exclude(finished_at=None).update(
        finished_at=timezone.now() - timedelta(hours=1)
    )

    scan = actions.scan(Contact, where=[{"field": "first_name", "in": [MIRA["first_name"]]}])

    assert (scan.state, len(live_members()), nothing_is_left()) == ("done", 1, True)
    assert "another filter" in Scan.objects.get(pk=halfway.pk, state="failed").error


def test_what_was_ready_before_it_started_again_is_not_started(halfway, broker):
    halfway.refresh_from_db()
    left = scan_parts.parts_left(halfway)
    forget_records_read()
    ScanRunner.handle_message(halfway.pk)

    assert ScanRunner(halfway).do_a_part(left) is None


def test_ctrl_c_is_not_reported_as_an_error(parts_of, caplog):
    def interrupt(done, total):
        raise KeyboardInterrupt

    parts_of(2)
    crowd(4)
    with pytest.raises(KeyboardInterrupt):
        actions.scan(Contact, progress=interrupt)

    assert (Scan.objects.get().error, nothing_is_left()) == ("It was interrupted.", True)
    assert "ERROR" not in caplog.text


@pytest.mark.parametrize("phase", ["find pairs", "store entries"])
def test_nothing_stays_indexed_of_what_is_deleted_or_replaced_meanwhile(halfway, broker, phase):
    deliver_until(broker, phase)
    deleted, edited = Contact.objects.order_by("pk")[:2]
    key, edited.email = deleted.pk, "new@b.example"
    deleted.delete(), edited.save()

    broker.deliver_all()

    assert not MatchEntry.objects.filter(key=key).exists()
    assert MatchEntry.objects.values("key").distinct().count() == Contact.objects.count()
    assert not MatchKey.objects.exclude(digest__in=MatchEntry.objects.values("digest")).exists()


def test_the_sweep_deletes_the_pieces_after_a_day_without_work(halfway):
    ScanPart.objects.exclude(finished_at=None).update(
        finished_at=timezone.now() - timedelta(days=2)
    )

    ScanRunner.resend()

    assert (Scan.objects.get().state, nothing_is_left()) == ("queued", True)


def test_a_part_that_kills_three_workers_fails_it(halfway, broker):
    dead = {"lease": "dead", "lease_until": timezone.now(), "expired_leases": 2}
    ScanPart.objects.filter(phase="learn").update(**dead)

    broker.deliver_all()

    assert "three times" in Scan.objects.get(state="failed").error
    assert nothing_is_left()


def test_the_scan_after_a_failure_completes_the_index(halfway, broker, monkeypatch, parts_of):
    with monkeypatch.context() as patch:
        patch.setattr(match_keys, "key_inserts", lambda *arrays: 1 / 0)
        broker.deliver_all()
    assert (Scan.objects.get().state, MatchKey.objects.count()) == ("failed", 0)

    actions.scan(Contact, incremental=True)

    assert index() == index_of_an_undivided_scan(Contact, parts_of)


def test_a_record_that_is_saved_meanwhile_stays_indexed(halfway, broker):
    late = Contact.objects.create(**TOM)

    broker.deliver_all()

    assert MatchEntry.objects.filter(key=late.pk).count() == 1


@pytest.mark.parametrize("incremental", [False, True])
def test_what_the_check_on_save_finds_meanwhile_stays_in_its_set(broker, parts_of, incremental):
    parts_of(12)
    crowd(20)
    miras, toms = add(MIRA, MIRA), add(TOM, TOM)
    actions.scan(Contact)
    Contact.objects.filter(pk=miras[0].pk).update(title="Buyer")
    Contact.objects.filter(pk=toms[0].pk).update(**dict.fromkeys(TOM, ""))
    actions.start_scan(Contact, incremental=incremental)
    deliver_until(broker, "compare")
    late = [Contact.objects.create(**values) for values in (MIRA, TOM)]
    for record in late:
        on_save.store_matches(MatchConfig(get_schema(Contact)), record)

    broker.deliver_all()

    assert Scan.objects.latest("pk").incremental == incremental
    assert live_members() == [pks(*miras, late[0]), pks(toms[1], late[1])]


def test_the_pieces_of_a_model_with_an_encrypted_field_are_encrypted(broker, parts_of):
    parts_of(4)
    twin = {"first_name": "Mira", "last_name": "Voss", "tax_number": "731042291"}
    records = Buyer.objects.bulk_create(Buyer(**r) for r in [twin, *strangers(4), twin])
    actions.start_scan(Buyer)
    deliver_until(broker, "find pairs")

    stored = b"".join(map(bytes, ScanPiece.objects.values_list("data", flat=True)))
    broker.deliver_all()

    assert len(stored) > 1000
    assert b"731042291" not in stored
    assert live_members() == [pks(records[0], records[-1])]


COMMAND = """
import multiprocessing, os, sys, django
django.setup()
from django.core.management import call_command
from crm_merge.matching.scan_job import ScanRunner
from crm_merge.matching.scan_phases import planning

planning.RECORDS_PER_PART = 50
sys.platform = sys.argv[1]
do_a_part, parent = ScanRunner.do_a_part, os.getpid()
# Only the other process can finish the scan.
ScanRunner.do_a_part = lambda *given: do_a_part(*given) if os.getpid() != parent else None
call_command("dedupe", "scan", "--model=contacts.Contact", "--processes=2")
assert not multiprocessing.active_children()
"""


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    "platform",
    [
        pytest.param("linux", id="forked", marks=pytest.mark.sqlite),
        pytest.param("freebsd", id="spawned", marks=pytest.mark.postgres),
    ],
)
def test_the_command_shares_the_parts_with_another_process(platform):
    add(*people_with_copies(60))
    wanted, command = sets_in_one_process(), [sys.executable, "-c", COMMAND, platform]

    subprocess.run(command, env=django_environment(), cwd=ROOT, check=True, timeout=300)

    assert found_sets() == wanted
