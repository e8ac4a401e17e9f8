"""A worker's part: the import, then the scan. A message can come twice, or never."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from celery.exceptions import SoftTimeLimitExceeded
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions import scans
from crm_merge.contacts.importing.importer import FileImport
from crm_merge.contacts.importing.results import ImportRefused, ImportSummary, Options, RowProblem
from crm_merge.contacts.models import Contact, Upload
from crm_merge.contacts.uploads import drafts
from crm_merge.contacts.uploads.drafts import IMPORT_UPLOAD, State
from crm_merge.contacts.uploads.heartbeat import Heartbeat
from crm_merge.errors import Refused, log_failure
from crm_merge.jobs import dispatch, leases
from crm_merge.runs import lifecycle

logger = logging.getLogger(__name__)


def work_on(upload_id: int) -> None:
    row, lease = Upload.objects.filter(pk=upload_id), uuid4().hex
    claim = {"state": State.RUNNING, "lease": lease, "attempts": F("attempts") + 1, "percent": 0}
    queued = row.filter(state=State.QUEUED)
    # Reading first keeps a repeated message from waiting for SQLite's write lock.
    if queued.exists() and queued.update(**claim, touched_at=timezone.now()):
        _attempt(row.filter(state=State.RUNNING, lease=lease), lease)
    if row.filter(state=State.STORED).exists():
        _start_scan(row.filter(state=State.STORED))


def _attempt(mine: QuerySet[Upload], lease: str) -> None:
    pulse = Heartbeat(mine, lease)
    try:
        with pulse.beating():
            _import(mine, pulse)
    except ImportRefused as refusal:
        _fail(mine, refusal.message, refusal.problems)
    except (OperationalError, InterfaceError, SoftTimeLimitExceeded) as error:
        log_failure(logger, "An import was left to the sweep", error)
    except Exception as error:
        log_failure(logger, "An import stopped", error)
        _fail(mine, lifecycle.format_error(error))


def _import(mine: QuerySet[Upload], pulse: Heartbeat) -> None:
    upload = mine.get()
    if not access.allowed(upload.user, "import"):
        raise ImportRefused(_("The user who started it no longer has permission for it."))
    job = FileImport(upload.name, drafts.content(upload), Options(**upload.options))
    pulse.before_transaction()
    with transaction.atomic():
        summary = job.store(upload.user, pulse.advance)
        state = State.STORED if summary.created or summary.updated else State.DONE
        options = upload.options | {"mapping": {}}
        done = {"state": state, "report": _report(summary), "sample": {}, "options": options}
        if mine.update(**done, touched_at=timezone.now()):
            upload.parts.all().delete()
        else:  # The sweep has given it to another worker.
            transaction.set_rollback(True)


def _report(summary: ImportSummary) -> dict[str, Any]:
    plain = ("source", "created", "updated", "opted_out", "sets", "notes", "problem_count")
    return {name: getattr(summary, name) for name in plain} | {
        "unchanged": summary.known - summary.updated,
        "new_fields": [[field.label, field.type] for field in summary.new_fields],
        "problems": list(map(asdict, summary.problems)),
    }


def _fail(uploads: QuerySet[Upload], message: str, problems: Sequence[RowProblem] = ()) -> None:
    report = {"refusal": message, "problems": list(map(asdict, problems))}
    uploads.update(state=State.FAILED, report=report, touched_at=timezone.now())


@transaction.atomic
def _start_scan(stored: QuerySet[Upload]) -> None:
    """It covers every contact, whoever imported. One that is under way has not read the new
    contacts, so the sweep tries again after it."""
    if not stored.select_for_update().values_list("pk"):
        return
    try:
        scan = scans.start_scan(Contact, incremental=True)
    except Refused as refusal:
        if refusal.code == "scan_running":
            return
        scan = None
    stored.update(state=State.DONE, scan=scan, touched_at=timezone.now())


def resume_uploads() -> None:
    """The sweep's step: send again the imports whose message or worker was lost."""
    cutoff = timezone.now() - leases.length()
    silent = Upload.objects.filter(state=State.RUNNING, touched_at__lt=cutoff)
    if silent.exists():
        spent = silent.filter(attempts__gte=leases.MOST_EXPIRED)
        _fail(spent, _("A worker stopped three times during this import."))
        silent.update(state=State.QUEUED)
    waiting = Upload.objects.filter(state__in=(State.QUEUED, State.STORED)).order_by("pk")
    for pk in waiting.values_list("pk", flat=True):
        dispatch.send(IMPORT_UPLOAD, pk)
    drafts.expire()
