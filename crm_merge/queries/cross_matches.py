"""Listing, searching and describing the matches across models that a user may see."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Q, QuerySet, When

from crm_merge import access, matching, record_names
from crm_merge.matching.across_models.explanations import MatchExplanation
from crm_merge.models import Confidence, CrossMatch
from crm_merge.registry import model_matches
from crm_merge.schema.matches import ModelMatch
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal

State = CrossMatch.State


def current_matches(model_match: ModelMatch, user: access.User) -> QuerySet[CrossMatch]:
    """Return the visible matches between two models.

    A waiting match is left out as soon as a record of it is gone or has been linked in some other
    way. It stays in the table until a scan closes it.
    """
    return access.visible_matches(user, model_match.source).filter(_is_current(model_match))


def all_current_matches(user: access.User, source: Schema | None = None) -> QuerySet[CrossMatch]:
    """Like `current_matches()`, for all the matches of one model's records, or of every model's."""
    either = Q(pk__in=[])
    for model_match in source.matches if source else model_matches():
        either |= _is_current(model_match)
    return access.visible_matches(user, source).filter(either)


def _is_current(model_match: ModelMatch) -> Q:
    source, target, link = model_match.source, model_match.target, model_match.link_field
    sources = source.model._default_manager.filter(**{link.attname: None} if link else {})
    present = access.key_among(source, sources, "key")
    present &= access.key_among(target, target.model._default_manager.all(), "match_key")
    return Q(**model_match.content_types) & (~Q(state__in=CrossMatch.LIVE) | present)


def having_words(model_match: ModelMatch, text: str) -> Q:
    """Return a filter for the matches with these words in either record's name, or as its key."""
    either = Q(pk__in=[])
    for schema, column in ((model_match.source, "key"), (model_match.target, "match_key")):
        named = schema.table.query().filter(record_names.search(schema, text))
        either |= access.key_among(schema, named, column)
    return either


def best_first(matches: QuerySet[CrossMatch]) -> QuerySet[CrossMatch]:
    ranks = (When(confidence=name, then=rank) for rank, name in enumerate(Confidence.values))
    return matches.order_by(Case(*ranks), "pk")


def ids_by_state(matches: QuerySet[CrossMatch]) -> dict[str, dict[str, list[int]]]:
    """Return the ids by state and confidence, in the order of `best_first()`.

    Each query for current matches reads both records of every one, so this serves a whole page.
    """
    found: dict[str, dict[str, list[int]]]
    found = {state: {name: [] for name in Confidence.values} for state in State.values}
    shown = matches.exclude(state=State.CLOSED).order_by()
    for pk, state, confidence in sorted(shown.values_list("pk", "state", "confidence")):
        found[state][confidence].append(pk)
    return found


@dataclass(frozen=True, slots=True, kw_only=True)
class DescribedMatch:
    """A match with its two records. A record that is gone is None, and its name is empty."""

    match: CrossMatch
    record: Any
    name: str
    match_record: Any
    match_name: str
    #: How the records compare today. None unless the match is waiting for a decision.
    explanation: MatchExplanation | None


def describe_matches(matches: Sequence[CrossMatch], user: access.User) -> list[DescribedMatch]:
    """Add names and explanations, in a number of queries that does not depend on `matches`."""
    groups = defaultdict(list)
    for match in matches:
        groups[match.model_match].append(match)
    described = {}
    for model_match, own in groups.items():
        ours = _named(model_match.source, {match.key for match in own}, user)
        theirs = _named(model_match.target, {match.match_key for match in own}, user)
        pairs = [(match.key, match.match_key) for match in own if match.is_live]
        explained = matching.explain_matches(model_match, pairs, user) if pairs else {}
        for match in own:
            record, name = ours.get(match.key, (None, ""))
            match_record, match_name = theirs.get(match.match_key, (None, ""))
            described[match.pk] = DescribedMatch(
                match=match,
                record=record,
                name=name,
                match_record=match_record,
                match_name=match_name,
                explanation=explained.get((match.key, match.match_key)),
            )
    return [described[match.pk] for match in matches]


def _named(schema: Schema, keys: set[str], user: access.User) -> dict[str, tuple[Any, str]]:
    """Return each key's visible record and its name. A merged-away key gives its survivor."""
    table = schema.table
    survivors = journal.current_keys(schema, map(table.pk, keys))
    current = {key: key for key in keys} | {
        table.key(a): table.key(b) for a, b in survivors.items()
    }
    records = record_names.records_by_key(schema, set(current.values()), user)
    names = dict(zip(records, record_names.names_of(records.values()), strict=True))
    return {key: (records[now], names[now]) for key, now in current.items() if now in records}
