"""Background work: sending Celery messages, and taking over from a worker that has died."""
