"""Turn a comparison into a score: the chance, in percent, that two records are one person.

Each aspect gives points, log2 of how much likelier its grade is for one person than for two
strangers (Fellegi and Sunter), and a rare value gives more than a common one. "One person" must
then beat three other explanations: strangers, people of one household, and colleagues. The last
two account for a shared surname, address, company or phone just as well, which caps what those
can prove together.
"""

from dataclasses import dataclass

import numpy as np

from merge_rules.matching.aspects import Aspect, Grade
from merge_rules.matching.compare import Compared, PairComparison
from merge_rules.matching.hashing import Floats, Indexes
from merge_rules.matching.statistics import Statistics, total_hashes, value_hashes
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
    def __init__(self, table: RecordTable, comparison: PairComparison, counted: Statistics) -> None:
        """Look up how common the compared values are. `weigh` can then be called repeatedly."""
        self.table, self.comparison = table, comparison
        distinct, scope = np.unique(table.scopes[comparison.left], return_inverse=True)
        self.population = np.maximum(counted.count(total_hashes("", distinct)), _LEAST_POPULATION)[
            scope
        ]
        #: Only for the aspects that some pair has.
        self.frequency: dict[str, Floats] = {}
        crowd = np.full(len(scope), np.inf)
        for name, aspect in table.aspects.items():
            compared = comparison.aspects[name]
            if compared.grades.min(initial=Grade.MISSING) == Grade.MISSING:
                continue
            others = self._other_holders(aspect, compared, counted)
            total = counted.count(total_hashes(name, distinct))[scope] + _PADDING
            typical = aspect.chances[Grade.SAME][1] * _PADDING
            self.frequency[name] = np.maximum((others + typical) / total, aspect.floor)
            if aspect.kind in _WORKPLACE and aspect.workplace == 1:
                crowd = np.where(compared.grades <= Grade.TYPO, np.minimum(crowd, others), crowd)
        #: How many other records are at the narrowest place that the pair shares.
        self.crowd = np.where(np.isinf(crowd), 0, crowd)

    def _other_holders(self, aspect: Aspect, compared: Compared, counted: Statistics) -> Floats:
        """How many records besides the pair hold the commoner of its two values."""
        alike = np.flatnonzero(compared.grades < Grade.DIFFERENT)
        others = np.zeros(len(compared.grades))
        if len(alike):
            hashes = self.table.columns[aspect.name][0].vocabulary.hashes
            unequal = alike[compared.left[alike] != compared.right[alike]]
            for pairs, codes in ((alike, compared.left), (unequal, compared.right)):
                if not len(pairs):
                    continue
                scopes = self.table.scopes[self.comparison.left[pairs]]
                counts = counted.count(value_hashes(aspect.pool, scopes, hashes[codes[pairs]]))
                others[pairs] = np.maximum(others[pairs], counts - 2)
        return others

    def weigh(self, statistics: Statistics) -> Weighed:
        points = {name: self._points(a, statistics) for name, a in self.table.aspects.items()}
        _count_groups_once(self.table, points)
        if "last_name" in points:
            points["last_name"] += _SWAP_POINTS * self.comparison.swapped
        # Each explanation starts from its share of all pairs, relative to strangers.
        person = np.log2(2 * statistics.duplicates / self.population)
        household = np.log2(2 * statistics.relatives / self.population)
        workplace = np.log2((self.crowd + 1) / self.population)
        for name in self.frequency:
            aspect = self.table.aspects[name]
            grades = self.comparison.aspects[name].grades
            ratio = np.exp2(points[name])
            person += points[name]
            household += _shared(
                aspect, statistics.household.get(name, aspect.household), grades, ratio
            )
            workplace += _shared(aspect, aspect.workplace, grades, ratio)
        everything = np.logaddexp2(np.logaddexp2(person, 0), np.logaddexp2(household, workplace))
        return Weighed(points, np.exp2(person - everything), np.exp2(household - everything))

    def _points(self, aspect: Aspect, statistics: Statistics) -> Floats:
        grades = self.comparison.aspects[aspect.name].grades
        if aspect.name not in self.frequency:
            return np.zeros(len(grades))
        person, strangers = chances_of(aspect, statistics)
        frequency = self.frequency[aspect.name]
        if Grade.SHARED in aspect.chances:
            person[: Grade.VARIANT] = person[: Grade.VARIANT].sum()
        # For equal values, only their frequency tells how often strangers share them.
        strangers[: Grade.VARIANT] = 0
        points = np.log2(person.take(grades) / np.maximum(strangers.take(grades), frequency))
        np.clip(points, _FEWEST_POINTS.take(grades), _MOST_POINTS.take(grades), out=points)
        return np.asarray(points * aspect.weight)


def _shared(aspect: Aspect, share: float, grades: Indexes, ratio: Floats) -> Floats | float:
    """Points for an explanation under which the value is common to both with chance `share`."""
    if not share:
        return 0
    shares = np.full(len(Grade), share, dtype=float)
    if aspect.kind == "email":
        shares[Grade.SHARED] = 0.8
        shares[Grade.TYPO : Grade.DIFFERENT] = max(share, 0.1)  # like names make like addresses
    elif aspect.kind == "phone":
        shares[Grade.SAME] *= _MOBILE_SHARE
    shares = shares.take(grades)
    return np.asarray(np.log2(shares * ratio + (1 - shares)))


def _count_groups_once(table: RecordTable, points: dict[str, Floats]) -> None:
    """A street implies its town, and a move changes both: keep the best and the worst only."""
    for group in {aspect.group for aspect in table.aspects.values()} - {""}:
        names = [name for name, aspect in table.aspects.items() if aspect.group == group]
        stacked = np.stack([points[name] for name in names])
        best, worst = stacked.argmax(axis=0), stacked.argmin(axis=0)
        for number, name in enumerate(names):
            kept = np.where(stacked[number] > 0, best, worst) == number
            points[name] = np.where(kept, stacked[number], 0)
