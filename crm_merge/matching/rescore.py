"""Scoring given records again with the stored statistics, exactly as a scan would."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.models import Confidence, Separation
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads
from merge_rules.matching import MAX_CLUSTER, Cluster, KeepApart, RecordTable, Thresholds, divide


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoredSet:
    """A duplicate set's member keys, score and confidence."""

    keys: frozenset[str]
    score: float
    confidence: str

    @classmethod
    def of(cls, cluster: Cluster, keys: Sequence[str], thresholds: Thresholds) -> "ScoredSet":
        return cls(
            keys=frozenset(keys[member] for member in cluster.members),
            score=shown_score(cluster.score, cluster.confidence.value, thresholds),
            confidence=cluster.confidence.value,
        )

    def for_review(self, thresholds: Thresholds) -> "ScoredSet":
        """Return this set as one that only a person may merge."""
        if self.confidence != Confidence.CERTAIN:
            return self
        likely = Confidence.LIKELY.value
        return replace(self, confidence=likely, score=shown_score(self.score, likely, thresholds))


def shown_score(score: float, confidence: str | None, thresholds: Thresholds) -> float:
    """Return the score, kept under the next confidence's threshold so that the two agree.

    A pair that a safeguard keeps from `certain` can score 100 on its points alone.
    """
    if confidence == Confidence.CERTAIN:
        return round(score, 2)
    limits = [thresholds.certain, thresholds.likely, thresholds.possible, 0]
    at = Confidence.values.index(confidence) if confidence else len(Confidence)
    return round(min(score, max(limits[at - 1] - 1, limits[at])), 2)


def kept_apart(
    config: MatchConfig, keys: Sequence[str], *, honour_dismissals: bool = True
) -> KeepApart:
    """Return which of these records may not share a set: branches, and dismissed pairs."""
    places = _dismissals(config.schema, keys) if honour_dismissals else []
    return KeepApart(places, branches=config.branches.among(keys))


def _dismissals(schema: Schema, keys: Sequence[str]) -> list[tuple[int, str, int]]:
    """Return (position, dismissal, side) for each record that is marked as not a duplicate.

    A mark on a record that was merged away counts for its survivor.
    """
    marks = Separation.objects.filter(
        content_type=schema.content_type, kind=Separation.Kind.DISMISSED
    )
    former = journal.merged_away(schema).values_list("key", "merge__living_key")
    if len(keys) <= MAX_CLUSTER:
        absorbed = former.filter(merge__living_key__in=keys)
        marks = marks.filter(key__in=[*keys, *(key for key, _ in absorbed)])
    places = list(marks.values_list("key", "verdict", "side"))
    survivors = dict(reads.where_in(former, "key", {key for key, _, _ in places}))
    wanted = {name for key, _, _ in places for name in (key, survivors.get(key))}
    at = {key: position for position, key in enumerate(keys) if key in wanted}
    return [
        (at[holder], dismissal, side)
        for key, dismissal, side in places
        if (holder := key if key in at else survivors.get(key)) in at
    ]


def sets_within(
    config: MatchConfig, groups: Sequence[Collection[str]], *, honour_dismissals: bool = False
) -> list[list[ScoredSet]]:
    """Return, for each group of keys, the sets that its records form with their current values."""
    rows = MatchRecords(config).read({key for group in groups for key in group})
    keys = list(rows)
    at = {key: position for position, key in enumerate(keys)}
    positions = [[at[key] for key in group if key in at] for group in groups]
    apart = kept_apart(config, keys, honour_dismissals=honour_dismissals)
    divided = divide(RecordTable(config.rules, rows.values()), config.statistics, positions, apart)
    limits = config.rules.thresholds
    return [[ScoredSet.of(cluster, keys, limits) for cluster in clusters] for clusters in divided]


def confidences(schema: Schema, groups: Sequence[Collection[Any]]) -> list[str | None]:
    """For each group of primary keys, its confidence as one set; None if it is not one set."""
    if not groups:
        return []
    keyed = [frozenset(schema.table.keys(pks)) for pks in groups]
    within = sets_within(MatchConfig(schema), [g if len(g) <= MAX_CLUSTER else () for g in keyed])
    return [
        next((found.confidence for found in sets if found.keys == group), None)
        for group, sets in zip(keyed, within, strict=True)
    ]
