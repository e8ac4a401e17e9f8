"""Real workers on Redis and a real database, with one part made to fail in each test."""

import signal
import sys
import time
from contextlib import ExitStack

import pytest
from django.db import connection
from django.db.models import Count
from django_celery_beat.models import IntervalSchedule

from crm_merge import actions, signals
from crm_merge.actions import history
from crm_merge.contacts.models import Contact
from crm_merge.jobs import dispatch
from crm_merge.models import CleanUp, DuplicateSet, Merge, MergedRecord, Run, RunUndo, Scan
from crm_merge.registry import get_schema
from crm_merge.schedules import beat, starting
from crm_merge.schedules.models import Schedule
from tests.host.models import Customer, Note
from tests.host.tools import dump, make_user, receiving
from tests.matching.tools import add, found_sets, people_with_copies, sets_in_one_process
from tests.plugin import POSTGRES
from tests.runs.tools import ago, make_sets, tally
from tests.services import Worker, wait_until

on_postgres = pytest.mark.postgres


class Beat(Worker):
    def command(self):
        options = ["--loglevel=INFO", "--max-interval=1"]
        return [sys.executable, "-m", "celery", "--app=crm_merge.standalone", "beat", *options]

    def is_ready(self):
        return "beat: Starting" in self.log


class Site:
    def __init__(self, redis, folder, stack):
        self.redis, self.folder, self.stack = redis, folder, stack

    def start(self, kind=Worker, *, twice=False, **options):
        environment = {
            "DJANGO_SETTINGS_MODULE": "tests.runs.worker_settings",
            "TRAPS": str(self.folder),
            "TWICE": "1" * twice,
        }
        process = kind(broker_url=self.redis.url, environment=environment, **options)
        self.stack.enter_context(process)
        self.stack.callback(lambda: print(process.log))
        self.stack.callback(process.kill)
        return process

    def wait_at_the_gate(self, workers=1):
        wait_until(lambda: len(list(self.folder.glob("*.waiting"))) >= workers, what="the gate")

    def open_the_gate(self):
        (self.folder / "open").touch()

    def sweep_until(self, condition):
        """Stands in for beat."""

        def swept():
            dispatch.send(dispatch.SWEEP)
            time.sleep(0.3)
            return condition()

        wait_until(swept, what="the end of the work")


@pytest.fixture
def site(redis, transactional_db, tmp_path, settings):
    settings.CRM_MERGE = {"BATCH_SIZE": 10}
    with ExitStack() as stack:
        yield Site(redis, tmp_path, stack)


def ended(run):
    return lambda: Run.objects.get(pk=run.pk).finished_at


def a_run_with_a_gate_in_its_second_batch():
    make_sets(15), make_sets(1, name="Gate"), make_sets(14)
    return actions.merge_all(Customer, background=True)


def assert_each_set_merged_once_or_held(run, *, merged, failed=0):
    sets = merged + failed
    assert tally(run) == ("done", merged, 0, failed)
    done = DuplicateSet.objects.filter(state="merged")
    assert done.values("merge").distinct().count() == Merge.objects.count() == merged
    assert MergedRecord.objects.values("key").distinct().count() == merged
    held = DuplicateSet.objects.exclude(state="merged")
    assert [(s.state, bool(s.problems[0]["message"])) for s in held] == [("held", True)] * failed
    notes = Customer.objects.annotate(count=Count("notes")).values_list("count", flat=True)
    assert sorted(notes) == [1] * 2 * failed + [2] * merged
    assert Note.objects.count() == 2 * sets


@pytest.mark.parametrize(
    "database",
    [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("postgres", "sqlite")],
)
def test_a_worker_is_killed_in_the_middle_of_a_batch(site, database):
    worker = site.start()
    run = a_run_with_a_gate_in_its_second_batch()
    site.wait_at_the_gate()

    worker.kill()
    assert Merge.objects.count() == 10
    site.open_the_gate()
    worker.start()
    site.sweep_until(ended(run))

    assert_each_set_merged_once_or_held(run, merged=30)


@on_postgres
def test_a_clean_up_outlives_a_killed_worker(site):
    worker = site.start()
    make_sets(15), make_sets(1, name="Gate"), make_sets(14)
    clean_up = actions.clean_up([Customer, Contact], scan=False, background=True)
    site.wait_at_the_gate()

    worker.kill()
    site.open_the_gate()
    worker.start()
    site.sweep_until(CleanUp.objects.filter(state="done").exists)

    assert [run.state for _step, run in clean_up.steps()] == ["done", "done"]
    assert_each_set_merged_once_or_held(clean_up.runs.get(total=30), merged=30)


@on_postgres
@pytest.mark.parametrize("job", ["run", "undo"])
def test_a_frozen_worker_is_taken_over_and_writes_nothing_when_it_wakes(site, job):
    frozen = site.start()
    make_sets(15), make_sets(1, name="Gate"), make_sets(14)
    before = dump()
    run = actions.merge_all(Customer, background=job == "run")
    row = run if job == "run" else history.start_undo(run)
    site.wait_at_the_gate()

    frozen.process.send_signal(signal.SIGSTOP)
    site.open_the_gate()
    other = site.start()
    site.sweep_until(lambda: type(row).objects.get().finished_at)
    other.kill()
    tables = (Run, RunUndo, Merge, DuplicateSet)
    taken_over = dump(), [list(model.objects.order_by("pk").values()) for model in tables]
    finished = frozen.log.count("succeeded")
    frozen.process.send_signal(signal.SIGCONT)
    wait_until(lambda: frozen.log.count("succeeded") > finished, what="the end of its task")

    assert (dump(), [list(m.objects.order_by("pk").values()) for m in tables]) == taken_over
    if job == "run":
        assert_each_set_merged_once_or_held(run, merged=30)
    else:
        assert (dump(), RunUndo.objects.get().problem) == (before, "")


@on_postgres
def test_a_hook_that_is_slower_than_the_lease_is_not_taken_for_frozen(transactional_db, settings):
    settings.CRM_MERGE = {"LEASE_SECONDS": 1}
    make_sets(1)
    limits = []

    def slow_hook(**_):
        with connection.cursor() as cursor:
            cursor.execute("SHOW idle_in_transaction_session_timeout")
            limits.extend(cursor.fetchone())
        time.sleep(1.5)

    with receiving(signals.post_merge, slow_hook, Customer):
        run = actions.merge_all(Customer)

    assert (tally(run), limits) == (("done", 1, 0, 0), ["1s"])


@on_postgres
def test_redis_comes_back_empty(site):
    run = a_run_with_a_gate_in_its_second_batch()
    site.redis.restart()  # With the run's first messages.
    site.start()
    dispatch.send(dispatch.SWEEP)
    site.wait_at_the_gate()

    site.redis.restart()  # And again under a worker.
    site.open_the_gate()
    site.sweep_until(ended(run))

    assert_each_set_merged_once_or_held(run, merged=30)


@on_postgres
def test_postgres_crashes_in_the_middle_of_a_batch(site, pytestconfig):
    # Otherwise recovery would replay everything that earlier tests wrote.
    with connection.cursor() as cursor:
        cursor.execute("CHECKPOINT")
    server, worker = pytestconfig.stash[POSTGRES], site.start()
    run = a_run_with_a_gate_in_its_second_batch()
    site.wait_at_the_gate()

    connection.close()
    server.kill()
    try:
        site.open_the_gate()
        wait_until(lambda: "has lost the database" in worker.log)
    finally:
        server.start()
    wait_until(ended(run))  # With no sweep.

    assert_each_set_merged_once_or_held(run, merged=30)


@on_postgres
def test_every_message_is_delivered_twice(site, monkeypatch):
    publish = dispatch._publish
    monkeypatch.setattr(dispatch, "_publish", lambda task, args, n: publish(task, args, 2 * n))
    site.start(twice=True, pool="prefork", concurrency=2)
    make_sets(100)
    before = dump()

    run = actions.merge_all(Customer, background=True)
    site.sweep_until(ended(run))
    assert_each_set_merged_once_or_held(run, merged=100)

    history.start_undo(run)
    site.sweep_until(lambda: RunUndo.objects.get().finished_at)
    assert dump() == before


@on_postgres
def test_four_workers_share_one_run(site):
    for _ in range(4):
        site.start()
    make_sets(200, name="Gate")

    run = actions.merge_all(Customer, background=True)
    site.wait_at_the_gate(workers=4)
    site.open_the_gate()
    wait_until(ended(run))

    assert_each_set_merged_once_or_held(run, merged=200)


@on_postgres
def test_one_set_always_fails(site):
    worker = site.start()
    make_sets(15), make_sets(1, name="Poison"), make_sets(14)

    run = actions.merge_all(Customer, background=True)
    wait_until(ended(run))

    assert_each_set_merged_once_or_held(run, merged=29, failed=1)
    assert "A merge failed: ValueError" in worker.log


@on_postgres
def test_one_set_always_kills_its_process(site):
    site.start(pool="prefork")
    make_sets(5), make_sets(1, name="Lethal"), make_sets(4)

    run = actions.merge_all(Customer, background=True)
    site.sweep_until(ended(run))

    assert_each_set_merged_once_or_held(run, merged=9, failed=1)


@pytest.mark.parametrize("outage", ["down", "frozen"])
def test_queueing_is_quick_without_redis_and_the_work_is_done_once_it_is_back(
    site, client, outage, monkeypatch
):
    monkeypatch.setattr(dispatch, "_skip_until", 0.0)
    client.force_login(make_user("ana", "merge_in_bulk"))
    make_sets(3)
    page = "/dedupe/runs/new/?model=host.customer"
    client.get(page)
    site.redis.stop() if outage == "down" else site.redis.process.send_signal(signal.SIGSTOP)

    started = time.monotonic()
    try:
        response = client.post(page, {"confidence": "certain", "merge": "on"})
        waited = time.monotonic() - started
    finally:
        site.redis.kill()
    site.redis.start()
    site.start()
    run = Run.objects.get()
    site.sweep_until(ended(run))

    assert (response.status_code, waited < 2) == (302, True)
    assert_each_set_merged_once_or_held(run, merged=3)


@on_postgres
def test_beat_starts_a_schedule_once_although_its_worker_dies_in_the_scan(site):
    for _ in range(2):
        Contact.objects.create(first_name="Mira", last_name="Okafor", email="mira@example.com")
    beat.install()
    IntervalSchedule.objects.update(every=1)
    Schedule.objects.create(
        name="Nightly", content_type=get_schema(Contact).content_type, is_on=True
    )
    Schedule.objects.update(next_run_at=ago(seconds=1))
    worker = site.start()
    site.start(Beat)
    site.wait_at_the_gate()

    worker.kill()
    Schedule.objects.update(next_run_at=ago(seconds=1))
    starting.start_due()
    assert "has not ended" in Schedule.objects.get().skipped_because
    site.open_the_gate()
    worker.start()
    wait_until(ended(Run.objects.get()))

    assert tally(Run.objects.get()) == ("done", 1, 0, 0)
    assert Contact.objects.count() == 1


@on_postgres
def test_a_divided_scan_outlives_its_worker_its_broker_and_its_database(site, pytestconfig):
    with connection.cursor() as cursor:
        cursor.execute("CHECKPOINT")
    add(*people_with_copies(200))
    wanted = sets_in_one_process(Contact)
    server, workers = pytestconfig.stash[POSTGRES], [site.start(), site.start()]
    scan = actions.start_scan(Contact)
    site.wait_at_the_gate()
    wait_until(lambda: scan.parts.filter(phase="read", finished_at=None).count() == 1)

    (waiting,) = site.folder.glob("*.waiting")
    next(w for w in workers if w.process.pid == int(waiting.stem)).kill()
    site.redis.restart()
    connection.close()
    server.kill()
    server.start()
    site.open_the_gate()
    site.sweep_until(Scan.objects.filter(pk=scan.pk, state="done").exists)

    assert found_sets() == wanted
    assert Scan.objects.get().sets_created == len(wanted)
    assert sorted((site.folder / "parts read").read_text().split()) == ["0", "1", "2", "2"]
