"""Adapt the weights to a table, without labels.

Some tables are typed with care and some are full of slips; some hold whole households and some
hold none. Expectation maximisation finds out which, from the pairs themselves. The starting
weights count as a few dozen pairs, so a small table stays close to them.
"""

from dataclasses import replace

import numpy as np

from merge_rules.matching.aspects import Aspect, Grade
from merge_rules.matching.compare import compare
from merge_rules.matching.counting import count_values
from merge_rules.matching.hashing import Floats, Indexes
from merge_rules.matching.score import Scorer, chances_of
from merge_rules.matching.statistics import Statistics
from merge_rules.matching.table import RecordTable

_ROUNDS = 8
#: The most candidate pairs to learn from. Their records must fit in one process.
_CANDIDATES = 60_000
_STRANGERS = 20_000
#: What the starting values count as: pairs of one person, pairs of strangers, and records.
_PRIOR_PAIRS, _PRIOR_STRANGERS, _PRIOR_RECORDS = 50, 2000, 200
#: A clean table is still prepared for its next duplicate, and its next couple.
_LEAST_DUPLICATES, _LEAST_RELATIVES = 0.03, 0.005
_FIXED = ("suffix", "gender", "country", "email_domain")


def learn(table: RecordTable, left: Indexes, right: Indexes) -> Statistics:
    """Learn from a table and its candidate pairs. The same table gives the same result."""
    step = sample_step(len(left))
    sample, strangers = (left[::step], right[::step]), random_pairs(len(table))
    return learn_from_sample(table, count_values(table), sample, strangers, len(table), step)


def sample_step(pairs: int) -> int:
    """Of a table's candidate pairs, in order, one in this many is learnt from."""
    return max(1, -(-pairs // _CANDIDATES))


def random_pairs(records: int) -> tuple[Indexes, Indexes]:
    """Pairs of positions that stand for strangers. They are the same at every call."""
    size = (2, min(_STRANGERS, 20 * records))
    left, right = np.random.default_rng(0).integers(max(records, 1), size=size)
    return left[left != right], right[left != right]


def learn_from_sample(
    table: RecordTable,
    start: Statistics,
    sample: tuple[Indexes, Indexes],
    unrelated: tuple[Indexes, Indexes],
    records: int,
    step: int,
) -> Statistics:
    """Learn from one in `step` of the candidate pairs of so many `records`, and `random_pairs()`.

    `start` has the counts of all the records. `table` needs only those that are in these pairs.
    """
    if not len(sample[0]):
        return start
    scorer = Scorer(table, compare(table, start, *sample), start)
    strangers = _stranger_chances(table, start, *unrelated)
    learnt = start
    for _ in range(_ROUNDS):
        weighed = scorer.weigh(learnt)
        chances = {}
        for name, aspect in table.aspects.items():
            if name in _FIXED:
                continue
            grades = scorer.comparison.aspects[name].grades
            prior = chances_of(aspect, start)[0]
            person = _blend(aspect, prior, _PRIOR_PAIRS, grades, weighed.same_person)
            person[Grade.DIFFERENT] = min(person[Grade.DIFFERENT], aspect.most_different)
            chances[name] = [person.tolist(), strangers[name].tolist()]
        duplicates = _rate(start.duplicates, weighed.same_person.sum() * step, records)
        relatives = _rate(start.relatives, weighed.same_household.sum() * step, records)
        learnt = replace(
            start,
            chances=chances,
            household=_household_shares(scorer, weighed.same_household),
            duplicates=max(duplicates, _LEAST_DUPLICATES),
            relatives=max(relatives, _LEAST_RELATIVES),
        )
    return learnt


def _household_shares(scorer: Scorer, weights: Floats) -> dict[str, float]:
    """In some tables most couples give one email address, and in others none do."""
    shares = {}
    for name in scorer.table.aspects.keys() & {"email", "phone"}:
        grades, prior = scorer.comparison.aspects[name].grades, scorer.table.aspects[name].household
        sharing = weights[grades <= Grade.SHARED].sum() + prior * _PRIOR_PAIRS
        share = sharing / (weights[grades != Grade.MISSING].sum() + _PRIOR_PAIRS)
        shares[name] = max(float(share), prior / 2)
    return dict(sorted(shares.items()))


def _stranger_chances(
    table: RecordTable, start: Statistics, left: Indexes, right: Indexes
) -> dict[str, Floats]:
    comparison = compare(table, start, left, right)
    apart = 1 - Scorer(table, comparison, start).weigh(start).same_person
    return {
        name: _blend(
            aspect,
            chances_of(aspect, start)[1],
            _PRIOR_STRANGERS,
            comparison.aspects[name].grades,
            apart,
        )
        for name, aspect in table.aspects.items()
    }


def _blend(aspect: Aspect, prior: Floats, worth: int, grades: Indexes, weights: Floats) -> Floats:
    """The share of each grade among the weighted pairs, drawn towards the prior."""
    used = np.array([grade in aspect.chances for grade in Grade])
    seen = np.bincount(grades, weights, minlength=len(Grade))
    shares = (seen + prior * worth) / (seen[used].sum() + worth)
    if Grade.INITIAL in aspect.chances:
        # Among strangers an initial fits as often as ever, however seldom initials are typed.
        shares[Grade.INITIAL] = max(shares[Grade.INITIAL], prior[Grade.INITIAL])
    return np.where(used, shares, 1.0)


def _rate(prior: float, pairs: float, records: int) -> float:
    return float((pairs + prior * _PRIOR_RECORDS) / (records + _PRIOR_RECORDS))
