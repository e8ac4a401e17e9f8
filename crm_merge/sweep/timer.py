"""Starting the sweep in a project that has not scheduled it.

Celery's workers send it themselves. With no worker, our pages, API and command run it.
"""

import logging
import math
import time
from typing import Any

from celery.bootsteps import StartStopStep
from django.apps import apps
from django.conf import settings
from django.utils import translation

from crm_merge.errors import log_failure
from crm_merge.jobs import dispatch
from crm_merge.sweep import periodic

logger = logging.getLogger(__name__)

_last_sweep = -math.inf


def beat_reads_our_schedules() -> bool:
    """Whether beat sends the periodic tasks that the schedules app stores in the database."""
    scheduler = str(dispatch.celery_app().conf.beat_scheduler)
    return apps.is_installed("crm_merge.schedules") and "DatabaseScheduler" in scheduler


def _beat_sends_sweep() -> bool:
    entries = dispatch.celery_app().conf.beat_schedule.values()
    return beat_reads_our_schedules() or any(e.get("task") == dispatch.SWEEP for e in entries)


class SweepTimer(StartStopStep):
    """A Celery bootstep that sends the sweep regularly. It restarts when the worker reconnects."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    timer: Any = None

    def start(self, parent: Any) -> None:
        if not _beat_sends_sweep():
            self.timer = parent.timer.call_repeatedly(
                dispatch.SWEEP_SECONDS, dispatch.send_now, (dispatch.SWEEP,)
            )
            dispatch.send_now(dispatch.SWEEP)

    def stop(self, parent: Any) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer = None

    def close(self, parent: Any) -> None:
        self.stop(parent)


def sweep_if_no_worker() -> None:
    """Sweep in this process, if the project has no worker to do it and the last one is old."""
    global _last_sweep
    if dispatch.expects_worker() or time.monotonic() - _last_sweep < dispatch.SWEEP_SECONDS:
        return
    _last_sweep = time.monotonic()
    _sweep_here()


def sweep_after_command() -> None:
    """Sweep at the end of a command, unless a worker in another process will do it."""
    if not (dispatch.expects_worker() and dispatch.reaches_other_processes()):
        _sweep_here()


def _sweep_here() -> None:
    try:
        # It stores sentences for everyone, so not in this visitor's language.
        with translation.override(settings.LANGUAGE_CODE):
            periodic.sweep()
    except Exception as error:  # It must not fail the caller's own request.
        log_failure(logger, "The sweep failed", error)
