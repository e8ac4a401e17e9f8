"""The only sender of Celery messages.

The database says what is to be done; a message only wakes a worker. So one that is lost or cannot
be sent is logged and forgotten, and the periodic sweep sends another.
"""

import logging
import time

from celery import Celery, current_app
from django.db import transaction

MERGE_QUEUED = "crm_merge.merge_queued"
SCAN = "crm_merge.scan"
MERGE_ALL = "crm_merge.merge_all"
UNDO_RUN = "crm_merge.undo_run"
SWEEP = "crm_merge.sweep"

# Without these, a broker that is down or frozen would hold up the web request.
_IMPATIENT = {"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 1}

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 0.5
_REST_SECONDS = 2
_resting_until = 0.0
_startup_app: Celery | None = None


def send(task_name: str, *args: object, copies: int = 1) -> None:
    """Send a task once the current transaction has committed."""

    def publish() -> None:
        global _resting_until
        started = time.monotonic()
        if started < _resting_until:
            return
        try:
            _publish(task_name, args, copies)
        except Exception as error:
            kind = type(error).__name__
            logger.warning("Could not send %s (%s). The sweep will send it.", task_name, kind)
            # A request that queues many sets waits for a frozen broker only once.
            if time.monotonic() - started > _PATIENCE_SECONDS:
                _resting_until = time.monotonic() + _REST_SECONDS

    transaction.on_commit(publish)


def remember_app() -> None:
    """Call at start-up. A host's Celery app is current only in the thread that made it; in a web
    server's other threads Celery would hand us an unconfigured one."""
    global _startup_app
    _startup_app = current_app._get_current_object()  # type: ignore[attr-defined]


def celery_app() -> Celery:
    return _startup_app if _startup_app and current_app.main == "default" else current_app


def reaches_other_processes() -> bool:
    """Whether a broker has been chosen, other than the one that lives in this process."""
    url = celery_app().conf.broker_url
    return bool(url) and not str(url).startswith("memory:")


def _publish(task_name: str, args: tuple[object, ...], copies: int) -> None:
    app = celery_app()
    options = {**app.conf.broker_transport_options, **_IMPATIENT}
    with app.connection_for_write(connect_timeout=1, transport_options=options) as broker:
        for _ in range(copies):
            app.send_task(task_name, args, connection=broker, retry=False, ignore_result=True)
