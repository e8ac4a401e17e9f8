import subprocess
import sys

import pytest
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from crm_merge import actions, signals, tasks
from crm_merge.actions.rules import delete_rules
from crm_merge.contacts.models import Contact
from crm_merge.errors import Refused
from crm_merge.matching.scan_phases import reading
from crm_merge.models import Run, Scan
from crm_merge.registry import get_schema
from crm_merge.schedules import beat
from crm_merge.schedules.models import Schedule
from crm_merge.schedules.tasks import start_schedules
from crm_merge.sweep import periodic
from tests.host.models import Account, Customer
from tests.host.tools import make_user, receiving, rule
from tests.runs.tools import account_set, ago, make_sets, members, states, tally
from tests.services import ROOT

pytestmark = [pytest.mark.usefixtures("broker"), pytest.mark.sqlite_in_ci]


def due(model=Customer, **options):
    values = {"name": "Nightly", "is_on": True, "scan_first": False} | options
    schedule = Schedule.objects.create(content_type=get_schema(model).content_type, **values)
    Schedule.objects.update(next_run_at=ago(days=3))
    return schedule


def twins():
    for _ in range(2):
        Contact.objects.create(first_name="Mira", last_name="Okafor", email="mira@example.com")


def test_migrating_schedules_the_sweep_and_keeps_an_admins_change():
    PeriodicTask.objects.update(queue="slow")

    beat.install()

    assert set(PeriodicTask.objects.filter(enabled=True).values_list("task", "queue")) == {
        (tasks.sweep.name, "slow"),
        (start_schedules.name, "slow"),
    }


def test_a_schedule_is_off_until_it_is_turned_on():
    due(is_on=Schedule().is_on)

    start_schedules()

    assert not Run.objects.exists()


def test_a_due_schedule_runs_once_however_often_beat_asks(broker):
    found = make_sets(3)
    due(max_sets=2)

    for _ in range(2):
        start_schedules()
        broker.deliver_all()

    assert states(found) == ["merged", "merged", "open"]
    assert Schedule.objects.get().next_run_at > timezone.now()


def test_a_schedule_waits_for_its_last_run_to_end(broker):
    make_sets(1)
    due()
    start_schedules()
    actions.pause_run(Run.objects.get())

    Schedule.objects.update(next_run_at=ago(seconds=1))
    start_schedules()
    assert Run.objects.count() == 1
    assert "has not ended" in Schedule.objects.get().skipped_because

    actions.cancel_run(Run.objects.get())
    Schedule.objects.update(next_run_at=ago(seconds=1))
    start_schedules()
    assert (Run.objects.count(), Schedule.objects.get().skipped_because) == (2, "")


def test_a_schedule_can_scan_first(broker, admin_client):
    twins()
    due(Contact, scan_first=True)

    start_schedules()
    broker.deliver_all()

    assert Contact.objects.count() == 1
    assert "Scanned first" in admin_client.get(f"/dedupe/runs/{Run.objects.get().pk}/").text


def test_a_schedule_waits_for_another_scan(broker):
    twins()
    due(Contact, scan_first=True)
    actions.start_scan(Contact)
    Scan.objects.update(state="running", lease_until=ago(minutes=-1))
    start_schedules()
    broker.deliver_all()
    assert Contact.objects.count() == 2

    Scan.objects.update(state="done", finished_at=timezone.now())
    periodic.sweep()
    broker.deliver_all()

    assert Contact.objects.count() == 1


def test_a_scan_that_keeps_killing_its_worker_stops_the_run(broker):
    due(Contact, scan_first=True)
    start_schedules()
    broker.deliver_one()
    Scan.objects.update(lease="dead", lease_until=ago(seconds=1), expired_leases=2)

    broker.deliver_all()

    run = Run.objects.get()
    assert (run.state, bool(run.finished_at)) == ("stopped", True)


def test_a_schedule_uses_its_own_rule_set(broker):
    (found,) = make_sets(1)
    members(found).update(score=2)
    due(rule_set=actions.save_rules(Customer, rule("score", "sum"), name="Sums", activate=False))

    start_schedules()
    broker.deliver_all()

    assert members(found).get().score == 4


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_schedule_neither_merges_nor_reports_what_its_user_cannot_see(broker, dry_run):
    account_set("north")
    hidden = account_set("south")
    due(Account, user=make_user("ana", "merge_in_bulk", tenants=["north"]), dry_run=dry_run)

    start_schedules()
    broker.deliver_all()

    run = Run.objects.get()
    assert (run.total, run.merged, states([hidden])) == (1, 1, ["open"])
    assert not run.entries.filter(duplicate_set=hidden).exists()


@pytest.mark.parametrize("loss", ["deleted", "deactivated"])
def test_a_schedule_whose_user_has_gone_does_not_run(loss):
    ana = make_user("ana", "merge_in_bulk", tenants=["north"])
    due(Account, user=ana)
    ana.is_active = False
    ana.delete() if loss == "deleted" else ana.save()

    start_schedules()

    assert not Run.objects.exists()
    assert f"ana, has been {loss}" in Schedule.objects.get().skipped_because


def test_a_hosts_own_message_starts_one_run_however_late_it_is_repeated(broker):
    found = make_sets(2)

    for _ in range(2):
        tasks.merge_all.apply(["host.Customer"], {"max_sets": 1}, task_id="one", throw=True)
        broker.deliver_all()

    assert tally(Run.objects.get()) == ("done", 1, 0, 0)
    assert states(found) == ["merged", "open"]


def test_a_hosts_own_runs_of_one_name_do_not_overlap():
    started = [tasks.merge_all("host.Customer", name=name) for name in ("a", "a", "b")]

    assert [bool(pk) for pk in started] == [True, False, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"confidence": "sure"}, "confidence is 'sure'"),
        ({"max_sets": 0}, "max_sets is 0"),
        ({"max_set_size": "5"}, "max_set_size is '5'"),
        ({"rule_set": "Typo"}, "no rule set “Typo”"),
        ({"username": "nobody"}, "No user"),
        ({"notify": ["ops"]}, "email addresses"),
    ],
)
def test_a_mistake_in_a_hosts_own_schedule_is_named(options, cause):
    with pytest.raises(Refused, match=cause):
        tasks.merge_all("host.Customer", **options)


def test_the_tasks_need_no_django_celery_beat():
    program = """
import sys, django
from django.conf import settings
apps = ["django.contrib.auth", "django.contrib.contenttypes", "crm_merge"]
settings.configure(INSTALLED_APPS=apps)
django.setup()
import crm_merge.tasks, crm_merge.urls
assert "django_celery_beat" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_a_set_queued_during_a_scan_is_merged_between_its_steps(broker, monkeypatch):
    twins()
    due(Contact, scan_first=True)
    start_schedules()
    found, seen = make_sets(1), []

    def read(*arguments, real=reading.own_rows):
        actions.queue(found[0])
        result = real(*arguments)
        seen.extend(states(found))
        return result

    monkeypatch.setattr(reading, "own_rows", read)
    with receiving(signals.post_merge, lambda **_: seen.append(Scan.objects.get().state), Customer):
        broker.deliver_all()

    assert (seen, Contact.objects.count()) == (["queued", "running"], 1)


def test_a_run_whose_scan_fails_stops_and_says_why(broker, monkeypatch):
    twins()
    due(Contact, scan_first=True)
    start_schedules()
    monkeypatch.setattr(reading, "own_rows", lambda *_: 1 / 0)

    broker.deliver_all()

    assert "ZeroDivisionError" in Run.objects.get(state="stopped").problem


def test_rules_that_a_schedule_uses_cannot_be_deleted():
    due(rule_set=(own := actions.save_rules(Customer, {}, name="Own", activate=False)))

    with pytest.raises(Refused, match="A schedule uses these rules"):
        delete_rules(own)
