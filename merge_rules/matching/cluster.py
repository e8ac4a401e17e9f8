"""Join matching pairs into sets, without letting a chain join records that clearly differ."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from merge_rules.matching.hashing import Floats, Indexes
from merge_rules.matching.judge import JudgedPairs
from merge_rules.matching.rules import Confidence

#: No set is larger. More copies than this make several sets, which a later scan joins.
MAX_CLUSTER = 100
#: Two groups stay apart if more than this share of the pairs between them clash.
_TOLERATED_CLASHES = 0.25
_CONFIDENCES = tuple(Confidence)
_LIKELY, _CERTAIN = Confidence.LIKELY.rank, Confidence.CERTAIN.rank


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster:
    """Records that are one person. Its score and confidence are those of its weakest link."""

    members: tuple[int, ...]
    score: float
    confidence: Confidence
    #: The pairs that hold it together, strongest first.
    links: tuple[tuple[int, int], ...]


def connected(left: Indexes, right: Indexes) -> tuple[Indexes, Indexes]:
    """The records of these pairs, in order, and for each the lowest one that a chain leads to."""
    records, places = np.unique(np.concatenate([left, right]), return_inverse=True)
    one, two = np.split(places.astype(np.int32), 2)
    lowest = np.arange(len(records), dtype=np.int32)
    while (apart := one != two).any():
        one, two = one[apart], two[apart]
        np.minimum.at(lowest, np.maximum(one, two), np.minimum(one, two))
        while not np.array_equal(further := lowest[lowest], lowest):
            lowest = further
        one, two = lowest[one], lowest[two]
    return records, records[lowest]


def neighbourhoods(left: Indexes, right: Indexes, scores: Floats) -> list[list[int]]:
    """Records connected by matches. Where there are too many, the weakest links are cut."""
    groups: dict[int, list[int]] = {}
    order = np.argsort(-scores, kind="stable")
    for a, b in zip(left[order].tolist(), right[order].tolist(), strict=True):
        one, two = groups.setdefault(a, [a]), groups.setdefault(b, [b])
        if one is not two and len(one) + len(two) <= MAX_CLUSTER:
            one += two
            groups.update(dict.fromkeys(two, one))
    return [sorted(group) for first, group in groups.items() if group[0] == first and group[1:]]


class KeepApart:
    """Tells whether two records must stay apart: marked as not duplicates, or parent and branch.

    A "not duplicates" decision puts each record on a side. A record that others were merged into
    can be on several.
    """

    def __init__(
        self,
        places: Iterable[tuple[int, Hashable, Hashable]] = (),
        branches: Iterable[tuple[int, int]] = (),
    ) -> None:
        """Each of `places` is a record, the id of a decision, and the record's side of it.

        Each of `branches` is a record and the record that it is linked to as its parent.
        """
        self.sides: dict[int, dict[Hashable, set[Hashable]]] = {}
        for record, decision, side in places:
            self.sides.setdefault(record, {}).setdefault(decision, set()).add(side)
        self.parents: dict[int, set[int]] = {}
        for branch, parent in branches:
            self.parents.setdefault(branch, set()).add(parent)

    def __call__(self, a: int, b: int) -> bool:
        if self.is_branch_of(a, b) or self.is_branch_of(b, a):
            return True
        if a not in self.sides or b not in self.sides:
            return False
        one, two = self.sides[a], self.sides[b]
        return any(len(one[shared] | two[shared]) > 1 for shared in one.keys() & two.keys())

    def is_branch_of(self, branch: int, ancestor: int) -> bool:
        if branch not in self.parents:
            return False
        seen: set[int] = set()
        above = self.parents[branch]
        while above and ancestor not in above:
            seen |= above
            above = {parent for record in above for parent in self.parents.get(record, ())} - seen
        return bool(above)


class Pair(NamedTuple):
    """One pair of `JudgedPairs`."""

    left: int
    right: int
    rank: int
    score: float
    vetoed: bool
    clashing: bool
    conflicting: bool
    separate: bool
    assured: bool


def pairs_of(judged: JudgedPairs) -> Iterator[Pair]:
    columns = (
        *(judged.comparison.left, judged.comparison.right, judged.ranks, judged.scores),
        *(judged.vetoed, judged.clashing, judged.conflicting, judged.separate),
        judged.assured,
    )
    return map(Pair._make, zip(*(column.tolist() for column in columns), strict=True))


def cluster(pairs: Sequence[Pair], apart: KeepApart) -> list[Cluster]:
    """Divide a neighbourhood, given every pair in it. The strongest links are made first."""
    if apart.sides or apart.parents:
        pairs = [p._replace(rank=0, vetoed=True) if apart(p.left, p.right) else p for p in pairs]
    if len(pairs) == 1:
        # Most neighbourhoods are one pair, which needs no sorting out.
        (pair,) = pairs
        joined = pair.rank and _may_join(pair.rank, 0, [pair])
        return [_finished({pair.left, pair.right}, [pair], pairs)] if joined else []
    between = {(pair.left, pair.right): pair for pair in pairs}
    groups = {record: [record] for pair in between for record in pair}
    # A copy that fits a parent and its branch equally well goes with the parent.
    branches = {
        record
        for record in groups.keys() & apart.parents.keys()
        if any(apart.is_branch_of(record, other) for other in groups)
    }
    links: list[Pair] = []
    #: The rank of each group's weakest link, under the group's first record.
    ranks: dict[int, int] = {}
    refused: set[tuple[int, int, int, int]] = set()

    def strength(pair: Pair) -> tuple[int, bool, float]:
        return -pair.rank, pair.left in branches or pair.right in branches, -pair.score

    for pair in sorted((pair for pair in pairs if pair.rank), key=strength):
        one, two = groups[pair.left], groups[pair.right]
        attempt = (one[0], len(one), two[0], len(two))
        if one is two or attempt in refused:
            continue
        better = max(ranks.get(one[0], 0), ranks.get(two[0], 0))
        across = [between[min(a, b), max(a, b)] for a in one for b in two]
        if not _may_join(pair.rank, better, across):
            refused.add(attempt)
            continue
        one += two
        groups.update(dict.fromkeys(two, one))
        ranks[one[0]] = pair.rank
        links.append(pair)
    found = [group for first, group in groups.items() if group[0] == first and group[1:]]
    return [_finished(set(group), links, pairs) for group in found]


def _may_join(rank: int, better: int, across: list[Pair]) -> bool:
    """Whether a link of this rank may join two groups, given every pair between them.

    `better` is the rank of the better group, or 0 if both are single records.
    """
    # A merely possible member, or a branch, would drag down a set that is good without it.
    if rank < _LIKELY <= better:
        return False
    if better == _CERTAIN and any(pair.separate for pair in across):
        return False
    doubtful = across if rank >= _LIKELY else [pair for pair in across if not pair.assured]
    if any(pair.vetoed and (rank >= _LIKELY or not pair.rank) for pair in across):
        return False
    return sum(pair.clashing for pair in doubtful) <= _TOLERATED_CLASHES * len(across)


def _finished(members: set[int], links: list[Pair], pairs: Sequence[Pair]) -> Cluster:
    own = [link for link in links if link.left in members]
    rank = own[-1].rank
    if rank == _CERTAIN and any(
        pair.clashing or pair.conflicting
        for pair in pairs
        if pair.left in members and pair.right in members
    ):
        rank = _LIKELY
    return Cluster(
        members=tuple(sorted(members)),
        score=min(link.score for link in own),
        confidence=_CONFIDENCES[rank - 1],
        links=tuple((link.left, link.right) for link in own),
    )
