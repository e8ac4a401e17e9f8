"""Reading, previewing and saving a model's match rules. Every change is kept as a version."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import Model, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions.rules import edit_conflict
from crm_merge.errors import Refused
from crm_merge.matching import store_sets
from crm_merge.matching.config import MatchConfig, checked_rules
from crm_merge.matching.rule_impact import RuleImpact, impact_of
from crm_merge.models import Confidence, MatchRuleVersion, MatchSetup
from crm_merge.registry import get_schema
from crm_merge.storage import transactions
from merge_rules.matching import MatchRules

ON_SAVE = {"on_save": MatchSetup.OnSave, "on_save_confidence": Confidence}
_VERSIONED = ("document", *ON_SAVE)
MAX_NOTE = 200


def match_rules(model: type[Model], *, user: access.User = None) -> dict[str, Any]:
    """Return the active match rules, stored or proposed, with the check-on-save settings."""
    access.require(user, "configure")
    config = MatchConfig(get_schema(model))
    return document_of(config, config.stored)


def document_of(config: MatchConfig, saved: MatchSetup | MatchRuleVersion) -> dict[str, Any]:
    """Return saved rules as one document, with the settings of the check on save."""
    document = saved.document or config.proposed_rules.to_dict()
    return {**document, **{name: str(getattr(saved, name)) for name in ON_SAVE}}


def match_rule_versions(
    model: type[Model], *, user: access.User = None
) -> QuerySet[MatchRuleVersion]:
    """Return every saved version of the model's match rules, newest first."""
    access.require(user, "configure")
    versions = MatchRuleVersion.objects.filter(content_type=get_schema(model).content_type)
    return versions.select_related("created_by").order_by("-number")


def preview_match_rules(
    model: type[Model], document: Mapping[str, Any] | None, *, user: access.User = None
) -> RuleImpact:
    """Work out what a scan under these rules would do to today's sets. Writes nothing."""
    access.require(user, "configure")
    config = MatchConfig(get_schema(model)).with_derived_columns()
    rules, _settings = _parse(config, document)
    config.sample_again()
    config.use_rules(rules)
    return impact_of(config, store_sets.stored_sets(config.schema), user)


def save_match_rules(
    model: type[Model],
    document: Mapping[str, Any] | None,
    *,
    based_on: int | None = None,
    note: str = "",
    user: access.User = None,
) -> MatchRuleVersion | None:
    """Check a document and store it as the next version. None goes back to the proposed rules.

    Returns the new version, or None if nothing changed. `based_on` is the number of the version
    that was edited, or 0 if there was none: if someone has saved since, the edit is refused.
    """
    access.require(user, "configure")
    config = MatchConfig(get_schema(model)).with_derived_columns()
    rules, settings = _parse(config, document)
    return _save_version(
        config, {"document": rules and rules.to_dict(), **settings}, based_on, note, user
    )


def _parse(config: MatchConfig, document: object) -> tuple[MatchRules | None, dict[str, Any]]:
    """Return a document's checked rules and its check-on-save settings."""
    if document is None:
        return None, {}
    settings = {}
    if isinstance(document, Mapping):
        settings = {name: _choice(name, document[name]) for name in ON_SAVE if name in document}
        document = {key: value for key, value in document.items() if key not in ON_SAVE}
    rules = checked_rules(config.schema, document, config.columns)
    if not rules.exact and not any(rule.weight for rule in rules.fields):
        sentence = _(
            "These match rules compare nothing, so they would find no duplicates. Add a field "
            "with a weight above 0, or an exact rule."
        )
        raise Refused(sentence, code="invalid_match_rules")
    return rules, settings


def _choice(name: str, value: object) -> object:
    if value not in ON_SAVE[name].values:
        sentence = _("The match rules: %(name)r is %(value)r; choose one of %(choices)s.")
        names = {"name": name, "value": value, "choices": ", ".join(ON_SAVE[name].values)}
        raise Refused(sentence % names, code="invalid_match_rules")
    return value


@transaction.atomic
def _save_version(
    config: MatchConfig, values: dict[str, Any], based_on: int | None, note: str, user: access.User
) -> MatchRuleVersion | None:
    schema = config.schema
    transactions.lock_model(schema.model)
    rows = MatchSetup.objects.filter(content_type=schema.content_type)
    stored = rows.defer("statistics").get_or_create(content_type=schema.content_type)[0]
    before = {name: getattr(stored, name) for name in _VERSIONED}
    if (after := before | values) == before:
        return None
    if based_on is not None and based_on != stored.version:
        raise edit_conflict(stored.version, stored.changed_by)
    latest = match_rule_versions(schema.model).first()
    number, now = latest.number + 1 if latest else 1, timezone.now()
    rows.update(**after, version=number, changed_at=now, changed_by=user)
    if stored.on_save == MatchSetup.OnSave.OFF:
        rows.update(written_in_bulk=True)  # Saves have not been indexed.
    return MatchRuleVersion.objects.create(
        content_type=schema.content_type,
        number=number,
        note=note[:MAX_NOTE],
        created_at=now,
        created_by=user,
        **after,
    )
