"""Finding the duplicates of one record, on request or when it is saved."""

import logging
from dataclasses import dataclass

from django.db.models import Model

from crm_merge import access
from crm_merge.errors import Refused
from crm_merge.matching import index
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.on_save import Match, find_matches, store_matches
from crm_merge.models import Confidence, MatchSetup
from crm_merge.registry import nearest_schema

__all__ = ["DuplicateWarning", "Match", "check_on_save", "find_duplicates", "report_duplicates"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class DuplicateWarning:
    matches: list[Match]
    #: False if the user may save anyway.
    blocks: bool


def find_duplicates(
    record: Model, *, confidence: str = Confidence.POSSIBLE, user: access.User = None
) -> list[Match]:
    """Return the records that this one matches, best first. It need not be saved.

    Records that the user may not see, or that are marked as not its duplicates, are left out.
    """
    return find_matches(MatchConfig(nearest_schema(type(record))), record, confidence, user)


def check_on_save(record: Model, *, user: access.User) -> DuplicateWarning | None:
    """Return the warning to show before this record is saved, if its model's setting asks for one.

    An edit warns only about new matches, so a record that already has a duplicate can be saved.
    """
    config = _enabled_config(record)
    if not config or config.stored.on_save == MatchSetup.OnSave.REPORT:
        return None
    confidence = config.stored.on_save_confidence
    matches = find_matches(config, record, confidence, user)
    if matches and not record._state.adding:
        table = config.schema.table
        for stored in table.query().filter(pk=table.pk(index.key_of(config.schema, record))):
            known = {match.record.pk for match in find_matches(config, stored, confidence, user)}
            matches = [match for match in matches if match.record.pk not in known]
    blocks = config.stored.on_save == MatchSetup.OnSave.BLOCK
    return DuplicateWarning(matches=matches, blocks=blocks) if matches else None


def report_duplicates(record: Model) -> None:
    """Put a saved record in a duplicate set with its matches, unless the check on save is off."""
    if config := _enabled_config(record):
        store_matches(config, record)


def _enabled_config(record: Model) -> MatchConfig | None:
    """Return None if the check is off, or if the rules are broken: that must not stop a save."""
    config = MatchConfig(nearest_schema(type(record)))
    try:
        enabled = config.stored.on_save != MatchSetup.OnSave.OFF and config.rules.field_names
    except Refused as error:
        logger.error("The check on save was skipped. %s", error)
        return None
    return config if enabled else None
