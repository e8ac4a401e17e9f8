"""The contacts app's Celery task. It can be delivered twice, or never, without harm."""

from celery import shared_task

from crm_merge.contacts.uploads.worker import UploadRunner
from crm_merge.jobs import dispatch
from crm_merge.runs.worker import merge_reviewed_sets


@shared_task(name=UploadRunner.task, **dispatch.TASK_OPTIONS)
def import_upload(upload_id: int, nudge: int | None = None) -> None:
    UploadRunner.handle_message(upload_id, nudge, merge_reviewed_sets)
