"""The stages in order: block, compare and score, cluster."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice

import numpy as np

from merge_rules.matching.block import candidate_pairs
from merge_rules.matching.cluster import Apart, Cluster, cluster, neighbourhoods, pairs_of
from merge_rules.matching.explain import Explanation, explain
from merge_rules.matching.hashing import Indexes
from merge_rules.matching.judge import judge
from merge_rules.matching.learn import learn
from merge_rules.matching.rules import MatchRules
from merge_rules.matching.statistics import Statistics
from merge_rules.matching.table import Table

_CHUNK = 100_000


def find_duplicates(rules: MatchRules, records: Iterable[Mapping[str, object]]) -> list[Cluster]:
    """The sets of duplicates among these records. Members are positions in `records`."""
    table = _table(rules, records)
    left, right = candidate_pairs(table)
    return find_clusters(table, learn(table, left, right), left, right)


def explain_pair(
    rules: MatchRules, one: Mapping[str, object], two: Mapping[str, object]
) -> Explanation:
    """Compare two records with the starting weights."""
    return explain_pairs(_table(rules, [one, two]), Statistics(), [(0, 1)])[0]


def _table(rules: MatchRules, records: Iterable[Mapping[str, object]]) -> Table:
    names = rules.field_names
    return Table(rules, ((None, *map(record.get, names)) for record in records))


def explain_pairs(
    table: Table,
    statistics: Statistics,
    pairs: Sequence[tuple[int, int]],
    *,
    matches_only: bool = False,
) -> dict[int, Explanation]:
    """Explanations, by the pair's position in `pairs`."""
    verdicts = judge(table, statistics, *np.array(pairs, np.int32).reshape(-1, 2).T)
    wanted = np.flatnonzero(verdicts.ranks >= matches_only).tolist()
    return {pair: explain(table, verdicts, pair) for pair in wanted}


def strongest_links(
    table: Table, statistics: Statistics, pairs: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The fewest and best of these pairs that connect their records, matching or not."""
    verdicts = judge(table, statistics, *np.array(pairs, np.int32).reshape(-1, 2).T)
    group = list(range(len(table)))
    links = []
    for at in np.lexsort((-verdicts.scores, -verdicts.ranks)).tolist():
        one, two = (group[record] for record in pairs[at])
        if one != two:
            group = [one if label == two else label for label in group]
            links.append(pairs[at])
    return links


def find_clusters(
    table: Table,
    statistics: Statistics,
    left: Indexes,
    right: Indexes,
    *,
    apart: Apart | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> list[Cluster]:
    """The sets among these candidate pairs. `progress` is told the share that is done."""
    matches = [(left[:0], right[:0], np.zeros(0))]
    for start in range(0, len(left), _CHUNK):
        one, two = left[start : start + _CHUNK], right[start : start + _CHUNK]
        verdicts = judge(table, statistics, one, two)
        found = verdicts.ranks > 0
        matches.append((one[found], two[found], verdicts.scores[found]))
        progress(0.8 * (start + len(one)) / len(left))
    groups = neighbourhoods(*(np.concatenate(part) for part in zip(*matches, strict=True)))
    clusters = []
    for done, within in enumerate(divide(table, statistics, groups, apart)):
        clusters += within
        progress(0.8 + 0.2 * done / len(groups))
    return clusters


def divide(
    table: Table,
    statistics: Statistics,
    groups: Iterable[Sequence[int]],
    apart: Apart | None = None,
) -> Iterator[list[Cluster]]:
    """For each group of records, the sets in it, judging every pair of its members."""
    for batch in _batches(groups):
        pairs = [pair for group in batch for pair in combinations(sorted(group), 2)]
        left, right = np.array(pairs, np.int32).reshape(-1, 2).T
        judged = pairs_of(judge(table, statistics, left, right), apart or Apart())
        for group in batch:
            yield cluster(list(islice(judged, _pair_count(group))))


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
