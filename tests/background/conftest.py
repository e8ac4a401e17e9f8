import pytest

import crm_merge.tasks  # noqa: F401
from crm_merge import dispatch
from crm_merge.actions import working
from tests.background.tools import Broker


@pytest.fixture
def broker(db, monkeypatch, settings):
    """Each message that it delivers gets one batch of two sets done."""
    settings.CRM_MERGE = {"BATCH_SIZE": 2, "WORKERS_PER_RUN": 1}
    monkeypatch.setattr(working, "TURN_SECONDS", 0)
    broker = Broker()
    monkeypatch.setattr(dispatch, "send", broker.send)
    return broker
