"""Matches between records of two models, such as a lead and the contact that it already is."""

from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from crm_merge.models.base import AboutModel, user_key
from crm_merge.models.sets import Confidence
from crm_merge.registry import NotRegistered, get_schema
from crm_merge.schema.matches import CONVERT, LINK, ModelMatch
from crm_merge.schema.schema import Schema


class AboutTwoModels(AboutModel):
    """Base class for rows about one registered model and another that it is matched against."""

    match_content_type = models.ForeignKey(
        ContentType,
        models.PROTECT,
        related_name="+",
        db_index=False,
        db_constraint=False,
        verbose_name=_("matching model"),
    )

    class Meta:
        abstract = True


class CrossMatch(AboutTwoModels):
    """A record (`content_type`, `key`) and the record of another model that it matches."""

    class Action(models.TextChoices):
        CONVERT = CONVERT, _("Convert")
        LINK = LINK, _("Link")

    class State(models.TextChoices):
        OPEN = "open", _("Open")
        HELD = "held", _("Held")
        CONVERTED = "converted", _("Converted")
        LINKED = "linked", _("Linked")
        DISMISSED = "dismissed", _("Not a match")
        UNDONE = "undone", _("Undone")
        #: The records have stopped matching, or one of them is gone. A scan can open it again.
        CLOSED = "closed", _("Closed")

    #: The states of a match that is still to be carried out or dismissed.
    LIVE = (State.OPEN, State.HELD)

    key = models.TextField()
    match_key = models.TextField()
    action = models.CharField(_("action"), max_length=10, choices=Action)
    state = models.CharField(_("state"), max_length=10, choices=State, default=State.OPEN)
    confidence = models.CharField(_("confidence"), max_length=10, choices=Confidence)
    score = models.FloatField(_("score"), null=True, blank=True)
    created_at = models.DateTimeField(_("found"), default=timezone.now)
    changed_at = models.DateTimeField(_("changed"), default=timezone.now)
    decided_by = user_key(_("decided by"))
    #: Why it is held: a code, a field and a message for each problem.
    problems = models.JSONField(default=list, blank=True)
    run = models.ForeignKey(
        "crm_merge.Run", models.SET_NULL, null=True, blank=True, related_name="matches"
    )
    #: The journal's entry for the conversion or the link.
    merge = models.ForeignKey(
        "crm_merge.Merge", models.SET_NULL, null=True, blank=True, related_name="matches"
    )

    class Meta:
        verbose_name = _("match")
        verbose_name_plural = _("matches")
        default_permissions = ()
        indexes = [
            models.Index(fields=["content_type", "state", "id"], name="crm_merge_cross_state"),
            models.Index(fields=["match_content_type", "match_key"], name="crm_merge_cross_match"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["content_type", "key", "match_content_type", "match_key"],
                name="crm_merge_cross_one_pair",
            )
        ]

    def __str__(self) -> str:
        return _("Match %(number)s") % {"number": self.pk}

    @property
    def is_live(self) -> bool:
        return self.state in self.LIVE

    @property
    def match_schema(self) -> Schema:
        return get_schema(ContentType.objects.get_for_id(self.match_content_type_id).model_class())

    @property
    def model_match(self) -> ModelMatch:
        """The entry of `register(matches=...)` that this match was found under."""
        if found := self.schema.match_with(self.match_schema):
            return found
        labels = self.schema.label, self.match_schema.label
        raise NotRegistered("{} is not registered to match {}.".format(*labels))


class CrossMatchSetup(AboutTwoModels):
    """What the last full scan learnt from the two tables of a `Convert()`."""

    #: Identifies the match rules of both models. Empty while a full scan is under way.
    rules_digest = models.CharField(max_length=64, blank=True)
    records = models.PositiveIntegerField(default=0)
    statistics = models.BinaryField(default=b"")
    statistics_digest = models.CharField(max_length=64, blank=True)
    #: When the last scan, full or incremental, began to compare the two.
    scanned_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["content_type", "match_content_type"], name="crm_merge_cross_one_setup"
            )
        ]

    def __str__(self) -> str:
        return f"{self.content_type.name}, {self.match_content_type.name}"
