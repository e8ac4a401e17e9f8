"""The settings of the workers in the fault tests."""

from tests.settings import *  # noqa: F403

CRM_MERGE = {"BATCH_SIZE": 10, "LEASE_SECONDS": 2}
CELERY_IMPORTS = ["tests.runs.traps"]
