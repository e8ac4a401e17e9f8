"""Contacts, their related records, and where they were imported from.

No model here overrides `save()` or `delete()`, which lets merges write them in bulk.
"""

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from crm_merge.contacts.fields import ModifiedField
from crm_merge.contacts.source_status import GONE, Status
from crm_merge.models.base import Job
from crm_merge.storage.reads import stream


class Contact(models.Model):
    """A person. Emails and phones are plain text: invalid ones are kept as they were typed."""

    external_id = models.CharField(_("external id"), max_length=255, blank=True)
    first_name = models.CharField(_("first name"), max_length=255, blank=True)
    middle_name = models.CharField(_("middle name"), max_length=255, blank=True)
    last_name = models.CharField(_("last name"), max_length=255, blank=True)
    suffix = models.CharField(_("suffix"), max_length=255, blank=True)
    email = models.CharField(_("email"), max_length=500, blank=True)
    other_email = models.CharField(_("other email"), max_length=500, blank=True)
    phone = models.CharField(_("phone"), max_length=255, blank=True)
    mobile = models.CharField(_("mobile"), max_length=255, blank=True)
    other_phone = models.CharField(_("other phone"), max_length=255, blank=True)
    company = models.CharField(_("company"), max_length=500, blank=True)
    title = models.CharField(_("job title"), max_length=500, blank=True)
    street = models.TextField(_("street"), blank=True)
    street2 = models.CharField(_("street, line 2"), max_length=500, blank=True)
    city = models.CharField(_("city"), max_length=255, blank=True)
    state = models.CharField(_("state"), max_length=255, blank=True)
    postal_code = models.CharField(_("postal code"), max_length=255, blank=True)
    country = models.CharField(_("country"), max_length=255, blank=True)
    latitude = models.FloatField(
        _("latitude"),
        null=True,
        blank=True,
        validators=[MinValueValidator(-90), MaxValueValidator(90)],
    )
    longitude = models.FloatField(
        _("longitude"),
        null=True,
        blank=True,
        validators=[MinValueValidator(-180), MaxValueValidator(180)],
    )
    birthdate = models.DateField(_("birthdate"), null=True, blank=True)
    source = models.CharField(
        _("source"), max_length=255, blank=True, help_text=_("The system that it came from.")
    )
    lead_source = models.CharField(_("lead source"), max_length=255, blank=True)
    behavior_score = models.IntegerField(_("behavior score"), null=True, blank=True)
    demographic_score = models.IntegerField(_("demographic score"), null=True, blank=True)
    email_opt_out = models.BooleanField(_("email opt-out"), default=False)
    do_not_call = models.BooleanField(_("do not call"), default=False)
    is_active = models.BooleanField(_("active"), default=True)
    tags = models.TextField(_("tags"), blank=True, help_text=_("Separated by |, as in vip|press."))
    notes = models.TextField(_("notes"), blank=True)
    owner = models.CharField(_("owner"), max_length=255, blank=True)
    reports_to = models.ForeignKey(
        "self",
        models.SET_NULL,
        verbose_name=_("reports to"),
        related_name="reports",
        null=True,
        blank=True,
    )
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    updated_at = ModifiedField(_("last modified"), auto_now=True)
    custom = models.JSONField(_("custom fields"), default=dict, blank=True)

    class Meta:
        verbose_name = _("contact")
        verbose_name_plural = _("contacts")
        indexes = [models.Index(fields=["external_id"], name="contact_external_id")]

    def __str__(self) -> str:
        parts = (self.first_name, self.middle_name, self.last_name, self.suffix)
        name = " ".join(part for part in parts if part)
        return name or self.email or self.company or self.external_id or f"#{self.pk}"


class CustomField(models.Model):
    """Describes one key of `Contact.custom`, where decimals are strings and dates are ISO."""

    class Type(models.TextChoices):
        TEXT = "text", _("Text")
        INTEGER = "integer", _("Whole number")
        DECIMAL = "decimal", _("Decimal number")
        BOOLEAN = "boolean", _("Yes or no")
        DATE = "date", _("Date")
        DATETIME = "datetime", _("Date and time")
        LIST = "list", _("List")

    class Consent(models.TextChoices):
        OPT_OUT = "opt_out", _("An opt-out: yes means do not contact")
        OPT_IN = "opt_in", _("An opt-in: no means do not contact")

    name = models.CharField(
        _("name"),
        max_length=100,
        unique=True,
        validators=[
            RegexValidator(
                r"\A[a-z][a-z0-9_]*\Z",
                _("Use small letters, digits and underscores, starting with a letter."),
            )
        ],
        help_text=_("What rules and files call this field. It cannot be changed later."),
    )
    label = models.CharField(_("label"), max_length=255)
    type = models.CharField(_("type"), max_length=10, choices=Type, default=Type.TEXT)
    consent = models.CharField(
        _("consent"),
        max_length=10,
        choices=Consent,
        blank=True,
        help_text=_("A merge keeps the refusal, unless a rule names this field."),
    )

    class Meta:
        verbose_name = _("custom field")
        verbose_name_plural = _("custom fields")
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.label

    def clean(self) -> None:
        if self.name in reserved_names():
            raise ValidationError({"name": _("Contacts already use this name. Choose another.")})


def reserved_names() -> set[str]:
    """The names that a custom field cannot have, because rules or files mean something else."""
    counts = (f"{relation.name}_count" for relation in Contact._meta.related_objects)
    fields = (field.name for field in Contact._meta.fields)
    return {*fields, *counts, "reports_to_id", "set_id", "name_fullness", "live_in_source"}


class Activity(models.Model):
    class Kind(models.TextChoices):
        CALL = "call", _("Call")
        EMAIL = "email", _("Email")
        MEETING = "meeting", _("Meeting")
        TASK = "task", _("Task")
        NOTE = "note", _("Note")

    contact = models.ForeignKey(
        Contact, models.CASCADE, verbose_name=_("contact"), related_name="activities"
    )
    kind = models.CharField(_("kind"), max_length=10, choices=Kind, default=Kind.NOTE)
    subject = models.CharField(_("subject"), max_length=500, blank=True)
    author = models.CharField(_("author"), max_length=255, blank=True)
    occurred_at = models.DateTimeField(_("when"), default=timezone.now)

    class Meta:
        verbose_name = _("activity")
        verbose_name_plural = _("activities")

    def __str__(self) -> str:
        return self.subject or self.get_kind_display()


class Opportunity(models.Model):
    contact = models.ForeignKey(
        Contact, models.CASCADE, verbose_name=_("contact"), related_name="opportunities"
    )
    name = models.CharField(_("name"), max_length=500)
    stage = models.CharField(_("stage"), max_length=255, blank=True)
    amount = models.DecimalField(
        _("amount"), max_digits=14, decimal_places=2, null=True, blank=True
    )
    close_date = models.DateField(_("close date"), null=True, blank=True)

    class Meta:
        verbose_name = _("opportunity")
        verbose_name_plural = _("opportunities")

    def __str__(self) -> str:
        return self.name


class Campaign(models.Model):
    name = models.CharField(_("name"), max_length=255, unique=True)

    class Meta:
        verbose_name = _("campaign")
        verbose_name_plural = _("campaigns")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class CampaignMembership(models.Model):
    campaign = models.ForeignKey(
        Campaign, models.CASCADE, verbose_name=_("campaign"), related_name="memberships"
    )
    contact = models.ForeignKey(
        Contact, models.CASCADE, verbose_name=_("contact"), related_name="campaign_memberships"
    )
    status = models.CharField(_("status"), max_length=255, blank=True)

    class Meta:
        verbose_name = _("campaign membership")
        verbose_name_plural = _("campaign memberships")
        constraints = [
            models.UniqueConstraint(fields=["campaign", "contact"], name="one_membership_each")
        ]

    def __str__(self) -> str:
        return f"{self.campaign} ({self.status})" if self.status else str(self.campaign)


class ImportedFile(models.Model):
    """A file that was imported."""

    name = models.CharField(_("file"), max_length=255)
    source = models.CharField(_("source"), max_length=255)
    # The SHA-256 of its content, by which a renamed copy is recognised.
    digest = models.CharField(max_length=64, editable=False)
    # [[header, field name], ...] in the file's order; null where a column has no single field.
    columns = models.JSONField(editable=False)
    # Merge rules for its custom fields, until someone accepts or declines them.
    proposed_rules = models.JSONField(default=list, editable=False)
    imported_at = models.DateTimeField(_("imported"), default=timezone.now)
    # The latest time of creation or change in it, so it was exported no earlier. Null if unknown.
    as_of = models.DateTimeField(null=True, editable=False)
    # What it has between two tags. Empty if no cell has two.
    tag_separator = models.CharField(max_length=5, blank=True, editable=False)

    class Meta:
        verbose_name = _("imported file")
        verbose_name_plural = _("imported files")

    def __str__(self) -> str:
        return self.name


class ImportedRow(models.Model):
    """The row of a file that a contact came from.

    It is a child of the contact, so it moves to the survivor in a merge, goes back in an undo,
    and is erased with the person. `contact` is therefore always the current contact for this row.
    """

    contact = models.ForeignKey(
        Contact, models.CASCADE, verbose_name=_("contact"), related_name="imported_rows"
    )
    # The contact that the row created: it differs from `contact` while that one is merged away.
    original_contact_id = models.BigIntegerField(editable=False)
    file = models.ForeignKey(
        ImportedFile, models.PROTECT, verbose_name=_("file"), related_name="rows"
    )
    line = models.PositiveIntegerField(_("line"))
    source = models.CharField(_("source"), max_length=255)
    # The external id, or for a row without one a digest of its values.
    key = models.CharField(_("external id"), max_length=255)
    # The id was personal, such as an email, and `key` is its digest.
    key_erased = models.BooleanField(default=False, editable=False)
    # The row's filled cells as they were last understood, by field name. Empty once erased, and
    # once the snapshot of the merge that took its contact has expired.
    values = models.JSONField(editable=False)
    # After that expiry: a digest of each cell, by which the next import finds what has changed.
    digests = models.JSONField(null=True, editable=False)
    # The ids of the latest files that had this row, in the order of importing.
    seen_in = models.JSONField(default=list, editable=False)
    status = models.CharField(
        _("status"), max_length=10, choices=Status, default=Status.LIVE, editable=False
    )
    # Empty for a contact; "lead" for a lead.
    record_type = models.CharField(max_length=20, blank=True, editable=False)
    # The fields that changed while the row was merged away, which an undo brings up to date.
    unapplied = models.JSONField(null=True, editable=False)

    class Meta:
        verbose_name = _("imported row")
        verbose_name_plural = _("imported rows")
        constraints = [models.UniqueConstraint(fields=["key", "source"], name="one_row_per_id")]
        indexes = [
            models.Index(
                fields=["contact"],
                condition=models.Q(unapplied__isnull=False),
                name="rows_with_unapplied_changes",
            ),
            models.Index(
                fields=["source"], condition=models.Q(key_erased=True), name="rows_with_erased_keys"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.source}: {self.key}"

    @property
    def origin(self) -> str:
        place = _("%(file)s, line %(line)s") % {"file": self.file.name, "line": self.line}
        return f"{place} ({self.key})" if "external_id" in self.values else place


def live_in_source() -> models.Expression:
    """1 for a contact, unless its own record is deleted, merged or converted in its source."""
    pk = models.OuterRef("pk")
    gone = ImportedRow.objects.filter(contact=pk, original_contact_id=pk, status__in=GONE)
    return models.Case(models.When(models.Exists(gone), then=0), default=1)


class FormerId(models.Model):
    """The id of a record that the source itself has merged into this row's record."""

    row = models.ForeignKey(ImportedRow, models.CASCADE, related_name="former_ids")
    key = models.CharField(max_length=255)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["key", "row"], name="one_former_id_each")]

    def __str__(self) -> str:
        return self.key


class Upload(Job):
    """A file on its way from a browser to a worker, and then the report of its import."""

    class State(models.TextChoices):
        DRAFT = "draft", _("Not imported yet")
        QUEUED = "queued", _("Queued")
        RUNNING = "running", _("Importing")
        STORED = "stored", _("Imported, not scanned yet")
        DONE = "done", _("Imported")
        FAILED = "failed", _("Refused")

    name = models.CharField(_("file"), max_length=255)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    state = models.CharField(_("state"), max_length=10, choices=State, default=State.DRAFT)
    options = models.JSONField(default=dict)
    # Its headers and first rows, so that no page has to read the file again.
    sample = models.JSONField(default=dict)
    report = models.JSONField(default=dict)
    percent = models.PositiveSmallIntegerField(default=0)
    scan = models.ForeignKey("crm_merge.Scan", models.SET_NULL, related_name="+", null=True)
    created_at = models.DateTimeField(_("uploaded"), default=timezone.now)
    touched_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = _("upload")
        verbose_name_plural = _("uploads")
        default_permissions = ()

    def __str__(self) -> str:
        return self.name

    def content(self) -> bytes:
        return b"".join(stream(self.parts.order_by("pk").values_list("data", flat=True), 8))


class UploadPart(models.Model):
    """A piece of an uploaded file. The database is the one place that every worker can reach."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts")
    data = models.BinaryField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.upload_id}: {self.pk}"
