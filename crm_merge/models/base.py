from typing import Any

from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils.translation import gettext_lazy as _

from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema


class AboutModel(models.Model):
    """Base class for rows that belong to one registered model."""

    # PROTECT stops the removal of stale content types from deleting the journal. There is no
    # database constraint, because every worker would lock this one row for each row it writes.
    content_type = models.ForeignKey(
        ContentType,
        models.PROTECT,
        related_name="+",
        db_index=False,
        db_constraint=False,
        verbose_name=_("model"),
    )

    class Meta:
        abstract = True

    @property
    def schema(self) -> Schema:
        return get_schema(ContentType.objects.get_for_id(self.content_type_id).model_class())


def user_key(verbose_name: Any) -> Any:
    """Return a foreign key to the acting user. It is null for trusted code or a deleted user."""
    return models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        verbose_name=verbose_name,
    )


class Job(models.Model):
    """A row that represents background work. `crm_merge.jobs` manages these fields."""

    #: A random token of the process that has claimed the job, and when its claim expires.
    lease = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(null=True, blank=True)
    #: How many attempts in a row have ended with an expired lease.
    expired_leases = models.PositiveSmallIntegerField(default=0)
    #: The number of the latest message that was sent for the job.
    nudges = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True
