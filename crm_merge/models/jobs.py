from django.db import models


class Job(models.Model):
    """A row that stands for background work. `crm_merge.jobs` manages these fields."""

    #: A random token of the process that has claimed the job, and when its claim expires.
    lease = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(null=True, blank=True)
    #: How many attempts in a row have ended with an expired lease.
    expired_leases = models.PositiveSmallIntegerField(default=0)
    #: The number of the latest message that was sent for the job.
    nudges = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True
