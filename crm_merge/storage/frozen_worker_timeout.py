"""Make PostgreSQL end the transaction of a process that has frozen, so that its locks are freed.

To the server, a frozen process looks like one that waits in a host's slow hook: both are idle in
a transaction. So a thread pings the connection. It stops only if the whole process does.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import connection

from crm_merge.conf import setting

# These last for one transaction, which is safe behind pgbouncer. The TCP timeout covers a process
# that freezes while a large result is on its way. A shorter limit that the host has set stays.
_SET_LIMITS = """
    SELECT set_config(name, %s, true)
    FROM unnest(ARRAY['idle_in_transaction_session_timeout', 'tcp_user_timeout']) AS name
    WHERE CASE name WHEN 'tcp_user_timeout' THEN current_setting(name) = '0'
        ELSE current_setting(name)::interval NOT BETWEEN '1ms' AND %s::interval END
"""
_IDLE_IN_TRANSACTION = 2


@contextmanager
def ending_if_frozen() -> Iterator[None]:
    """Limit the current transaction to LEASE_SECONDS without a sign of life from this process."""
    seconds, ended = setting("LEASE_SECONDS"), threading.Event()
    with connection.cursor() as cursor:
        cursor.execute(_SET_LIMITS, [f"{seconds}s"] * 2)
    pings = threading.Thread(
        target=_ping, args=(connection.connection, seconds / 4, ended), name="Ping", daemon=True
    )
    pings.start()
    try:
        yield
    finally:
        ended.set()
        pings.join()  # A ping after the commit would open a new transaction.


def _ping(driver_connection: Any, interval: float, ended: threading.Event) -> None:
    """Both versions of psycopg let threads share a connection."""
    while not ended.wait(interval):
        with suppress(Exception):  # The transaction's own thread meets any real error.
            if driver_connection.info.transaction_status == _IDLE_IN_TRANSACTION:
                with driver_connection.cursor() as cursor:
                    cursor.execute("SELECT 1")
