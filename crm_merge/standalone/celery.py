"""The project's Celery app: `celery -A crm_merge.standalone worker` (or `beat`)."""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "crm_merge.standalone.settings")

app = Celery("crm_merge")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
# Otherwise any other thread, such as a web request's, would send through an unconfigured app.
app.set_default()
