"""Reading and writing `CrossMatch` rows, without changing those that people have decided."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext_noop

from crm_merge.matching.across_models.matcher import Pair, Scored
from crm_merge.models import Confidence, CrossMatch
from crm_merge.schema.matches import ModelMatch
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of
from crm_merge.storage import gone_records, journal, reads, sql
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import atomically
from merge_rules.matching import Thresholds

State = CrossMatch.State

#: The states that matching may change.
REPLACEABLE = (*CrossMatch.LIVE, State.CLOSED)
#: The code of a hold for records that matched less well than their match said.
_TOO_WEAK = "confidence"
_TAKEN_BACK = gettext_noop("This was done before, and taken back.")
_GONE = gettext_noop("The matching record is deleted, merged or converted in its source.")
_PER_TRANSACTION = 2000


class StoredMatch(NamedTuple):
    id: int
    key: str
    match_key: str
    state: str
    confidence: str
    score: float | None
    changed_at: datetime
    problems: list[dict[str, Any]]
    merge_id: int | None


@dataclass(slots=True)
class Counts:
    #: Matches that are new or open again, and those whose records have stopped matching.
    opened: int = 0
    closed: int = 0


def rows_of(model_match: ModelMatch) -> QuerySet[CrossMatch]:
    return CrossMatch.objects.using(DEFAULT_DB_ALIAS).filter(**model_match.content_types)


def current_keys(schema: Schema, keys: Iterable[str]) -> dict[str, str]:
    """Return the survivor's key for each of these keys that was merged away."""
    table = schema.table
    found = journal.current_keys(schema, map(table.pk, set(keys)))
    return {table.key(old): table.key(new) for old, new in found.items()}


class StoredMatches:
    """The stored matches of some source records, as they were when this was made."""

    def __init__(self, model_match: ModelMatch, keys: Collection[str]) -> None:
        self.model_match = model_match
        query = rows_of(model_match).values_list(*StoredMatch._fields)
        # A decision about a record that was merged away counts for its survivor.
        merged = journal.merged_away(model_match.source).values_list("key", flat=True)
        absorbed = reads.where_in(merged, "merge__living_key", keys)
        found = reads.where_in(query, "key", {*keys, *absorbed})
        self.rows = {(row.key, row.match_key): row for row in map(StoredMatch._make, found)}

    @cached_property
    def dismissed(self) -> set[Pair]:
        return self._today(row for row in self.rows.values() if row.state == State.DISMISSED)

    def _today(self, rows: Iterable[StoredMatch]) -> set[Pair]:
        """Return the pairs that these matches are about, after any merges since."""
        pairs = [(row.key, row.match_key) for row in rows]
        ours = current_keys(self.model_match.source, (key for key, _ in pairs))
        theirs = current_keys(self.model_match.target, (key for _, key in pairs))
        return {(ours.get(key, key), theirs.get(other, other)) for key, other in pairs}

    def with_doubts(self, found: dict[Pair, Scored], thresholds: Thresholds) -> dict[Pair, Scored]:
        """Leave to a person each match that was carried out before, or whose target is gone."""
        before = (
            row
            for row in self.rows.values()
            if row.state != State.CONVERTED and (row.merge_id or row.state == State.UNDONE)
        )
        certain = [pair for pair in found if found[pair].confidence == Confidence.CERTAIN]
        gone = gone_records.gone_among(self.model_match.target, (key for _, key in certain))
        doubts = {pair: _GONE for pair in certain if pair[1] in gone}
        doubts |= dict.fromkeys(self._today(before) & found.keys(), _TAKEN_BACK)
        return found | {p: found[p].for_review(doubt, thresholds) for p, doubt in doubts.items()}

    def replace(self, found: Mapping[Pair, Scored]) -> Counts:
        """Store these matches, and close the others. A row that has changed meanwhile is kept."""
        counts, now, changes = Counts(), timezone.now(), []
        for pair, row in self.rows.items():
            if row.state not in REPLACEABLE:
                continue
            state, scored = _next_state(row, found.get(pair)), found.get(pair, row)
            if (state, scored.confidence, scored.score) != (row.state, row.confidence, row.score):
                problems = row.problems if state == State.HELD else []
                values = (state, scored.confidence, scored.score, problems, now)
                changes.append((*values, row.id, row.state, row.changed_at))
                counts.opened += row.state == State.CLOSED
                counts.closed += state == State.CLOSED
        for batch in chunks(sorted(changes, key=lambda change: change[5]), _PER_TRANSACTION):
            atomically(partial(_update, batch))
        new = [item for item in found.items() if item[0] not in self.rows]
        for items in chunks(new, _PER_TRANSACTION):
            counts.opened += atomically(partial(self._create, dict(items)))
        return counts

    def _create(self, found: Mapping[Pair, Scored]) -> int:
        """Add the matches whose records were not deleted or merged during the comparison."""
        match = self.model_match
        ours = _present(match.source, {key for key, _ in found})
        theirs = _present(match.target, {key for _, key in found})
        rows = [
            (key, other, scored.confidence, scored.score)
            for (key, other), scored in found.items()
            if key in ours and other in theirs
        ]
        template = CrossMatch(action=match.action, **match.content_types)
        # A scan of the other model may be storing the same pairs.
        sql.insert_missing_variants(template, ("key", "match_key", "confidence", "score"), rows)
        return len(rows)


def _next_state(row: StoredMatch, scored: Scored | None) -> str:
    if scored is None:
        return State.CLOSED
    too_weak = any(problem.get("code") == _TOO_WEAK for problem in row.problems)
    stays_held = row.state == State.HELD and row.confidence == scored.confidence and not too_weak
    return State.HELD if stays_held else State.OPEN


def _update(changes: list[tuple[Any, ...]]) -> None:
    table = table_of(CrossMatch)
    assign = [table.fields[n] for n in ("state", "confidence", "score", "problems", "changed_at")]
    sql.update(table, assign, [table.fields[n] for n in ("id", "state", "changed_at")], changes)


def _present(schema: Schema, keys: Collection[str]) -> set[str]:
    table = schema.table
    return set(table.keys(reads.present(table.query(), map(table.pk, keys))))
