"""Match the records of one list against those of another, such as leads against contacts.

Both lists are in one table, so a pair is compared and judged like any pair of duplicates. What this
adds is that a record goes to one match: it is certain only if nothing else competes for it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from merge_rules.matching.cluster import MAX_CLUSTER, neighbourhoods
from merge_rules.matching.hashing import Indexes
from merge_rules.matching.judge import judge
from merge_rules.matching.rules import Confidence
from merge_rules.matching.search import matching_pairs
from merge_rules.matching.statistics import Statistics
from merge_rules.matching.table import RecordTable
from merge_rules.translation import gettext_noop as _

#: A record keeps only this many of its matches, the best ones.
MOST_MATCHES = 5
SEVERAL_MATCHES = _("It matches more than one record.")
RECORDS_DIFFER = _("Another record that differs from this one has the same match.")
_CHUNK = 100_000


@dataclass(frozen=True, slots=True, kw_only=True)
class CrossPair:
    """A record and its match in the other list, by position."""

    record: int
    match: int
    score: float
    confidence: Confidence
    #: What keeps it from being certain, if that is not in the two records themselves.
    doubt: str = ""

    def doubted(self, doubt: str) -> "CrossPair":
        if self.confidence is not Confidence.CERTAIN:
            return self
        return replace(self, confidence=Confidence.LIKELY, doubt=doubt)


def find_across(
    table: RecordTable,
    statistics: Statistics,
    size: int,
    left: Indexes,
    right: Indexes,
    *,
    dismissed: Callable[[int, int], bool] = lambda record, match: False,
) -> list[CrossPair]:
    """Match the records from position `size` on against those before it.

    `left` and `right` are the candidate pairs, the lower position first. A `dismissed` pair is no
    match, and so does not compete with the record's other matches.
    """
    ours = right >= size
    found = matching_pairs(table, statistics, left[ours], right[ours])
    one, two = (side[found[0] < size].tolist() for side in found[:2])
    crossing = set(zip(one, two, strict=True))
    # In a crowded block, a record is compared only with its neighbours. So a match may come through
    # a copy of the record, and a rival through a copy of the match.
    near = ~ours & (np.isin(left, one) | np.isin(right, one))
    copies = matching_pairs(table, statistics, left[near], right[near])
    matching: list[Any] = [np.concatenate(part) for part in zip(found, copies, strict=True)]
    for group in neighbourhoods(*matching):
        crossing.update((a, b) for a in group if a < size for b in group if b >= size)
    wanted = sorted(pair for pair in crossing if not dismissed(pair[1], pair[0]))
    by_record: dict[int, list[CrossPair]] = defaultdict(list)
    for pair in _judged(table, statistics, wanted):
        by_record[pair.record].append(pair)
    best = [pair for own in by_record.values() for pair in best_matches(own)]
    contested = _contested(table, statistics, best)
    return [pair.doubted(RECORDS_DIFFER) if pair.match in contested else pair for pair in best]


def best_matches(pairs: Iterable[CrossPair]) -> list[CrossPair]:
    """Choose among one record's matches. With two that are at least likely, neither is certain."""
    ranked = sorted(pairs, key=lambda pair: (-pair.confidence.rank, -pair.score, pair.match))
    strong = [pair for pair in ranked if pair.confidence is not Confidence.POSSIBLE]
    if len(strong) > 1:
        ranked = [pair.doubted(SEVERAL_MATCHES) for pair in ranked]
    elif strong and strong[0].confidence is Confidence.CERTAIN:
        ranked = strong
    return ranked[:MOST_MATCHES]


def _judged(
    table: RecordTable, statistics: Statistics, pairs: Sequence[tuple[int, int]]
) -> Iterable[CrossPair]:
    for start in range(0, len(pairs), _CHUNK):
        chunk = pairs[start : start + _CHUNK]
        judged = judge(table, statistics, *np.array(chunk, np.int32).T)
        results = zip(chunk, judged.scores.tolist(), judged.ranks.tolist(), strict=True)
        for (match, record), score, rank in results:
            if confidence := Confidence.of_rank(rank):
                yield CrossPair(record=record, match=match, score=score, confidence=confidence)


def _contested(table: RecordTable, statistics: Statistics, pairs: Iterable[CrossPair]) -> set[int]:
    """Return the matches that records of two people fit, as a father's and a son's may."""
    records: dict[int, list[int]] = defaultdict(list)
    for pair in pairs:
        if pair.confidence is not Confidence.POSSIBLE:
            records[pair.match].append(pair.record)
    contested = {match for match, own in records.items() if len(own) > MAX_CLUSTER}
    triples = [
        (match, *two)
        for match, own in records.items()
        if match not in contested
        for two in combinations(sorted(own), 2)
    ]
    for start in range(0, len(triples), _CHUNK):
        matches, left, right = np.array(triples[start : start + _CHUNK], np.int32).T
        judged = judge(table, statistics, left, right)
        contested.update(matches[judged.conflicting | judged.clashing | judged.vetoed].tolist())
    return contested
