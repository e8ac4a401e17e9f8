"""Matching one record against the stored ones, for the check on save."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from django.db.models import Model

from crm_merge import access
from crm_merge.matching import index, rescore, saved_records, store_sets, unindexed
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.explanations import FieldReason, notes_of, reasons_of, translator
from crm_merge.matching.hide_linked_values import as_seen_by
from crm_merge.matching.records import MatchRecords
from crm_merge.models import Confidence, DuplicateSet, Separation
from crm_merge.schema.schema import Schema
from crm_merge.sets import dismissals, states
from crm_merge.storage import journal, reads
from crm_merge.storage.reused_query import instances
from merge_rules.matching import MAX_CLUSTER, Explanation, RecordTable, Row, explain_pairs

MERGE = "merge"
#: A placeholder for the key of the record that is being checked. No stored key has a NUL.
_CHECKED = "\0"
_MOST_CANDIDATES = 30
#: After the closest few, a candidate is skipped if it shares only one common match key.
_ALWAYS_COMPARED, _MIN_CLOSENESS = 10, 0.15
#: Before its first scan, a table of up to this many records is compared whole.
_SMALL_TABLE = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Match:
    record: Any
    #: The record's primary key as text.
    key: str
    #: The label of the record's model, such as "contacts.Contact".
    model: str
    #: "merge" for a duplicate. For a record of another model, "convert" or "link".
    action: str
    score: float
    confidence: str
    #: One sentence: what agreed, and what keeps the match from certain.
    reason: str
    reasons: tuple[FieldReason, ...]
    notes: tuple[str, ...]


def find_matches(
    config: MatchConfig, record: Model, confidence: str, user: access.User
) -> list[Match]:
    """Return the record's matches that the user may see, best first."""
    schema, accepted = config.schema, Confidence.at_least(confidence)
    if not may_see_any(schema, user):
        return []
    own = None if record._state.adding else index.key_of(schema, record)
    row = MatchRecords(config).of_instance(record)
    saved_records.keep(config)
    rows = candidates(config, row)
    explained = {
        schema.table.pk(key): explanation
        for key, explanation in _matching_candidates(config, record, row, own, rows).items()
        if explanation.confidence in accepted
    }
    hidden = access.unseen(schema, user, explained)
    records = instances(schema.table, explained.keys() - hidden)
    keys = schema.table.keys(found.pk for found in records)
    compared = {_CHECKED: row, **{key: rows[key] for key in keys}}
    seen = as_seen_by(user, config, compared, {_CHECKED: record}) if keys else compared
    shown = [explained[found.pk] for found in records]
    if seen != compared:
        shown = list(_compare(config, list(seen.values()), matches_only=False).values())
    matches = [
        _match(config, found, explained[found.pk], visible_only)
        for found, visible_only in zip(records, shown, strict=True)
    ]
    return sorted(matches, key=lambda m: (accepted.index(m.confidence), -m.score, m.record.pk))


def may_see_any(schema: Schema, user: access.User) -> bool:
    """Whether the user may see matches: by `visible_to` if there is one, or by permission."""
    if access.is_limited(schema, user):
        return bool(user.is_authenticated)
    return access.allowed(user, "review") or access.may_view_model(user, schema)


def _match(
    config: MatchConfig, record: Model, full: Explanation, visible_only: Explanation
) -> Match:
    """`visible_only` is the comparison without the linked records that the user may not see."""
    return Match(
        record=record,
        key=config.schema.table.key(record.pk),
        model=config.schema.label,
        action=MERGE,
        score=rescore.shown_score(full.score, full.confidence, config.rules.thresholds),
        confidence=str(full.confidence),
        reason=visible_only.sentence(translator()),
        reasons=reasons_of(visible_only, config.columns),
        notes=notes_of(visible_only),
    )


def _compare(config: MatchConfig, rows: list[Row], *, matches_only: bool) -> dict[int, Explanation]:
    """Compare the first row with each of the others."""
    pairs = [(0, other) for other in range(1, len(rows))]
    table = RecordTable(config.rules, rows)
    return explain_pairs(table, config.statistics, pairs, matches_only=matches_only)


def _matching_candidates(
    config: MatchConfig, record: Model, row: Row, own: str | None, rows: dict[str, Row]
) -> dict[str, Explanation]:
    """Return the candidates that match a record's row. `own` is its key, if it has one."""
    schema, keys = config.schema, [key for key in rows if key != own]
    if not keys:
        return {}
    explained = _compare(config, [row, *(rows[key] for key in keys)], matches_only=True)
    found = {keys[at]: explanation for at, explanation in explained.items()}
    for key in config.branches.related_to(record, own, found) if found else ():
        del found[key]
    if own and found:
        pk = schema.table.pk
        kinds = dismissals.marked_not_duplicates(schema, [(pk(own), pk(key)) for key in found])
        dismissed = {
            k for k, kind in zip(found, kinds, strict=True) if kind == Separation.Kind.DISMISSED
        }
        return {key: explanation for key, explanation in found.items() if key not in dismissed}
    return found


def candidates(config: MatchConfig, row: Row) -> dict[str, Row]:
    """Return the stored records that are worth comparing with a row, indexed or not."""
    schema, reader = config.schema, MatchRecords(config)
    if (whole := small_table(reader)) is not None:
        return whole
    values = index.key_values(config, RecordTable(config.rules, [row]))
    keys = nearest(index.neighbours(schema, values))
    rows = reader.read(keys)
    # Until the next scan, what a survivor took from a loser is still indexed under the loser.
    if gone := [schema.table.pk(key) for key in keys if key not in rows]:
        rows |= reader.read(schema.table.keys(journal.current_keys(schema, gone).values()))
    # Of the unindexed records, keep those that the index would have given.
    if more := {k: r for k, r in unindexed.similar_rows(config, row).items() if k not in rows}:
        theirs = index.key_values(config, RecordTable(config.rules, more.values()))
        near = np.isin(theirs, values[values != 0]).sum(axis=1).tolist()
        rows |= dict(compress(more.items(), near))
    return rows


def small_table(reader: MatchRecords) -> dict[str, Row] | None:
    """Return all the records, if they are few and have never been scanned."""
    if reader.config.is_scanned or reader.query()[_SMALL_TABLE:].exists():
        return None
    return reader.first(reader.query().order_by("pk"), _SMALL_TABLE)


def nearest(neighbours: Counter[str]) -> list[str]:
    """Choose the indexed neighbours that are worth comparing."""
    return [
        key
        for place, (key, closeness) in enumerate(neighbours.most_common(_MOST_CANDIDATES))
        if place < _ALWAYS_COMPARED or closeness >= _MIN_CLOSENESS
    ]


def note_bulk_write(model: type[Model]) -> None:
    """Tell the check on save that existing rows were changed by `update()` or SQL.

    It then searches the model's whole table until the next scan. New rows need no such call.
    """
    index.note_bulk_write(model)


def store_matches(config: MatchConfig, record: Model) -> None:
    """Put a saved record in a duplicate set with its matches, whoever may see them."""
    schema, own = config.schema, index.key_of(config.schema, record)
    row = MatchRecords(config).read([own]).get(own)
    if row is None or not (
        matches := _matching_candidates(config, record, row, own, candidates(config, row))
    ):
        return
    live = states.live_sets(schema, [own, *matches])
    query = store_sets.replaceable(schema).values_list("pk", flat=True)
    free = set(reads.where_in(query, "pk", set(live.values())))
    keys = {key for key in (own, *matches) if key not in live}
    keys = keys.union(*states.member_keys(free).values())
    if own in keys and len(keys) <= MAX_CLUSTER:
        (sets,) = rescore.sets_within(config, [keys], honour_dismissals=True)
        writer = store_sets.SetWriter(config, DuplicateSet.Origin.SAVE)
        writer.store([found for found in sets if own in found.keys])
