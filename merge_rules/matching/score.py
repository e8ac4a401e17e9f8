"""Turn a comparison into a score: the chance, in percent, that two records are one person.

Each aspect gives points, log2 of how much likelier its grade is for one person than for two
strangers (Fellegi and Sunter), and a rare value gives more than a common one. "One person" must
then beat three other explanations: strangers, people of one household, and colleagues. The last
two account for a shared surname, address, company or phone just as well, which caps what those
can prove together.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, pairwise

import numpy as np

from merge_rules.matching import hashing
from merge_rules.matching.aspects import (
    DIFFERENT,
    MISSING,
    SAME,
    SHARED,
    TYPO,
    VARIANT,
    Aspect,
    Grade,
)
from merge_rules.matching.compare import PairComparison
from merge_rules.matching.hashing import Floats, Hashes, Indexes
from merge_rules.matching.statistics import Statistics, total_hashes_of
from merge_rules.matching.table import RecordTable

#: A small table says little about how common a value is: it is padded with typical records.
_PADDING = 200
#: A table is taken to hold at least this many people, since it may be about to.
_LEAST_POPULATION = 1000
_SWAP_POINTS = -3
_WORKPLACE = ("company", "website", "email_domain", "street", "postal_code")
#: How much less often than an office line a mobile number is shared.
_MOBILE_SHARE = 0.05
#: By grade. Agreeing never counts against a pair, nor differing for it.
_FEWEST_POINTS = np.array([-np.inf if Grade.SIMILAR <= g <= Grade.DIFFERENT else 0 for g in Grade])
_MOST_POINTS = np.array([np.inf if grade < Grade.DIFFERENT else 0 for grade in Grade])


@dataclass(frozen=True, slots=True)
class Weighed:
    """For each pair: the points by aspect, and the chances of the explanations."""

    points: dict[str, Floats]
    same_person: Floats
    same_household: Floats


def chances_of(aspect: Aspect, statistics: Statistics) -> Floats:
    """Two rows, for one person and for strangers, with a column per grade."""
    if aspect.name in statistics.chances:
        return np.array(statistics.chances[aspect.name])
    return np.array([aspect.chances.get(grade, (1.0, 1.0)) for grade in Grade]).T


class Scorer:
    """Scores all aspects at once, case by case.

    Alike values are a case of their own, since their points depend on how common they are. Values
    that differ or are missing, as most do, share one case for each aspect, scope and grade.
    """

    def __init__(self, table: RecordTable, comparison: PairComparison, counted: Statistics) -> None:
        """Look up how common the compared values are. `weigh` can then be called repeatedly."""
        self.table, self.comparison = table, comparison
        size = len(comparison.left)
        grades = np.array([compared.grades for compared in comparison.aspects.values()], np.int8)
        grades = grades.reshape(len(table.aspects), size)
        present = grades.min(axis=1, initial=MISSING) != MISSING
        #: Only the aspects that some pair has. Each has a row in the arrays below.
        self._aspects = aspects = list(compress(table.aspects.values(), present.tolist()))
        grades = grades[present]
        scopes, scope = _distinct(table.scopes[comparison.left])
        names = ("", *(aspect.name for aspect in aspects))
        totals = counted.count(total_hashes_of(names, scopes))
        self.population = np.maximum(totals[0], _LEAST_POPULATION)[scope]

        # The cases: two for each aspect and scope, and then the alike values.
        alike = (grades < DIFFERENT).ravel().nonzero()[0]
        rows = alike // max(size, 1)
        pairs = alike - rows * size
        shared = np.arange(2 * len(aspects) * len(scopes))
        firsts = shared[:: 2 * len(scopes) or 1, None]
        #: Each pair's case, and the case of a missing value.
        self._cases = firsts + (2 * scope - DIFFERENT)
        self._cases += grades
        self._cases.put(alike, np.arange(len(shared), len(shared) + len(alike)))
        self._missing = firsts + 1
        #: For each case: its aspect's row, its place in a table by aspect and grade, and how often
        #: strangers have its value.
        places = np.concatenate([shared >> 1, rows * len(scopes) + scope[pairs]])
        row, alike_grades = places // max(len(scopes), 1), grades.take(alike)
        self._places = len(Grade) * row + np.concatenate([DIFFERENT + (shared & 1), alike_grades])
        others = self._other_holders(rows, pairs, counted)
        typical, floor, is_place = np.array(list(map(_constants, aspects))).reshape(-1, 3).T
        holders = np.concatenate([np.zeros(len(shared)), others]) + typical[row]
        self._frequency = np.maximum(holders / (totals[1:].take(places) + _PADDING), floor[row])

        crowd, at_place = (
            np.full(size, np.inf),
            np.logical_and(is_place[rows], alike_grades <= TYPO),
        )
        np.minimum.at(crowd, pairs[at_place], others[at_place])
        #: How many other records are at the narrowest place that the pair shares.
        self.crowd = np.where(np.isinf(crowd), 0, crowd)

    def _other_holders(self, rows: Indexes, pairs: Indexes, counted: Statistics) -> Floats:
        """For alike values, how many records besides the pair hold the commoner of the two."""
        one, two = np.empty((2, len(pairs)), np.uint64)
        ends = rows.searchsorted(np.arange(len(self._aspects) + 1)).tolist()
        for aspect, (start, end) in zip(self._aspects, pairwise(ends), strict=True):
            if start < end:
                compared, own = self.comparison.aspects[aspect.name], pairs[start:end]
                hashes = self.table.columns[aspect.name][0].vocabulary.hashes
                one[start:end] = hashes.take(compared.left[own])
                two[start:end] = hashes.take(compared.right[own])
        pools = hashing.label(*(aspect.pool for aspect in self._aspects))[rows]
        scopes = self.table.scopes[self.comparison.left[pairs]]
        counts = counted.count(hashing.mix(pools, scopes, one))
        if len(at := (one != two).nonzero()[0]):
            theirs = counted.count(hashing.mix(pools[at], scopes[at], two[at]))
            counts[at] = np.maximum(counts[at], theirs)
        return np.asarray(np.maximum(counts - 2.0, 0))

    def weigh(self, statistics: Statistics) -> Weighed:
        by_grade = np.array([_by_grade(aspect, statistics) for aspect in self._aspects])
        by_case = by_grade.reshape(-1, 7).T.take(self._places, axis=1)
        person, strangers, fewest, most, weight = by_case[:5]
        points = np.log2(person / np.maximum(strangers, self._frequency))
        points = np.minimum(np.maximum(points, fewest), most) * weight
        cases = self._count_groups_once(points)
        names = [aspect.name for aspect in self._aspects]
        if "last_name" in names:
            points[cases[names.index("last_name")][self.comparison.swapped]] += _SWAP_POINTS
        # The points for an explanation under which the value is common to both with this chance.
        shares = by_case[5:]
        terms = np.concatenate([points[None], np.log2(shares * np.exp2(points) + (1 - shares))])
        # Each explanation starts from its share of all pairs, relative to strangers.
        sums = np.empty((len(self.crowd), 3))
        sums[:, 0], sums[:, 1] = 2 * statistics.duplicates, 2 * statistics.relatives
        sums[:, 2] = self.crowd + 1
        sums, terms = np.log2(sums / self.population[:, None]), terms.T.copy()
        for own in cases:
            sums += terms.take(own, axis=0)
        person, household, workplace = sums.T
        everything = np.logaddexp2(np.logaddexp2(person, 0), np.logaddexp2(household, workplace))
        by_name = dict.fromkeys(self.table.aspects, np.zeros(len(sums)))
        by_name.update(zip(names, points.take(cases), strict=True))
        return Weighed(by_name, np.exp2(person - everything), np.exp2(household - everything))

    def _count_groups_once(self, points: Floats) -> Indexes:
        """A street implies its town, and a move changes both: keep the best and the worst only.

        Returns the cases, with the others of each group as missing.
        """
        cases: Indexes = self._cases.copy()
        groups: dict[str, list[int]] = {}
        for row, aspect in enumerate(self._aspects):
            groups.setdefault(aspect.group, []).append(row)
        for rows in (np.array(rows) for group, rows in groups.items() if group and len(rows) > 1):
            own = cases[rows]
            stacked = points.take(own)
            chosen = np.where(stacked > 0, stacked.argmax(axis=0), stacked.argmin(axis=0))
            cases[rows] = np.where(
                chosen == np.arange(len(rows))[:, None], own, self._missing[rows]
            )
        return cases


def _distinct(scopes: Hashes) -> tuple[Hashes, Indexes]:
    """The distinct scopes, and each pair's position among them. Usually there is just one."""
    if np.count_nonzero(scopes != scopes[:1]):
        return np.unique(scopes, return_inverse=True)
    return scopes[:1], np.zeros(len(scopes), np.intp)


def _constants(aspect: Aspect) -> tuple[float, float, bool]:
    """A value's holders among the padding, its least frequency, and whether it is a workplace."""
    is_place = aspect.kind in _WORKPLACE and aspect.workplace == 1
    return aspect.chances[Grade.SAME][1] * _PADDING, aspect.floor, is_place


def _by_grade(aspect: Aspect, statistics: Statistics) -> Floats:
    person, strangers = statistics.chances.get(aspect.name) or chances_of(aspect, statistics)
    shares = statistics.household.get(aspect.name, aspect.household), aspect.workplace
    pooled = SHARED in aspect.chances
    return _weights(aspect.kind, tuple(person), tuple(strangers), pooled, aspect.weight, shares)


@lru_cache(maxsize=1024)
def _weights(
    kind: str,
    for_person: tuple[float, ...],
    for_strangers: tuple[float, ...],
    pooled: bool,
    weight: float,
    shares: tuple[float, float],
) -> Floats:
    """A row for each grade: its chance for one person and for strangers, its fewest and most
    points, its weight, and the chance that a household and a workplace have the value in common."""
    person, strangers = np.array([for_person, for_strangers])
    if pooled:
        person[:VARIANT] = person[:VARIANT].sum()
    # For equal values, only their frequency tells how often strangers share them.
    strangers[:VARIANT] = 0
    columns = [person, strangers, _FEWEST_POINTS, _MOST_POINTS, np.full(len(Grade), weight)]
    return np.column_stack([*columns, *(_shares(kind, share) for share in shares)])


def _shares(kind: str, share: float) -> Floats:
    shares = np.full(len(Grade), share, dtype=float)
    if share and kind == "email":
        shares[SHARED] = 0.8
        shares[TYPO:DIFFERENT] = max(share, 0.1)  # like names make like addresses
    elif kind == "phone":
        shares[SAME] *= _MOBILE_SHARE
    return shares
