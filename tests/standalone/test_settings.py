import stat
from concurrent.futures import ThreadPoolExecutor

import celery
import pytest
from django.core.exceptions import ImproperlyConfigured

from crm_merge.standalone import celery_app, environment


def test_each_data_folder_gets_a_secret_key_of_its_own_and_keeps_it(tmp_path):
    key = environment.secret_key(tmp_path / "one")

    assert environment.secret_key(tmp_path / "one") == key
    assert environment.secret_key(tmp_path / "two") != key


def test_only_its_owner_can_read_the_secret_key(tmp_path):
    environment.secret_key(tmp_path)

    assert stat.S_IMODE((tmp_path / "secret_key").stat().st_mode) == 0o600


def test_sqlite_writers_queue_also_when_the_file_is_named_by_database_url(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/other.db")

    assert environment.database(tmp_path)["OPTIONS"]["transaction_mode"] == "IMMEDIATE"


def test_a_malformed_database_url_is_refused_without_showing_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "pg//me:hunter2@127.0.0.1/crm")

    with pytest.raises(ImproperlyConfigured, match="DATABASE_URL") as refusal:
        environment.database(tmp_path)

    assert "hunter2" not in str(refusal.value)


def test_every_thread_sends_through_the_projects_celery_app():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(lambda: celery.current_app.main).result() == celery_app.main
