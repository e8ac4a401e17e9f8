"""Background work: the job runner, its leases, and sending Celery messages."""
