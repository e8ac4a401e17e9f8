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

#: SQLite has no row locks. With these, writers queue up instead of failing with "locked".
SQLITE_OPTIONS = {
    "transaction_mode": "IMMEDIATE",
    "timeout": 20,
    "init_command": "PRAGMA journal_mode=WAL",
}


def setting(name: str) -> int:
    value: int = getattr(settings, "CRM_MERGE", {}).get(name, DEFAULTS[name])
    return value
