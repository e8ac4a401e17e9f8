"""`manage.py demo`, run for real."""

import sqlite3
from contextlib import closing

import pytest

from tests.services import wait_until
from tests.standalone.project import Demo, manage
from tests.standalone.visitor import Visitor

pytestmark = pytest.mark.service

SWEEP_EVERY_SECOND = """
from django_celery_beat.models import IntervalSchedule, PeriodicTask
interval = IntervalSchedule.objects.create(every=1, period="seconds")
PeriodicTask.objects.create(name="Often", task="crm_merge.sweep", interval=interval)
"""


def count(demo, rows):
    with closing(sqlite3.connect(demo.folder / "data" / "db.sqlite3", timeout=20)) as database:
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def log_in(demo, password):
    """Follow the printed address through the login form, and return the address reached."""
    return Visitor(demo.printed("Open")).log_in(demo.printed("Username"), password).url


@pytest.fixture(scope="module")
def demo():
    with Demo() as running:
        yield running


def test_the_printed_login_opens_the_printed_address(demo):
    assert demo.printed("Open").startswith("http://127.0.0.1:")
    assert log_in(demo, demo.printed("Password")) == demo.printed("Open")


def test_a_second_run_keeps_the_data_and_the_login(demo):
    tables = ("contacts_contact", "crm_merge_duplicateset", "crm_merge_ruleversion")
    password, before = demo.printed("Password"), [count(demo, table) for table in tables]

    demo.stop()
    assert (demo.process.returncode, "Traceback" in demo.log) == (0, False)
    demo.start()

    assert [count(demo, table) for table in tables] == before
    assert log_in(demo, password) == demo.printed("Open")


def test_its_own_beat_and_worker_merge_what_is_queued(demo):
    manage(demo.folder, "shell", "-c", SWEEP_EVERY_SECOND).check_returncode()

    manage(demo.folder, "dedupe", "merge", "--all", "--background").check_returncode()

    assert wait_until(lambda: count(demo, "crm_merge_run WHERE state = 'done' AND merged > 20"))


def test_a_file_is_loaded_and_scanned_instead_of_the_invented_contacts(tmp_path, migrate):
    row = "Ann,Lee,ann.lee@example.com,04/03/1980\n"
    (tmp_path / "mine.csv").write_text("first_name,last_name,email,birthdate\n" + row * 2)

    migrate((demo := Demo(tmp_path / "mine.csv", "--date-order=dmy")).folder)

    with demo:
        assert (count(demo, "contacts_contact"), count(demo, "crm_merge_duplicateset")) == (2, 1)
