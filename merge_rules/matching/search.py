"""Find duplicates: choose the pairs to compare, score them, and join the matches into sets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice

import numpy as np

from merge_rules.matching.block import candidate_pairs
from merge_rules.matching.cluster import (
    MAX_CLUSTER,
    Cluster,
    KeepApart,
    Pair,
    cluster,
    neighbourhoods,
    pairs_of,
)
from merge_rules.matching.explain import Explanation, explain, summarise
from merge_rules.matching.hashing import Floats, Indexes
from merge_rules.matching.judge import JudgedPairs, judge
from merge_rules.matching.learn import learn
from merge_rules.matching.rules import MatchRules
from merge_rules.matching.statistics import Statistics
from merge_rules.matching.table import RecordTable

_CHUNK = 100_000


def find_duplicates(
    rules: MatchRules, records: Iterable[Mapping[str, object]], *, apart: KeepApart | None = None
) -> list[Cluster]:
    """The sets of duplicates among these records. Members are positions in `records`."""
    table = _table(rules, records)
    left, right = candidate_pairs(table)
    return find_clusters(table, learn(table, left, right), left, right, apart=apart)


def explain_pair(
    rules: MatchRules, one: Mapping[str, object], two: Mapping[str, object]
) -> Explanation:
    """Compare two records with the starting weights."""
    return explain_pairs(_table(rules, [one, two]), Statistics(), [(0, 1)])[0]


def _table(rules: MatchRules, records: Iterable[Mapping[str, object]]) -> RecordTable:
    names = rules.field_names
    return RecordTable(rules, ((None, *map(record.get, names)) for record in records))


def explain_pairs(
    table: RecordTable,
    statistics: Statistics,
    pairs: Sequence[tuple[int, int]],
    *,
    matches_only: bool = False,
) -> dict[int, Explanation]:
    """Explanations, by the pair's position in `pairs`."""
    left, right = np.array(pairs, np.int32).reshape(-1, 2).T
    judged = judge(table, statistics, left, right, matches_only=matches_only)
    wanted = np.flatnonzero(judged.ranks >= matches_only).tolist()
    return {pair: explain(table, judged, pair) for pair in wanted}


def strongest_links(
    table: RecordTable, statistics: Statistics, pairs: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The fewest and best of these pairs that connect their records, matching or not."""
    judged = judge(table, statistics, *np.array(pairs, np.int32).reshape(-1, 2).T)
    return [pairs[at] for at in _spanning(list(pairs_of(judged)))]


def find_clusters(
    table: RecordTable,
    statistics: Statistics,
    left: Indexes,
    right: Indexes,
    *,
    apart: KeepApart | None = None,
) -> list[Cluster]:
    """The sets among these candidate pairs."""
    groups = neighbourhoods(*matching_pairs(table, statistics, left, right))
    return [found for within in divide(table, statistics, groups, apart) for found in within]


def matching_pairs(
    table: RecordTable, statistics: Statistics, left: Indexes, right: Indexes
) -> tuple[Indexes, Indexes, Floats]:
    """Those of these pairs that match, in order, with their scores."""
    matches = [(left[:0], right[:0], np.zeros(0))]
    for start in range(0, len(left), _CHUNK):
        one, two = left[start : start + _CHUNK], right[start : start + _CHUNK]
        judged = judge(table, statistics, one, two, safeguards=False)
        found = judged.ranks > 0
        matches.append((one[found], two[found], judged.scores[found]))
    left, right, scores = (np.concatenate(part) for part in zip(*matches, strict=True))
    return left, right, scores


def divide(
    table: RecordTable,
    statistics: Statistics,
    groups: Iterable[Sequence[int]],
    apart: KeepApart | None = None,
) -> Iterator[list[Cluster]]:
    """For each group of records, the sets in it, judging every pair of its members."""
    apart = apart or KeepApart()
    for batch in _batches(groups):
        remaining = pairs_of(_judge_within(table, statistics, batch))
        for group in batch:
            yield cluster(list(islice(remaining, _pair_count(group))), apart)


def describe_sets(
    table: RecordTable,
    statistics: Statistics,
    groups: Iterable[Sequence[int]],
    *,
    gettext: Callable[[str], str] = str,
) -> list[str]:
    """For each group of records, say what agrees and what keeps it from being certain.

    `gettext` translates the parts of the sentences, which hold none of the records' values.
    """
    sentences = []
    for batch in _batches(group[:MAX_CLUSTER] for group in groups):
        judged = _judge_within(table, statistics, batch)
        remaining, start = pairs_of(judged), 0
        for group in batch:
            pairs = list(islice(remaining, _pair_count(group)))
            links = [start + at for at in _spanning(pairs)]
            summary = summarise(table, judged, links, range(start, start + len(pairs)))
            sentences.append(summary.sentence(gettext) if pairs else "")
            start += len(pairs)
    return sentences


def _judge_within(
    table: RecordTable, statistics: Statistics, groups: list[Sequence[int]]
) -> JudgedPairs:
    pairs = [pair for group in groups for pair in combinations(sorted(group), 2)]
    return judge(table, statistics, *np.array(pairs, np.int32).reshape(-1, 2).T)


def _spanning(pairs: Sequence[Pair]) -> list[int]:
    """The positions of the fewest and best pairs that connect all the records."""
    group = {record: record for pair in pairs for record in (pair.left, pair.right)}
    links = []
    for at in sorted(range(len(pairs)), key=lambda at: (-pairs[at].rank, -pairs[at].score)):
        one, two = group[pairs[at].left], group[pairs[at].right]
        if one != two:
            group = {record: one if label == two else label for record, label in group.items()}
            links.append(at)
    return links


def _pair_count(group: Sequence[int]) -> int:
    return len(group) * (len(group) - 1) // 2


def _batches(groups: Iterable[Sequence[int]]) -> Iterator[list[Sequence[int]]]:
    batch: list[Sequence[int]] = []
    pairs = 0
    for group in groups:
        batch.append(group)
        pairs += _pair_count(group)
        if pairs >= _CHUNK:
            yield batch
            batch, pairs = [], 0
    if batch:
        yield batch
