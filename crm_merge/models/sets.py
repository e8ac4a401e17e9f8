"""Sets of possible duplicates, and people's decisions that records are not duplicates."""

from typing import Any

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from crm_merge.models.base import AboutModel, user_key


class Confidence(models.TextChoices):
    CERTAIN = "certain", _("Certain")
    LIKELY = "likely", _("Likely")
    POSSIBLE = "possible", _("Possible")

    @classmethod
    def at_least(cls, lowest: str) -> list[str]:
        return cls.values[: cls.values.index(cls(lowest)) + 1]


def _copied_text() -> Any:
    return models.TextField(null=True, blank=True, editable=False)


class DuplicateSet(AboutModel):
    class State(models.TextChoices):
        OPEN = "open", _("Open")
        QUEUED = "queued", _("Queued")
        MERGING = "merging", _("Merging")
        HELD = "held", _("Held")
        MERGED = "merged", _("Merged")
        DISMISSED = "dismissed", _("Not duplicates")
        UNDONE = "undone", _("Undone")
        CLOSED = "closed", _("Closed")

    class Origin(models.TextChoices):
        SCAN = "scan", _("Scan")
        SAVE = "save", _("Check on save")
        IMPORT = "import", _("Imported file")
        MANUAL = "manual", _("Chosen by a person")
        CODE = "code", _("Chosen by a program")

    #: A record is in at most one set of these states.
    LIVE = (State.OPEN, State.QUEUED, State.MERGING, State.HELD)
    #: The states in which a set waits for a person.
    WAITING = (State.OPEN, State.HELD)
    #: The suggested reasons for a dismissal. They are stored in English, whoever gives them.
    REASONS = {
        "same household": _("same household"),
        "colleagues": _("colleagues"),
        "same name": _("same name"),
        "related companies": _("related companies"),
    }
    LONGEST_REASON = 200
    #: The copy of its records' text that a large queue searches. See `sets/search_text.py`.
    SEARCH_COLUMNS = (
        "first_text",
        "other_texts",
        "owner_values",
        "owner_order",
        "source_values",
        "source_order",
    )

    scope = models.TextField(_("scope"), blank=True)
    state = models.CharField(_("state"), max_length=10, choices=State, default=State.OPEN)
    origin = models.CharField(_("origin"), max_length=10, choices=Origin)
    confidence = models.CharField(_("confidence"), max_length=10, choices=Confidence)
    score = models.FloatField(_("score"), null=True, blank=True)
    size = models.PositiveIntegerField(_("records"))
    created_at = models.DateTimeField(_("found"), default=timezone.now)
    changed_at = models.DateTimeField(_("changed"), default=timezone.now)

    #: A person's survivor, overrides and collision choices, and the plan that they approved.
    choices = models.TextField(blank=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    outline = models.TextField(blank=True)
    #: Who approved, merged or dismissed it, and when. Empty if a run merged it unreviewed.
    decided_by = user_key(_("decided by"))
    decided_at = models.DateTimeField(_("decided"), null=True, blank=True)
    #: One of `REASONS`, or the reviewer's own words.
    dismissal_reason = models.CharField(_("reason"), max_length=LONGEST_REASON, blank=True)
    assigned_to = user_key(_("assigned to"))
    #: A reviewer has taken records out, so it was not right as it was found.
    was_split = models.BooleanField(default=False)

    #: Why it is held: a code, a field and a message for each problem.
    problems = models.JSONField(default=list, blank=True)
    #: When the sweep last saw those problems; empty if only a person can release the set.
    checked_at = models.DateTimeField(null=True, blank=True)

    run = models.ForeignKey(
        "crm_merge.Run", models.SET_NULL, null=True, blank=True, related_name="sets", db_index=False
    )
    lease = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(null=True, blank=True)
    expired_leases = models.PositiveSmallIntegerField(default=0)
    merge = models.ForeignKey(
        "crm_merge.Merge", models.SET_NULL, null=True, blank=True, related_name="sets"
    )

    #: The searched text of one record, and a line for each of the others. Null if not copied.
    first_text = _copied_text()
    other_texts = _copied_text()
    #: A line for each different value, and the text that the set is sorted by.
    owner_values = _copied_text()
    owner_order = _copied_text()
    source_values = _copied_text()
    source_order = _copied_text()

    class Meta:
        verbose_name = _("duplicate set")
        default_permissions = ()
        permissions = [
            ("review", "Can review duplicates"),
            ("merge", "Can merge duplicates"),
            ("merge_in_bulk", "Can merge duplicates in bulk"),
            ("undo", "Can undo merges"),
            ("import", "Can import records"),
            ("export", "Can export records"),
            ("configure", "Can configure duplicate management"),
        ]
        indexes = [
            models.Index(fields=["content_type", "state", "id"], name="crm_merge_set_state"),
            # The queue's order. Partial, so that a merge writes nothing to it.
            models.Index(
                fields=["content_type", "confidence", "id"],
                condition=models.Q(state="open"),
                name="crm_merge_set_queue",
            ),
            models.Index(fields=["run", "state", "id"], name="crm_merge_set_run"),
            models.Index(
                fields=["assigned_to", "content_type", "state"],
                condition=models.Q(assigned_to__isnull=False),
                name="crm_merge_set_assigned",
            ),
            models.Index(
                fields=["content_type", "id"],
                condition=models.Q(
                    first_text__isnull=True, state__in=("open", "queued", "merging", "held")
                ),
                name="crm_merge_set_not_copied",
            ),
            *(
                models.Index(
                    fields=["content_type", f"{facet}_order", "id"],
                    condition=models.Q(state="open"),
                    name=f"crm_merge_set_{facet}",
                )
                for facet in ("owner", "source")
            ),
        ]

    def __str__(self) -> str:
        return _("Set %(number)s") % {"number": self.pk}

    @property
    def is_live(self) -> bool:
        return self.state in self.LIVE

    @property
    def is_approved(self) -> bool:
        return bool(self.fingerprint)

    @property
    def dismissal_reason_label(self) -> str:
        return str(self.REASONS.get(self.dismissal_reason, self.dismissal_reason))

    def member_pks(self) -> list[Any]:
        table = self.schema.table
        return sorted(table.pk(member.key) for member in self.members.all())


class Member(AboutModel):
    duplicate_set = models.ForeignKey(DuplicateSet, models.CASCADE, related_name="members")
    key = models.TextField()
    #: Mirrors the set's state, so that the database can keep a record in one live set.
    live = models.BooleanField(default=True)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["content_type", "key"], name="crm_merge_member_key")]
        constraints = [
            models.UniqueConstraint(
                fields=["content_type", "key"],
                condition=models.Q(live=True),
                name="crm_merge_member_one_live_set",
            )
        ]

    def __str__(self) -> str:
        return self.key


class SearchSetup(AboutModel):
    """Exists while a model's queue is large enough for its sets to keep their records' text."""

    #: Identifies the fields that are copied.
    fields_digest = models.CharField(max_length=64)
    #: The id of the last set that the sweep compared with its records.
    checked_to = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["content_type"], name="crm_merge_search_one_setup")
        ]

    def __str__(self) -> str:
        return self.content_type.name


class SetEdit(AboutModel):
    """Says that a record of a set was edited, so the set's text must be copied again.

    It has no foreign key and no unique column, so that a host's `save()` never waits for a lock.
    """

    set_id = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.set_id)


class Separation(AboutModel):
    """One record's part in a decision that some records are not duplicates.

    Two records are not duplicates if they have the same `verdict`, which identifies the decision,
    and a different `side`. A decision on n records takes n rows; its pairs would take n squared.
    """

    class Kind(models.TextChoices):
        DISMISSED = "dismissed", _("Not duplicates")
        UNDONE = "undone", _("Merged and undone")

    kind = models.CharField(max_length=10, choices=Kind)
    verdict = models.CharField(max_length=32)
    side = models.PositiveIntegerField()
    key = models.TextField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["content_type", "key"], name="crm_merge_separation_key")]

    def __str__(self) -> str:
        return self.key
