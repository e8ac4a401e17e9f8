"""Give each pair its confidence: the score, then the rules and safeguards that overrule it."""

from dataclasses import dataclass

import numpy as np

from merge_rules.matching.aspects import (
    INITIAL,
    MISSING,
    TYPO,
    VARIANT,
)
from merge_rules.matching.compare import PairComparison, compare
from merge_rules.matching.facts import Doubts, Facts, Reasons
from merge_rules.matching.hashing import Flags, Floats, Indexes
from merge_rules.matching.rules import Confidence, Thresholds
from merge_rules.matching.score import Scorer
from merge_rules.matching.statistics import Statistics
from merge_rules.matching.table import RecordTable
from merge_rules.translation import gettext_noop as _

#: An exact rule passes over a value that more records hold: it is a placeholder.
MAX_EXACT_HOLDERS = 100
_CLASH_POINTS = -5
_LIKELY, _CERTAIN = Confidence.LIKELY.rank, Confidence.CERTAIN.rank
_CERTAIN_SCORE = Thresholds().certain


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgedPairs:
    """Everything decided about each of many pairs."""

    comparison: PairComparison
    points: dict[str, Floats]
    scores: Floats
    #: `Confidence.rank`, or 0 for no match.
    ranks: Indexes
    #: Pairs that are no match, by reason.
    vetoes: Reasons
    #: Pairs that may never be in one set, or only as a possible pair if they have a rank.
    vetoed: Flags
    safeguards: Doubts
    #: Pairs that look like two people, and so should not be joined through a third record.
    clashing: Flags
    #: Pairs that keep any set that has them both from being certain.
    conflicting: Flags
    #: Pairs of which one is left out of the other's certain set.
    separate: Flags
    #: Pairs that are a match whatever their score, such as those with one personal email.
    assured: Flags
    #: Pairs that satisfy each exact rule, by its label.
    exact: Reasons


def judge(
    table: RecordTable,
    statistics: Statistics,
    left: Indexes,
    right: Indexes,
    *,
    safeguards: bool = True,
    matches_only: bool = False,
) -> JudgedPairs:
    """Judge these pairs. Without `safeguards` it is quicker, but only tells which pairs match.

    With `matches_only`, the safeguards tell nothing about the pairs that are no match.
    """
    comparison = compare(table, statistics, left, right)
    left, right = comparison.left, comparison.right
    weighed = Scorer(table, comparison, statistics).weigh(statistics)
    scores, limits = 100 * weighed.same_person, table.rules.thresholds
    facts = Facts(table, comparison, statistics)
    exact = _exact_matches(table, statistics, left, right)
    overruled = facts.any_of(exact)
    vetoes = {reason: pairs & ~overruled for reason, pairs in table.profile.vetoes(facts).items()}
    floors = table.profile.floors(facts)
    assured = facts.any_of(floors.values()) | overruled
    if matches_only:
        facts.wanted = assured | (scores >= limits.possible)
    guarded = safeguards and (not matches_only or np.count_nonzero(facts.wanted))
    guards = table.profile.safeguards(facts) if guarded else Doubts()
    conflicting = facts.any_of(guards.conflicts.values())
    doubted = conflicting | facts.any_of(guards.gaps.values())
    if guards.proven is not None:
        proven = guards.proven & ~doubted & (scores >= limits.likely)
        np.maximum(scores, _CERTAIN_SCORE, out=scores, where=proven)
    ranks = np.array([limits.possible, limits.likely, limits.certain]).searchsorted(scores, "right")
    ranks[doubted & (ranks == _CERTAIN)] = _LIKELY

    def raise_to(confidence: Confidence, pairs: Flags) -> None:
        if not np.count_nonzero(pairs):
            return
        least = 100 if confidence is Confidence.CERTAIN else getattr(limits, confidence)
        ranks[pairs] = np.maximum(ranks[pairs], confidence.rank)
        scores[pairs] = np.maximum(scores[pairs], least)

    vetoed = facts.any_of(vetoes.values())
    ranks[vetoed], scores[vetoed] = 0, 0
    for confidence, pairs in floors.items():
        raise_to(confidence, pairs if confidence is Confidence.POSSIBLE else pairs & ~vetoed)
    met: Reasons = {}
    for rule, pairs in zip(table.rules.exact, exact, strict=True):
        raise_to(Confidence(rule.confidence), pairs)
        met[rule.label] = pairs | met.get(rule.label, False)
    forbidden = _forbidden(table, comparison)
    barred = facts.any_of(forbidden.values())
    ranks[barred], scores[barred] = 0, 0
    against = np.zeros(len(left))
    for name, aspect in table.aspects.items():
        if aspect.kind in table.profile.clash_kinds:
            against += np.minimum(weighed.points[name], 0)
    return JudgedPairs(
        comparison=comparison,
        points=weighed.points,
        scores=scores,
        ranks=ranks,
        vetoes=forbidden | vetoes,
        vetoed=vetoed | barred,
        safeguards=guards,
        clashing=(against <= _CLASH_POINTS) & (ranks < _LIKELY),
        conflicting=conflicting & (ranks < _CERTAIN),
        separate=facts.none() if guards.separate is None else guards.separate & (ranks < _CERTAIN),
        assured=assured & ~barred,
        exact=met,
    )


def _exact_matches(
    table: RecordTable, statistics: Statistics, left: Indexes, right: Indexes
) -> list[Flags]:
    found = []
    for hashes in table.exact:
        met = (hashes[left] != 0) & (hashes[left] == hashes[right])
        met[met] = statistics.count(hashes[left[met]]) <= MAX_EXACT_HOLDERS
        found.append(met)
    return found


def _forbidden(table: RecordTable, comparison: PairComparison) -> Reasons:
    """The pairs that a scope or a `must` keeps apart, whatever else is true of them."""
    scopes = table.scopes
    found = {
        _("They are in different scopes."): scopes[comparison.left] != scopes[comparison.right]
    }
    for name, aspect in table.aspects.items():
        if not (musts := [rule for rule in aspect.rules if rule.must]):
            continue
        grades = comparison.aspects[name].grades
        # A number that is one digit off is another number.
        worst = INITIAL if aspect.kind.endswith("_name") else VARIANT
        if aspect.kind in ("company", "street", "city", "job_title", "text"):
            worst = TYPO
        for rule in musts:
            if rule.kind == "email" and name != "email":
                continue
            optional = rule.kind == "full_name" and name in ("middle_name", "suffix")
            required = rule.must == "agree" and not optional
            failed = (grades > worst) & ((grades != MISSING) | required)
            reason = f"{rule.field} must {rule.must.replace('_', ' ')}."
            found[reason] = failed | found.get(reason, False)
    return found
