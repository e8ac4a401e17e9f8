import math

import pytest

from crm_merge import dispatch
from crm_merge.actions import sweep_timer
from tests.background.conftest import broker  # noqa: F401


@pytest.fixture
def eager(settings, monkeypatch):
    """Celery runs tasks in this process. The pages do not sweep unless the test lets them."""
    settings.CELERY_TASK_ALWAYS_EAGER = settings.CELERY_TASK_EAGER_PROPAGATES = True
    assert dispatch.celery_app().conf.task_always_eager
    monkeypatch.setattr(sweep_timer, "_last_sweep", math.inf)
