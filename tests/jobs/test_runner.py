"""Every kind of job is treated alike when its worker or its database fails."""

import gc

import pytest
from celery.exceptions import SoftTimeLimitExceeded
from django.db import OperationalError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from crm_merge import actions
from crm_merge.actions import history, runs
from crm_merge.contacts.models import Contact
from crm_merge.imports.uploads.worker import UploadRunner
from crm_merge.jobs import garbage_collector, runner
from crm_merge.matching.scan_job import ScanRunner
from crm_merge.models import Scan, Upload
from crm_merge.registry import get_schema
from crm_merge.runs.run_undo import UndoRunner
from crm_merge.runs.worker import RunRunner
from crm_merge.sweep import periodic
from tests.host.models import Customer
from tests.host.tools import make_user
from tests.runs.tools import ago, make_sets

FILE = b"First Name,Last Name\nMira,Holt\n"


@pytest.fixture(params=[RunRunner, UndoRunner, ScanRunner, UploadRunner])
def job(request, broker):
    """The runner of a job that is waiting for a worker."""
    kind = request.param
    make_sets(3)
    if kind is RunRunner:
        return kind(runs.start_run(get_schema(Customer), user=None))
    if kind is UndoRunner:
        return kind(history.start_undo(actions.merge_all(Customer)))
    if kind is ScanRunner:
        return kind(actions.start_scan(Customer))
    upload = Upload.objects.create(
        content_type=get_schema(Contact).content_type,
        user=make_user("ana", "import"),
        state="queued",
    )
    upload.parts.create(data=FILE)
    kind(upload).send()
    return kind(upload)


def problem(job):
    """Why the job failed, or "" if it succeeded. It must have ended."""
    assert not job.unfinished().exists()
    row = job.row.values().get()
    return row.get("problem") or row.get("error") or row.get("report", {}).get("refusal", "")


def raise_at_first(monkeypatch, job, errors):
    real = type(job).steps

    def steps(self):
        if errors:
            raise errors.pop()
        yield from real(self)

    monkeypatch.setattr(type(job), "steps", steps)


def sweep_and_work(broker, times):
    for _ in range(times):
        broker.deliver_all()
        periodic.sweep()


def test_a_busy_database_never_uses_up_a_jobs_attempts(job, broker, monkeypatch):
    raise_at_first(monkeypatch, job, [OperationalError("database is locked")] * 4)

    sweep_and_work(broker, 5)

    assert problem(job) == ""


def test_a_third_time_limit_fails_a_job(job, broker, monkeypatch):
    raise_at_first(monkeypatch, job, [SoftTimeLimitExceeded()] * 3)

    sweep_and_work(broker, 4)

    assert "three times" in problem(job)


@pytest.mark.parametrize(("earlier_deaths", "fails"), [(1, False), (2, True)])
def test_a_dead_workers_job_is_taken_over_twice(job, broker, earlier_deaths, fails):
    broker.messages.clear()
    job.row.update(lease="dead", lease_until=ago(seconds=1), expired_leases=earlier_deaths)

    sweep_and_work(broker, 2)

    assert bool(problem(job)) == fails


def test_another_error_fails_a_job_without_quoting_it(job, broker, monkeypatch):
    raise_at_first(monkeypatch, job, [ValueError("Mira")])

    broker.deliver_all()

    assert problem(job) == "It met an error (ValueError). The log says where."


def test_a_worker_waits_for_the_database_with_no_sweep(transactional_db, job, broker, monkeypatch):
    monkeypatch.setattr(runner, "RETRY_WAITS", (0, 0))
    raise_at_first(monkeypatch, job, [OperationalError("database is locked")] * 2)

    broker.deliver_all()

    assert problem(job) == ""


@pytest.mark.postgres_in_ci
def test_work_under_way_before_the_lease_fields_is_taken_over(transactional_db, broker):
    user, customers = make_user("ana", "import"), get_schema(Customer).content_type
    before = [("crm_merge", "0002_new_tables_and_fields"), ("contacts", "0002_accounts_and_leads")]
    try:
        (executor := MigrationExecutor(connection)).migrate(before)
        old = executor.loader.project_state(before).apps
        running = {"state": "running", "attempts": 2}
        old.get_model("crm_merge", "Scan").objects.create(
            **running, content_type_id=customers.pk, alive_at=ago(seconds=0)
        )
        upload = old.get_model("contacts", "Upload").objects.create(
            **running, user_id=user.pk, lease="dead", touched_at=ago(hours=1)
        )
        upload.parts.create(data=FILE)
    finally:
        (executor := MigrationExecutor(connection)).migrate(executor.loader.graph.leaf_nodes())
    scan = Scan.objects.filter(content_type=customers)
    assert (scan.get().expired_leases, Upload.objects.get().expired_leases) == (1, 1)

    sweep_and_work(broker, 2)
    assert (scan.get().state, Contact.objects.count()) == ("running", 1)

    scan.update(lease_until=ago(seconds=1))
    sweep_and_work(broker, 2)
    assert scan.get().state == "done"


@pytest.mark.django_db
@pytest.mark.parametrize("usual", [700, 0, 200_000])
def test_a_job_collects_garbage_rarely_and_leaves_the_hosts_threshold_as_it_was(usual):
    def stop(done, total):
        seen.append(gc.get_threshold())
        raise RuntimeError

    make_sets(1)
    seen, before = [], gc.get_threshold()
    gc.set_threshold(usual)
    try:
        with pytest.raises(RuntimeError):
            actions.scan(Customer, progress=stop)
        assert seen == [(usual and max(usual, garbage_collector.THRESHOLD), *before[1:])]
        assert gc.get_threshold() == (usual, *before[1:])
    finally:
        gc.set_threshold(*before)


@pytest.mark.django_db(transaction=True)
def test_ctrl_c_halfway_through_a_query_ends_the_job_and_frees_it(monkeypatch):
    def steps(self):
        if connection.vendor == "postgresql":
            connection.connection.pgconn.send_query(b"SELECT 1")
        else:
            transaction.atomic().__enter__()
        raise KeyboardInterrupt
        yield

    monkeypatch.setattr(ScanRunner, "steps", steps)
    with pytest.raises(KeyboardInterrupt):
        actions.scan(Customer)
    assert not connection.in_atomic_block
    assert Scan.objects.values_list("state", "lease").get() == ("failed", "")
