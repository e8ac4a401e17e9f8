"""Connection pools, timeouts, collations, and SQLite with Django's default options."""

from contextlib import contextmanager

import pytest
from django.db import connection, connections

from crm_merge import actions, signals
from crm_merge.actions import history
from crm_merge.models import Merge, RunUndo
from crm_merge.storage import analyze, text_search, transactions
from crm_merge.storage.reads import stream
from crm_merge.sweep import periodic
from tests.deployments.journey import fetch, log_in, take_journey
from tests.host.models import Account, Customer
from tests.host.tools import receiving
from tests.runs.tools import account_set, make_sets, states, tally
from tests.services import ROOT, PgBouncer, Unavailable
from tests.views.tools import Page, url

on_postgres = pytest.mark.postgres


@pytest.fixture
def pgbouncer(transactional_db, monkeypatch):
    try:
        pool = PgBouncer(postgres_port=connection.settings_dict["PORT"])
    except Unavailable as error:
        pytest.skip(str(error))
    with pool, monkeypatch.context() as patch:
        connection.close()
        patch.setitem(connection.settings_dict, "PORT", pool.port)
        yield
        connection.close()


@pytest.fixture
def timeout(transactional_db, monkeypatch):
    """Call it to give this connection a timeout, with no pause between attempts."""
    monkeypatch.setattr(transactions, "_FIRST_WAIT", 0)
    monkeypatch.setattr(transactions, "_SECONDS_FOR_TIMEOUTS", 0)
    yield lambda name, value: connection.cursor().execute(f"SET {name} = '{value}'")
    connection.close()


@contextmanager
def locked(pk):
    """Another connection holds this customer's row."""
    other = connections["default"].copy()
    try:
        other.cursor().execute(f"BEGIN; SELECT 1 FROM host_customer WHERE id = {pk} FOR UPDATE")
        yield
    finally:
        other.close()


@on_postgres
def test_everything_works_through_pgbouncer_with_atomic_requests(
    pgbouncer, eager, client, tmp_path, monkeypatch
):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    log_in(client)

    take_journey(client, tmp_path)


def test_no_source_file_keeps_a_cursor_open():
    files = list((ROOT / "crm_merge").rglob("*.py"))

    assert [file.name for file in files if ".iterator(" in file.read_text()] == []


def test_a_stream_keeps_the_order_and_gives_each_row_once(db):
    for name in "dbeac":
        Customer.objects.create(name=name)
    names = Customer.objects.values_list("name", flat=True)

    assert "".join(stream(names.order_by("-name"), 2)) == "edcba"
    assert "".join(stream(names, 2)) == "dbeac"


@on_postgres
@pytest.mark.parametrize(("name", "value"), [("lock_timeout", "10ms"), ("statement_timeout", "1s")])
def test_a_locked_set_waits_while_the_others_merge(timeout, broker, settings, name, value):
    slow = name == "statement_timeout"
    settings.CRM_MERGE = {"BATCH_SIZE": 1 if slow else 2, "MAX_FAILURES": 1}
    found = make_sets(3)
    run = actions.merge_all(Customer, background=True)
    timeout(name, value)

    with locked(found[0].member_pks()[0]):
        for _ in range(3 if slow else 8):
            broker.deliver_one()
        assert states(found) == ["queued", "merged", "merged"]
        assert run.sets.get(state="queued").expired_leases == 0
    broker.deliver_all()

    assert tally(run) == ("done", 3, 0, 0)


@on_postgres
def test_a_set_that_is_always_too_slow_is_held_and_the_run_ends(timeout, broker):
    make_sets(1, name="Slow"), make_sets(1)

    def take_too_long(plan, **_):
        if plan.values["name"] == "Slow":
            connection.cursor().execute("SET LOCAL statement_timeout = 1; SELECT pg_sleep(5)")

    with receiving(signals.pre_merge, take_too_long, Customer):
        run = actions.merge_all(Customer)

    assert (tally(run), run.entries.get().code) == (("done", 1, 1, 0), "database_busy")


@on_postgres
def test_a_run_goes_on_without_statistics_that_take_too_long(timeout, monkeypatch):
    monkeypatch.setattr(analyze, "_OUTGROWN", "SELECT 'host_note' WHERE %s::text[] IS NOT NULL")
    monkeypatch.setattr(analyze, "_too_slow", set())
    make_sets(1)

    def slow(execute, sql, *arguments):
        too_long = "SET LOCAL statement_timeout = 1; SELECT pg_sleep(5)"
        return execute(too_long if sql.startswith("ANALYZE") else sql, *arguments)

    with connection.execute_wrapper(slow):
        run = actions.merge_all(Customer)

    assert (tally(run), analyze._too_slow) == (("done", 1, 0, 0), {"host_note"})


@on_postgres
def test_a_single_merge_is_tried_again_after_a_lock_timeout(timeout, monkeypatch):
    (found,) = make_sets(1)
    timeout("lock_timeout", "10ms")
    monkeypatch.setattr(transactions, "_SECONDS_FOR_TIMEOUTS", 60)
    (lock := locked(found.member_pks()[0])).__enter__()
    monkeypatch.setattr(transactions.random, "uniform", lambda *_: lock.gen.close() or 1)

    actions.merge_set(found)

    assert states([found]) == ["merged"]


@on_postgres
def test_a_page_says_that_the_records_are_busy(timeout, client):
    log_in(client)
    (found,) = make_sets(1)
    page = Page.get(client, url("set", found))
    timeout("lock_timeout", "10ms")

    with locked(found.member_pks()[0]):
        answer = page.press("Merge and next")
        run = actions.merge_many(Customer, [found.member_pks()])

    assert (answer.status, "Try again in a moment" in answer.html) == (503, True)
    assert (tally(run), run.entries.get().code) == (("done", 0, 1, 0), "database_busy")


@on_postgres
def test_the_undo_of_a_run_outlasts_a_lock(timeout, broker):
    make_sets(2)
    run = actions.merge_all(Customer)
    timeout("lock_timeout", "10ms")

    with locked(Customer.objects.first().pk):
        history.start_undo(run)
    periodic.sweep()
    broker.deliver_all()

    assert RunUndo.objects.get().finished_at
    assert not Merge.objects.filter(undone_at=None).exists()


@on_postgres
def test_searches_work_on_a_case_insensitive_collation(db, client):
    connection.cursor().execute(
        "CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
        "ALTER TABLE host_account ALTER name TYPE text COLLATE ci, ALTER owner TYPE text COLLATE ci"
    )
    log_in(client)
    found = account_set("north")
    Account.objects.update(owner="Zoë")
    Account.objects.create(tenant=Account.objects.first().tenant, name="Élan 100% Ltd")

    def queue(**query):
        return fetch(client, url("sets", model="host.account", **query))

    assert "north shop" in queue(q="SHOP", owner="zoË", sort="owner")
    assert "north shop" not in queue(q="s_op")
    assert "Élan 100% Ltd" in fetch(client, url("fix", found, **{"add-q": "élan 100%"}))
    actions.merge_set(found)
    assert "north shop" in fetch(client, url("history", model="host.account", q="shop"))


def test_a_list_of_codes_is_searched_by_whole_codes(db):
    for name in ("web", "fair,web", "webinar", ""):
        Customer.objects.create(name=name)
    names = Customer.objects.order_by("pk").values_list("name", flat=True)

    assert list(names.filter(text_search.lists_any("name", ["web"]))) == ["web", "fair,web"]
    assert not names.filter(text_search.lists_any("name", []))


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("IMMEDIATE", 20_000)),
        ({"transaction_mode": "DEFERRED", "timeout": 3}, ("DEFERRED", 3000)),
    ],
)
def test_sqlite_writers_queue_unless_the_host_chose_otherwise(db, tmp_path, options, expected):
    other = connections["default"].copy()
    other.settings_dict.update(NAME=tmp_path / "plain.sqlite3", OPTIONS=options)

    (waits,) = other.cursor().execute("PRAGMA busy_timeout").fetchone()
    other.close()

    assert (other.transaction_mode, waits) == expected
