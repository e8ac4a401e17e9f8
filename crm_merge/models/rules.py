"""Merge rules as admins edit them, and the immutable versions that merges use."""

from typing import Any

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from crm_merge.models.base import AboutModel, user_key


class RuleSet(AboutModel):
    """The editable form of a rule document. Merges read its latest version."""

    name = models.CharField(_("name"), max_length=200)
    is_active = models.BooleanField(_("active"), default=False)
    survivor = models.JSONField(default=list, blank=True)
    where = models.JSONField(default=list, blank=True)
    default = models.JSONField(default=dict, blank=True)

    class Meta:
        verbose_name = _("rule set")
        verbose_name_plural = _("merge rules")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["content_type", "name"], name="crm_merge_rules_name"),
            models.UniqueConstraint(
                fields=["content_type"],
                condition=models.Q(is_active=True),
                name="crm_merge_rules_one_active",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def document(self) -> dict[str, Any]:
        """These rules as a rule document."""
        return _filled(
            survivor=self.survivor,
            tags={tag.name: tag.fields for tag in self.tags.order_by("pk")},
            where=self.where,
            default=self.default,
            rules=[rule.document() for rule in self.rules.all()],
        )

    def latest_version(self) -> "RuleVersion":
        return self.versions.latest("number")


class FieldTag(models.Model):
    """A name for several fields."""

    rule_set = models.ForeignKey(RuleSet, models.CASCADE, related_name="tags")
    name = models.CharField(_("name"), max_length=100)
    fields = models.JSONField(default=list)

    class Meta:
        verbose_name = _("field tag")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["rule_set", "name"], name="crm_merge_tag_name")
        ]

    def __str__(self) -> str:
        return self.name


class Rule(models.Model):
    """One exception to a rule set's default."""

    rule_set = models.ForeignKey(RuleSet, models.CASCADE, related_name="rules")
    position = models.PositiveIntegerField(default=0)
    name = models.CharField(_("name"), max_length=200, blank=True)
    fields = models.JSONField(default=list, blank=True)
    tag = models.CharField(max_length=100, blank=True)
    strategy = models.CharField(max_length=30)
    priority = models.JSONField(default=list, blank=True)
    where = models.JSONField(default=list, blank=True)
    options = models.JSONField(default=dict, blank=True)

    class Meta:
        verbose_name = _("rule")
        default_permissions = ()
        ordering = ["position", "pk"]

    def __str__(self) -> str:
        return self.name or self.strategy

    def document(self) -> dict[str, Any]:
        """This rule as an entry of a rule document's "rules"."""
        subject = _filled(name=self.name, fields=self.fields, tag=self.tag)
        ranking = _filled(where=self.where, priority=self.priority)
        return {**subject, "strategy": self.strategy, **ranking, **self.options}


class RuleVersion(AboutModel):
    """A rule document that never changes: a saved rule set, or rules that came from code."""

    rule_set = models.ForeignKey(RuleSet, models.SET_NULL, null=True, related_name="versions")
    name = models.CharField(_("name"), max_length=200)
    #: Counts from 1 within a rule set; 0 for rules from code.
    number = models.PositiveIntegerField(default=0)
    document = models.JSONField()
    digest = models.CharField(max_length=64)
    note = models.CharField(_("note"), max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    created_by = user_key(_("saved by"))

    class Meta:
        verbose_name = _("rule version")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["rule_set", "number"], name="crm_merge_version_number"),
            models.UniqueConstraint(
                fields=["content_type", "digest"],
                condition=models.Q(number=0),
                name="crm_merge_version_from_code",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name}, version {self.number}" if self.number else self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise ValueError("A rule version cannot be changed: save the rule set to make another.")
        super().save(*args, **kwargs)


def _filled(**parts: Any) -> dict[str, Any]:
    return {key: part for key, part in parts.items() if part}
