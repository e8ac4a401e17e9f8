import math

import pytest

from crm_merge.jobs import dispatch
from crm_merge.sweep import timer


@pytest.fixture
def eager(settings, monkeypatch):
    """Celery runs tasks in this process. The pages do not sweep unless the test lets them."""
    settings.CELERY_TASK_ALWAYS_EAGER = settings.CELERY_TASK_EAGER_PROPAGATES = True
    assert dispatch.celery_app().conf.task_always_eager
    monkeypatch.setattr(timer, "_last_sweep", math.inf)
