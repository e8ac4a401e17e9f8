"""A ready-made Django project around the contacts app: what `manage.py` and `crm-merge` run."""

# Loaded with the project, so that tasks are sent through this Celery app.
from crm_merge.standalone.celery import app as celery_app

__all__ = ["celery_app"]
