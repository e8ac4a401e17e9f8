"""A real Celery worker and beat, as threads of this process."""

import os
import threading

from celery.beat import Service

from crm_merge.jobs import dispatch
from crm_merge.standalone.celery import app


def use_memory_broker() -> None:
    # Celery prefers this variable to any setting.
    os.environ["CELERY_BROKER_URL"] = "memory://localhost/"
    app.conf.broker_transport_options = {"polling_interval": 0.05}


def start_worker_and_beat() -> None:
    """Call once, after migrating. Both end with the process; the sweep picks up what they leave."""
    worker = app.WorkController(
        pool_cls="solo", concurrency=1, without_mingle=True, without_gossip=True
    )
    threading.Thread(target=worker.start, name="Worker", daemon=True).start()
    beat = Service(app, scheduler_cls=app.conf.beat_scheduler)
    threading.Thread(target=beat.start, name="Beat", daemon=True).start()
    dispatch.send(dispatch.SWEEP)  # At once, for anything that was queued before this start.
