"""Finding the duplicates of one record, on request or when it is saved."""

import logging
from dataclasses import dataclass

from django.db.models import Model

from crm_merge import access
from crm_merge.errors import Refused
from crm_merge.matching import index, on_save
from crm_merge.matching.across_models import on_save as across_models
from crm_merge.matching.across_models import upkeep
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.on_save import Match, store_matches
from crm_merge.models import Confidence, MatchSetup
from crm_merge.registry import nearest_schema
from crm_merge.schema.matches import CONVERT, LINK

__all__ = [
    "DuplicateWarning",
    "Match",
    "check_on_save",
    "find_duplicates",
    "find_links",
    "report_duplicates",
]

logger = logging.getLogger(__name__)

_BEST_FIRST = Confidence.values


@dataclass(frozen=True, slots=True, kw_only=True)
class DuplicateWarning:
    matches: list[Match]
    #: False if the user may save anyway.
    blocks: bool


def find_duplicates(
    record: Model, *, confidence: str = Confidence.POSSIBLE, user: access.User = None
) -> list[Match]:
    """Return the records that this one matches, best first. It need not be saved.

    They include records of any model that it can be converted into, such as a lead's contact.
    Records that the user may not see, or that are marked as not its duplicates, are left out.
    """
    return _duplicates(MatchConfig(nearest_schema(type(record))), record, confidence, user)


def find_links(
    record: Model, *, confidence: str = Confidence.POSSIBLE, user: access.User = None
) -> list[Match]:
    """Return the records that this one could be linked to, such as its account, best first."""
    config = MatchConfig(nearest_schema(type(record)))
    return _best_first(_other_models(LINK, config, record, confidence, user))


def _duplicates(
    config: MatchConfig, record: Model, confidence: str, user: access.User
) -> list[Match]:
    others = _other_models(CONVERT, config, record, confidence, user)
    return _best_first([*others, *on_save.find_matches(config, record, confidence, user)])


def _other_models(
    action: str, config: MatchConfig, record: Model, confidence: str, user: access.User
) -> list[Match]:
    found = []
    for match in (match for match in config.schema.matches if match.action == action):
        try:
            found += across_models.find_matches(match, config, record, confidence, user)
        except Refused as error:
            logger.error("The check against %s was skipped. %s", match.target.label, error)
    return found


def _best_first(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda m: (_BEST_FIRST.index(m.confidence), -m.score))


def check_on_save(record: Model, *, user: access.User) -> DuplicateWarning | None:
    """Return the warning to show before this record is saved, if its model's setting asks for one.

    An edit warns only about new matches, so a record that already has a duplicate can be saved.
    """
    config = _enabled_config(record)
    if not config or config.stored.on_save == MatchSetup.OnSave.REPORT:
        return None
    confidence = config.stored.on_save_confidence
    matches = _duplicates(config, record, confidence, user)
    if matches and not record._state.adding:
        table = config.schema.table
        for stored in table.query().filter(pk=table.pk(index.key_of(config.schema, record))):
            known = {(m.model, m.key) for m in _duplicates(config, stored, confidence, user)}
            matches = [match for match in matches if (match.model, match.key) not in known]
    blocks = config.stored.on_save == MatchSetup.OnSave.BLOCK
    return DuplicateWarning(matches=matches, blocks=blocks) if matches else None


def report_duplicates(record: Model) -> None:
    """Put a saved record's duplicates and matches up for review, unless the check is off."""
    if config := _enabled_config(record):
        store_matches(config, record)
        upkeep.after_save(config, index.key_of(config.schema, record))


def _enabled_config(record: Model) -> MatchConfig | None:
    """Return None if the check is off, or if the rules are broken: that must not stop a save."""
    config = MatchConfig(nearest_schema(type(record)))
    try:
        enabled = config.stored.on_save != MatchSetup.OnSave.OFF and config.rules.field_names
    except Refused as error:
        logger.error("The check on save was skipped. %s", error)
        return None
    return config if enabled else None
