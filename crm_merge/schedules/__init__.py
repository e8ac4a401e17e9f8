"""An optional app: schedules that admins edit, and the sweep, on django-celery-beat."""
