"""Keeping stored matches right when their records are saved, merged, restored or erased."""

import logging
from collections.abc import Collection
from typing import Any

from django.db.models import Model, QuerySet
from django.utils import timezone

from crm_merge import signals
from crm_merge.errors import Refused
from crm_merge.matching.across_models import rescore
from crm_merge.matching.across_models.stored import REPLACEABLE, State, current_keys, rows_of
from crm_merge.matching.config import MatchConfig
from crm_merge.models import CrossMatch
from crm_merge.registry import get_schema, model_matches
from crm_merge.schema.matches import ModelMatch
from crm_merge.schema.schema import Schema
from crm_merge.storage import personal_keys, reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import after_commit

logger = logging.getLogger(__name__)


def after_save(config: MatchConfig, key: str) -> None:
    """Store the matches of a record that has just been saved, whoever may see them."""
    for model_match in model_matches(config.schema):
        other = model_match.target if model_match.source is config.schema else model_match.source
        if other.model._default_manager.exists():
            refresh(model_match, config.schema, [key], config)


def after_merge(schema: Schema, keys: Collection[str]) -> None:
    """Once a merge or an undo of these records is committed, find their matches again.

    If none of them has a match, this takes one query for each other model.
    """
    if keys and model_matches(schema):
        after_commit(_refresh_matched, schema, keys)


def _refresh_matched(schema: Schema, keys: Collection[str]) -> None:
    for model_match in model_matches(schema):
        column = "key" if model_match.source is schema else "match_key"
        matched = rows_of(model_match).filter(state__in=REPLACEABLE).values_list("pk")
        if any(reads.where_in(matched, column, keys)):
            refresh(model_match, schema, keys)


def refresh(
    model_match: ModelMatch, schema: Schema, keys: Collection[str], known: MatchConfig | None = None
) -> None:
    """Find again the matches of these records of `schema`, which is either of the two models."""
    if not keys:
        return
    try:
        matcher = rescore.matcher_for(model_match, known)
    except Refused as error:
        logger.error("Matches with %s were not updated. %s", model_match.target.label, error)
        return
    sides = (keys, ()) if model_match.source is schema else ((), keys)
    rescore.refresh(matcher, *sides)


def _sides(schema: Schema) -> list[tuple[QuerySet[CrossMatch], str]]:
    """Return the matches that have this model on either side, with the column of its key."""
    return [
        (CrossMatch.objects.filter(content_type=schema.content_type), "key"),
        (CrossMatch.objects.filter(match_content_type=schema.content_type), "match_key"),
    ]


def _forget(sender: type[Model], keys: list[str], **kwargs: Any) -> None:
    """Delete the matches of erased records. A record that still exists keeps its decisions."""
    schema = get_schema(sender)
    for rows, column in _sides(schema):
        for chunk in chunks(keys):
            if found := list(rows.filter(**{f"{column}__in": chunk})):
                _forget_matches(schema, column, found)


def _forget_matches(schema: Schema, column: str, found: list[CrossMatch]) -> None:
    table, keys = schema.table, {getattr(match, column) for match in found}
    current = {key: key for key in keys} | current_keys(schema, keys)
    existing = set(table.keys(reads.present(table.query(), map(table.pk, current.values()))))
    kept = []
    for match in found:
        key = current[getattr(match, column)]
        if key in existing and match.state not in REPLACEABLE:
            if key == getattr(match, column):
                kept.append(match.pk)
            elif match.state == State.DISMISSED:
                kept.append(_dismiss_for_survivor(match, column, key).pk)
    for ids in chunks({match.pk for match in found} - set(kept)):
        CrossMatch.objects.filter(pk__in=ids).delete()


def _dismiss_for_survivor(match: CrossMatch, column: str, survivor: str) -> CrossMatch:
    names = ("content_type_id", "key", "match_content_type_id", "match_key")
    pair = {name: getattr(match, name) for name in names} | {column: survivor}
    decision: dict[str, Any] = {
        "state": match.state,
        "decided_by_id": match.decided_by_id,
        "problems": [],
    }
    copied = {name: getattr(match, name) for name in ("action", "confidence", "score")}
    row, created = CrossMatch.objects.get_or_create(**pair, defaults=copied | decision)
    if not created and row.state in REPLACEABLE:
        CrossMatch.objects.filter(pk=row.pk).update(**decision, changed_at=timezone.now())
    return row


def _forget_personal_keys(sender: type[Model], keys: list[str], **kwargs: Any) -> None:
    """Forget merged-away records whose snapshot has expired, if their keys say who they are."""
    if personal_keys.are_personal(get_schema(sender).table):
        _forget(sender, keys)


def install(schema: Schema, **kwargs: Any) -> None:
    signals.post_erase.connect(_forget, sender=schema.model)
    signals.post_expire.connect(_forget_personal_keys, sender=schema.model)
