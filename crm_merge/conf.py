"""The `CRM_MERGE` settings dict and its defaults."""

from django.conf import settings

DEFAULTS: dict[str, int] = {
    "SNAPSHOT_DAYS": 90,
    "MAX_SET_SIZE": 1000,
    "BATCH_SIZE": 250,
    "LEASE_SECONDS": 120,
    "MAX_FAILURES": 25,
    "WORKERS_PER_RUN": 4,
}


def setting(name: str) -> int:
    value: int = getattr(settings, "CRM_MERGE", {}).get(name, DEFAULTS[name])
    return value
