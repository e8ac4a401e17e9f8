"""The contacts app's Celery task. It can be delivered twice, or never, without harm."""

import logging

from celery import shared_task

from crm_merge import dispatch
from crm_merge.contacts.uploading import drafts, working
from crm_merge.errors import withholding_error_text

logger = logging.getLogger(__name__)


@shared_task(name=drafts.IMPORT_UPLOAD, **dispatch.TASK_OPTIONS)
def import_upload(upload_id: int) -> None:
    with withholding_error_text(logger, f"Upload {upload_id}"):
        working.work_on(upload_id)
