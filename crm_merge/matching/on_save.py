"""The check on save: which stored records does this one match?"""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from django.db.models import Model
from django.utils.translation import gettext

from crm_merge import access
from crm_merge.matching import hidden_links, index, rescore, store_sets, unindexed
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.explanations import FieldReason, notes_of, reasons_of
from crm_merge.matching.records import MatchRecords
from crm_merge.models import Confidence, DuplicateSet, Separation
from crm_merge.schema.schema import Schema
from crm_merge.sets import dismissals, states
from crm_merge.storage import journal, reads
from merge_rules.matching import MAX_CLUSTER, Explanation, Row, Table, explain_pairs

#: Stands for the key of the record that is being checked. No stored key has a NUL.
_CHECKED = "\0"
_MOST_CANDIDATES = 30
#: Past the first few, a candidate needs more than one key that many other records have too.
_FEW, _CLOSE = 10, 0.15
#: Before its first scan, a table of up to this many records is compared whole.
_SMALL_TABLE = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Match:
    record: Any
    #: The record's primary key as text.
    key: str
    score: float
    confidence: str
    #: One sentence: what agreed, and what keeps the match from certain.
    reason: str
    reasons: tuple[FieldReason, ...]
    notes: tuple[str, ...]


def find_matches(
    setup: MatchConfig, record: Model, confidence: str, user: access.User
) -> list[Match]:
    schema, accepted = setup.schema, Confidence.at_least(confidence)
    if not _may_see_any(schema, user):
        return []
    own = None if record._state.adding else index.key_of(schema, record)
    row = MatchRecords(setup).of_instance(record)
    rows = _candidates(setup, row)
    explained = {
        schema.table.pk(key): explanation
        for key, explanation in _explained(setup, record, row, own, rows).items()
        if explanation.confidence in accepted
    }
    hidden = access.unseen(schema, user, explained)
    records = list(reads.where_in(schema.table.query(), "pk", explained.keys() - hidden))
    keys = schema.table.keys(found.pk for found in records)
    compared = {_CHECKED: row, **{key: rows[key] for key in keys}}
    seen = hidden_links.as_seen_by(user, setup, compared, {_CHECKED: record}) if keys else compared
    shown = [explained[found.pk] for found in records]
    if seen != compared:
        shown = list(_compare(setup, list(seen.values()), matches_only=False).values())
    matches = [
        _match(setup, found, explained[found.pk], told)
        for found, told in zip(records, shown, strict=True)
    ]
    return sorted(matches, key=lambda m: (accepted.index(m.confidence), -m.score, m.record.pk))


def _may_see_any(schema: Schema, user: access.User) -> bool:
    """`visible_to` decides where there is one. Otherwise it takes a permission to read records."""
    if user is None or schema.visible_to:
        return user is None or bool(user.is_authenticated)
    meta = schema.model._meta
    names = (f"{meta.app_label}.{verb}_{meta.model_name}" for verb in ("view", "change"))
    return access.allowed(user, "review") or any(map(user.has_perm, names))


def _match(setup: MatchConfig, record: Model, judged: Explanation, told: Explanation) -> Match:
    """`told` is the comparison without the linked records that the user may not see."""
    return Match(
        record=record,
        key=setup.schema.table.key(record.pk),
        score=rescore.shown_score(judged.score, judged.confidence, setup.rules.thresholds),
        confidence=str(judged.confidence),
        reason=told.sentence(gettext),
        reasons=reasons_of(told, setup.columns),
        notes=notes_of(told),
    )


def _compare(setup: MatchConfig, rows: list[Row], *, matches_only: bool) -> dict[int, Explanation]:
    """Compare the first row with each of the others."""
    pairs = [(0, other) for other in range(1, len(rows))]
    table = Table(setup.rules, rows)
    return explain_pairs(table, setup.statistics, pairs, matches_only=matches_only)


def _explained(
    setup: MatchConfig, record: Model, row: Row, own: str | None, candidates: dict[str, Row]
) -> dict[str, Explanation]:
    """Return the candidates that match a record's row. `own` is its key, if it has one."""
    schema, keys = setup.schema, [key for key in candidates if key != own]
    if not keys:
        return {}
    explained = _compare(setup, [row, *(candidates[key] for key in keys)], matches_only=True)
    found = {keys[at]: explanation for at, explanation in explained.items()}
    for key in setup.branches.related_to(record, own, found) if found else ():
        del found[key]
    if own and found:
        pk = schema.table.pk
        kinds = dismissals.marked_not_duplicates(schema, [(pk(own), pk(key)) for key in found])
        apart = {
            k for k, kind in zip(found, kinds, strict=True) if kind == Separation.Kind.DISMISSED
        }
        return {key: explanation for key, explanation in found.items() if key not in apart}
    return found


def _candidates(setup: MatchConfig, row: Row) -> dict[str, Row]:
    schema, reader = setup.schema, MatchRecords(setup)
    if not setup.is_scanned and not reader.query()[_SMALL_TABLE:].exists():
        return next(reader.pages(), {})
    values = index.key_values(setup, Table(setup.rules, [row]))
    nearest = enumerate(index.neighbours(schema, values).most_common(_MOST_CANDIDATES))
    keys = [key for place, (key, closeness) in nearest if place < _FEW or closeness >= _CLOSE]
    rows = reader.read(keys)
    # Until the next scan, what a survivor took from a loser is still filed under the loser.
    if gone := [schema.table.pk(key) for key in keys if key not in rows]:
        rows |= reader.read(schema.table.keys(journal.current_keys(schema, gone).values()))
    # Of the unindexed records, keep those that the index would have given.
    if more := {k: r for k, r in unindexed.similar_rows(setup, row).items() if k not in rows}:
        theirs = index.key_values(setup, Table(setup.rules, more.values()))
        near = np.isin(theirs, values[values != 0]).sum(axis=1).tolist()
        rows |= dict(compress(more.items(), near))
    return rows


def note_bulk_write(model: type[Model]) -> None:
    """Tell the check on save that existing rows were changed by `update()` or SQL.

    It then searches the model's whole table until the next scan. New rows need no such call.
    """
    index.note_bulk_write(model)


def store_matches(setup: MatchConfig, record: Model) -> None:
    """Put a saved record in a set with its matches, whoever may see them, unless that is off."""
    schema, own = setup.schema, index.key_of(setup.schema, record)
    row = MatchRecords(setup).read([own]).get(own)
    if row is None or not (matches := _explained(setup, record, row, own, _candidates(setup, row))):
        return
    live = states.live_sets(schema, [own, *matches])
    query = store_sets.replaceable(schema).values_list("pk", flat=True)
    free = set(reads.where_in(query, "pk", set(live.values())))
    keys = {key for key in (own, *matches) if key not in live}
    keys = keys.union(*states.member_keys(free).values())
    if own in keys and len(keys) <= MAX_CLUSTER:
        (sets,) = rescore.sets_within(setup, [keys], honour_dismissals=True)
        writer = store_sets.SetWriter(setup, DuplicateSet.Origin.SAVE)
        writer.store([found for found in sets if own in found.keys])
