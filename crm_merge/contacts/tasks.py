"""The contacts app's Celery task. It can be delivered twice, or never, without harm."""

from celery import shared_task

from crm_merge.contacts.uploading import drafts, working


@shared_task(name=drafts.IMPORT_UPLOAD, ignore_result=True)
def import_upload(upload_id: int) -> None:
    working.work_on(upload_id)
