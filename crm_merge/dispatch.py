"""The only sender of Celery messages.

The database says what is to be done; a message only wakes a worker. So one that is lost or cannot
be sent is logged and forgotten, and the periodic sweep sends another.
"""

from celery import current_app
from django.db import transaction

MERGE_QUEUED = "crm_merge.merge_queued"
SCAN = "crm_merge.scan"
SWEEP = "crm_merge.sweep"

# Without these, a broker that is down or frozen would hold up the web request.
_IMPATIENT = {"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 1}


def send(task_name: str, *args: object) -> None:
    """Send a task once the current transaction has committed."""

    def publish() -> None:
        options = {**current_app.conf.broker_transport_options, **_IMPATIENT}
        with current_app.connection_for_write(transport_options=options) as connection:
            current_app.send_task(
                task_name, args, connection=connection, retry=False, ignore_result=True
            )

    transaction.on_commit(publish, robust=True)
