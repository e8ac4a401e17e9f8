"""Join matching pairs into sets, without letting a chain join records that clearly differ."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from merge_rules.matching.hashing import Floats, Indexes
from merge_rules.matching.judge import Verdicts
from merge_rules.matching.rules import Confidence

#: No set is larger. More copies than this make several sets, which a later scan joins.
MAX_CLUSTER = 100
#: Two groups stay apart if more than this share of the pairs between them clash.
_TOLERATED_CLASHES = 0.25
_LIKELY, _CERTAIN = Confidence.LIKELY.rank, Confidence.CERTAIN.rank


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster:
    """Records that are one person. Its score and confidence are those of its weakest link."""

    members: tuple[int, ...]
    score: float
    confidence: Confidence
    #: The pairs that hold it together, strongest first.
    links: tuple[tuple[int, int], ...]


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


class Apart:
    """Who may not be in one set: records on different sides of one verdict.

    A record that has absorbed others can be on several sides.
    """

    def __init__(self, places: Iterable[tuple[int, Hashable, Hashable]] = ()) -> None:
        """Each place is a record, a verdict, and the record's side of it."""
        self.sides: dict[int, dict[Hashable, set[Hashable]]] = {}
        for record, verdict, side in places:
            self.sides.setdefault(record, {}).setdefault(verdict, set()).add(side)

    def __call__(self, a: int, b: int) -> bool:
        if a not in self.sides or b not in self.sides:
            return False
        one, two = self.sides[a], self.sides[b]
        return any(len(one[verdict] | two[verdict]) > 1 for verdict in one.keys() & two.keys())


@dataclass(frozen=True, slots=True)
class Pair:
    left: int
    right: int
    rank: int
    score: float
    vetoed: bool
    clashing: bool


def pairs_of(verdicts: Verdicts, apart: Apart) -> Iterator[Pair]:
    compared = verdicts.comparison
    columns = (compared.left, compared.right, verdicts.ranks, verdicts.scores)
    rows = zip(*(c.tolist() for c in (*columns, verdicts.vetoed, verdicts.clashing)), strict=True)
    for a, b, rank, score, vetoed, clashing in rows:
        yield Pair(a, b, rank, score, vetoed or apart(a, b), clashing)


def cluster(pairs: Sequence[Pair]) -> list[Cluster]:
    """Divide a neighbourhood, given every pair in it. The strongest links are made first."""
    between = {(pair.left, pair.right): pair for pair in pairs}
    groups = {record: [record] for pair in between for record in pair}
    links: list[Pair] = []
    refused: set[tuple[int, int, int, int]] = set()
    for pair in sorted(pairs, key=lambda pair: (-pair.rank, -pair.score)):
        one, two = groups[pair.left], groups[pair.right]
        attempt = (one[0], len(one), two[0], len(two))
        if not pair.rank or one is two or attempt in refused:
            continue
        # A merely possible member would drag down a set that is good without it.
        weak = pair.rank < _LIKELY and any(
            link.rank >= _LIKELY and (groups[link.left] is one or groups[link.left] is two)
            for link in links
        )
        if weak or not _compatible([between[min(a, b), max(a, b)] for a in one for b in two]):
            refused.add(attempt)
            continue
        one += two
        groups.update(dict.fromkeys(two, one))
        links.append(pair)
    found = [group for first, group in groups.items() if group[0] == first and group[1:]]
    return [_finished(set(group), links, pairs) for group in found]


def _compatible(across: list[Pair]) -> bool:
    if any(pair.vetoed for pair in across):
        return False
    return sum(pair.clashing for pair in across) <= _TOLERATED_CLASHES * len(across)


def _finished(members: set[int], links: list[Pair], pairs: Sequence[Pair]) -> Cluster:
    own = [link for link in links if link.left in members]
    rank = own[-1].rank
    if rank == _CERTAIN and any(
        pair.clashing for pair in pairs if pair.left in members and pair.right in members
    ):
        rank = _LIKELY
    return Cluster(
        members=tuple(sorted(members)),
        score=min(link.score for link in own),
        confidence=list(Confidence)[rank - 1],
        links=tuple((link.left, link.right) for link in own),
    )
