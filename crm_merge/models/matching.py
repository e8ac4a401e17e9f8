"""Match rules, the index of match keys, and scans."""

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from crm_merge.models.base import AboutModel, Job, user_key
from crm_merge.models.sets import Confidence


class MatchSetup(AboutModel):
    """How one model is matched, and what the last full scan learnt about its table."""

    class OnSave(models.TextChoices):
        OFF = "off", _("Off")
        REPORT = "report", _("Report")
        ALERT = "alert", _("Alert")
        BLOCK = "block", _("Block")

    #: Empty while the model uses the rules that are proposed from its fields.
    document = models.JSONField(null=True, blank=True)
    on_save = models.CharField(_("on save"), max_length=10, choices=OnSave, default=OnSave.ALERT)
    on_save_confidence = models.CharField(
        _("from confidence"), max_length=10, choices=Confidence, default=Confidence.LIKELY
    )
    changed_at = models.DateTimeField(_("changed"), null=True, blank=True)
    changed_by = user_key(_("changed by"))
    #: The number of the latest MatchRuleVersion; 0 if the rules were never saved.
    version = models.PositiveIntegerField(default=0)
    #: What the last full scan concluded from sample values, on which the proposed rules depend.
    sampled = models.JSONField(null=True, blank=True)

    #: Set while a scan writes match keys. If it stops there, the next one fills the gaps.
    filing = models.BooleanField(default=False)
    #: Identifies the rules under which the last scan indexed every record. Empty if none did.
    indexed_digest = models.CharField(max_length=64, blank=True)
    #: In a large table, the highest key or creation time that the last scan saw.
    indexed_until = models.TextField(blank=True)
    #: Whether existing rows were changed without `save()` since the last scan began.
    written_in_bulk = models.BooleanField(default=False)
    statistics = models.BinaryField(default=b"")
    statistics_digest = models.CharField(max_length=64, blank=True)

    class Meta:
        verbose_name = verbose_name_plural = _("match rules")
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["content_type"], name="crm_merge_match_one")]

    def __str__(self) -> str:
        return _("Match rules for %s") % self.content_type.name


class MatchRuleVersion(AboutModel):
    """A model's match rules and check-on-save settings as they were saved once."""

    number = models.PositiveIntegerField()
    #: Empty for a return to the proposed rules.
    document = models.JSONField(null=True, blank=True)
    on_save = models.CharField(_("on save"), max_length=10, choices=MatchSetup.OnSave)
    on_save_confidence = models.CharField(_("from confidence"), max_length=10, choices=Confidence)
    note = models.CharField(_("note"), max_length=200, blank=True)
    created_at = models.DateTimeField(_("saved"), default=timezone.now)
    created_by = user_key(_("saved by"))

    class Meta:
        verbose_name = _("match rule version")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["content_type", "number"], name="crm_merge_match_version_number"
            )
        ]

    def __str__(self) -> str:
        return _("Version %(number)s") % {"number": self.number}


class MatchEntry(AboutModel):
    """One record as it was when it was indexed. It holds hashes, never values."""

    #: A hash of the record's key and matched values, by which a scan sees that it has changed.
    digest = models.BigIntegerField(primary_key=True)
    key = models.TextField()
    #: The values of its match keys, eight bytes each, so that those need no second index.
    packed = models.BinaryField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["content_type", "key"], name="crm_merge_entry_key")]

    def __str__(self) -> str:
        return self.key


class MatchKey(models.Model):
    """Records that share a value here are compared."""

    pk = models.CompositePrimaryKey("value", "digest")
    value = models.BigIntegerField()
    digest = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.value)


class Scan(AboutModel, Job):
    """One search of a model's table for duplicates."""

    class State(models.TextChoices):
        QUEUED = "queued", _("Waiting for a worker")
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")

    class Stage(models.TextChoices):
        READ = "read", _("Reading records")
        COMPARE = "compare", _("Comparing")
        SETS = "sets", _("Storing sets")
        ACROSS = "across", _("Matching against other models")
        KEYS = "keys", _("Storing match keys")

    ACTIVE = (State.QUEUED, State.RUNNING)
    TOTALS = (
        *("records", "changed", "sets_created", "sets_updated", "sets_closed"),
        *("matches_opened", "matches_closed"),
    )

    state = models.CharField(_("state"), max_length=10, choices=State, default=State.QUEUED)
    #: An incremental scan turns into a full one when too much has changed.
    incremental = models.BooleanField(_("incremental"), default=False)
    #: Its filter, as `record_filter.checked()` returns it.
    where = models.JSONField(default=list, db_default=[], blank=True)
    user = user_key(_("started by"))
    stage = models.CharField(_("stage"), max_length=10, choices=Stage, blank=True)
    percent = models.PositiveSmallIntegerField(_("progress"), default=0)
    records = models.PositiveIntegerField(_("records"), default=0)
    changed = models.PositiveIntegerField(_("new or changed records"), default=0)
    sets_created = models.PositiveIntegerField(_("new sets"), default=0)
    sets_updated = models.PositiveIntegerField(_("changed sets"), default=0)
    sets_closed = models.PositiveIntegerField(_("closed sets"), default=0)
    matches_opened = models.PositiveIntegerField(_("new matches"), default=0, db_default=0)
    matches_closed = models.PositiveIntegerField(_("closed matches"), default=0, db_default=0)
    error = models.TextField(_("error"), blank=True)
    rules_digest = models.CharField(max_length=64, blank=True)
    #: While it is divided into parts, its `ScanPlan`.
    plan = models.JSONField(null=True, blank=True)
    #: How often a part has made it start again.
    restarts = models.PositiveSmallIntegerField(default=0, db_default=0)
    created_at = models.DateTimeField(_("started"), default=timezone.now)
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    class Meta:
        verbose_name = _("scan")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["content_type"],
                condition=models.Q(state__in=["queued", "running"]),
                name="crm_merge_scan_one_active",
            )
        ]

    def __str__(self) -> str:
        return _("Scan %(number)s") % {"number": self.pk}

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE


class ScanPart(Job):
    """One part of one phase of a large scan. It is deleted when the scan ends."""

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="parts", db_index=False)
    phase = models.CharField(max_length=20)
    number = models.PositiveIntegerField()
    #: A number for later phases, such as how many records it read.
    result = models.PositiveBigIntegerField(default=0)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["scan", "phase", "number"], name="crm_merge_scan_part")
        ]

    def __str__(self) -> str:
        return f"{self.phase} {self.number}"


class ScanPiece(models.Model):
    """Data that one part of a scan has left for another. It is deleted once it has been used."""

    scan = models.ForeignKey(Scan, models.CASCADE, related_name="pieces", db_index=False)
    name = models.CharField(max_length=20)
    #: The numbers of the two parts.
    receiver = models.PositiveIntegerField()
    sender = models.PositiveIntegerField()
    #: In the format of `storage/scan_pieces.py`.
    data = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["scan", "name", "receiver", "sender"], name="crm_merge_scan_piece"
            )
        ]

    def __str__(self) -> str:
        return self.name
