"""The contacts app's Celery task. It can be delivered twice, or never, without harm."""

import logging

from celery import shared_task

from crm_merge.contacts.uploads import drafts, worker
from crm_merge.errors import withholding_error_text
from crm_merge.jobs import dispatch

logger = logging.getLogger(__name__)


@shared_task(name=drafts.IMPORT_UPLOAD, **dispatch.TASK_OPTIONS)
def import_upload(upload_id: int) -> None:
    with withholding_error_text(logger, f"Upload {upload_id}"):
        worker.work_on(upload_id)
