"""A stand-in for Celery's broker, whose messages a test delivers one at a time."""

import pytest

import crm_merge.tasks  # noqa: F401
from crm_merge.jobs import dispatch, runner
from tests.runs.tools import Broker


@pytest.fixture
def broker(db, monkeypatch, settings):
    """Each message that it delivers gets one batch of two sets done."""
    settings.CRM_MERGE = {"BATCH_SIZE": 2, "WORKERS_PER_RUN": 1}
    monkeypatch.setattr(runner, "SLICE_SECONDS", 0)
    broker = Broker()
    monkeypatch.setattr(dispatch, "send", broker.send)
    return broker
