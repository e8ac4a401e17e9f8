"""A run is one piece of bulk work, with its progress and what it could not do."""

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from crm_merge.models.base import AboutModel, user_key
from crm_merge.models.sets import Confidence


class Run(AboutModel):
    class State(models.TextChoices):
        QUEUED = "queued", _("Waiting for a worker")
        RUNNING = "running", _("Running")
        PAUSED = "paused", _("Paused")
        STOPPED = "stopped", _("Stopped after too many failures")
        CANCELLED = "cancelled", _("Cancelled")
        DONE = "done", _("Done")

    #: Workers take sets from runs in these states.
    ACTIVE = (State.QUEUED, State.RUNNING)

    state = models.CharField(_("state"), max_length=10, choices=State, default=State.QUEUED)
    user = user_key(_("started by"))
    #: The rules for sets that nobody approved.
    rule_version = models.ForeignKey(
        "crm_merge.RuleVersion", models.PROTECT, related_name="runs", verbose_name=_("rules")
    )
    #: The least confidence at which a set merges without approval.
    confidence = models.CharField(
        _("confidence"), max_length=10, choices=Confidence, default=Confidence.CERTAIN
    )
    dry_run = models.BooleanField(_("dry run"), default=False)
    #: The process that started it does the work, and it has no queued sets for workers to take.
    in_process = models.BooleanField(default=False)
    total = models.PositiveIntegerField(_("sets"), default=0)
    #: In a dry run, the sets that would merge.
    merged = models.PositiveIntegerField(_("merged"), default=0)
    held = models.PositiveIntegerField(_("held"), default=0)
    failed = models.PositiveIntegerField(_("failed"), default=0)
    created_at = models.DateTimeField(_("started"), default=timezone.now)
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    class Meta:
        verbose_name = _("run")
        default_permissions = ()
        indexes = [models.Index(fields=["state"], name="crm_merge_run_state")]

    def __str__(self) -> str:
        return _("Run %(number)s") % {"number": self.pk}

    @property
    def done(self) -> int:
        return self.merged + self.held + self.failed


class RunEntry(models.Model):
    """A set that a run did not merge, and why. Those that it merged are in the journal."""

    class Outcome(models.TextChoices):
        HELD = "held", _("Held")
        FAILED = "failed", _("Failed")
        WOULD_MERGE = "would_merge", _("Would merge")

    run = models.ForeignKey(Run, models.CASCADE, related_name="entries")
    duplicate_set = models.ForeignKey(
        "crm_merge.DuplicateSet", models.SET_NULL, null=True, related_name="entries"
    )
    keys = models.JSONField(default=list)
    outcome = models.CharField(_("outcome"), max_length=12, choices=Outcome)
    code = models.CharField(max_length=100, blank=True)
    #: The field that the first problem is about, if any.
    field = models.TextField(blank=True)
    message = models.TextField(_("reason"), blank=True)

    class Meta:
        default_permissions = ()
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.message or self.outcome
