"""A worker with short global time limits, no beat, and merges that take longer than the limits."""

from tests.settings import *  # noqa: F403

CELERY_TASK_SOFT_TIME_LIMIT, CELERY_TASK_TIME_LIMIT = 0.2, 0.4
CELERY_TASK_ANNOTATIONS = {"*": {"soft_time_limit": 0.2, "time_limit": 0.4}}
CELERY_BEAT_SCHEDULER = "celery.beat:PersistentScheduler"
CELERY_IMPORTS = ["tests.deployments.slow_host"]
