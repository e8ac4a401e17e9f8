import threading
import time

import pytest
from django.db import connection

from crm_merge import actions
from crm_merge.jobs import dispatch
from crm_merge.storage.transactions import atomically
from tests.host.models import Customer
from tests.runs.tools import make_sets


@pytest.mark.sqlite
def test_one_batch_after_another_does_not_shut_out_other_writers(transactional_db):
    def write():
        Customer.objects.create(name="Host")
        connection.close()

    host = threading.Thread(target=write)
    atomically(lambda: (host.start(), time.sleep(0.5)))
    for _batch in range(10):
        atomically(lambda: time.sleep(0.5))
        if not host.is_alive():
            break
    written = not host.is_alive()
    host.join()

    assert written


def test_many_sets_queued_at_once_wait_for_a_frozen_broker_only_once(transactional_db, monkeypatch):
    attempts = []

    def frozen(*message):
        attempts.append(message)
        time.sleep(0.02)
        raise TimeoutError

    monkeypatch.setattr(dispatch, "_publish", frozen)
    monkeypatch.setattr(dispatch, "_SLOW_SECONDS", 0.01)
    monkeypatch.setattr(dispatch, "_SKIP_SECONDS", 60)
    monkeypatch.setattr(dispatch, "_skip_until", 0.0)

    assert [actions.queue(found).state for found in make_sets(3)] == ["queued"] * 3
    assert len(attempts) == 1
