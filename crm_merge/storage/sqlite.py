"""Make SQLite's writers wait for each other instead of failing with "database is locked"."""

from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.signals import connection_created

from crm_merge.conf import SQLITE_OPTIONS


def install() -> None:
    connection_created.connect(_queue_writers)
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None:
            _queue_writers(connection)


def _queue_writers(connection: Any, **_signal: Any) -> None:
    """Fill in the two options that the host has not set. Neither changes the database file."""
    if connection.vendor != "sqlite" or connection.alias != DEFAULT_DB_ALIAS:
        return
    if connection.is_in_memory_db():
        return
    chosen = connection.settings_dict["OPTIONS"]
    if "transaction_mode" not in chosen:
        connection.transaction_mode = SQLITE_OPTIONS["transaction_mode"]
    if "timeout" not in chosen and "busy_timeout" not in chosen.get("init_command", ""):
        connection.connection.execute(f"PRAGMA busy_timeout = {SQLITE_OPTIONS['timeout']}000")
