"""Give each pair its confidence: the score, then the rules and safeguards that overrule it."""

from dataclasses import dataclass

import numpy as np

from merge_rules.marking import gettext_noop as _
from merge_rules.matching.aspects import Grade
from merge_rules.matching.compare import Comparison, compare
from merge_rules.matching.doubts import Facts, doubts_about
from merge_rules.matching.hashing import Flags, Floats, Indexes
from merge_rules.matching.rules import Confidence, Thresholds
from merge_rules.matching.score import Scorer
from merge_rules.matching.statistics import Statistics
from merge_rules.matching.table import Table

#: An exact rule passes over a value that more records hold: it is a placeholder.
MAX_EXACT_HOLDERS = 100
_PERSONAL = ("first_name", "middle_name", "last_name", "birthdate", "identifier")
_CLASH_POINTS = -5


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdicts:
    """Everything decided about each of many pairs."""

    comparison: Comparison
    points: dict[str, Floats]
    scores: Floats
    #: `Confidence.rank`, or 0 for no match.
    ranks: Indexes
    #: Pairs that may never be in one set, by reason.
    vetoes: dict[str, Flags]
    vetoed: Flags
    #: Pairs that are not certain whatever their score, by reason.
    doubts: dict[str, Flags]
    #: Pairs that look like two people, and so should not be joined through a third record.
    clashing: Flags
    #: Pairs that satisfy each exact rule, by its label.
    exact: dict[str, Flags]


def judge(table: Table, statistics: Statistics, left: Indexes, right: Indexes) -> Verdicts:
    comparison = compare(table, statistics, left, right)
    weighed = Scorer(table, comparison, statistics).weigh(statistics)
    scores = 100 * weighed.same_person
    limits = table.rules.thresholds
    facts = Facts(table, comparison, statistics)
    # Without names, a personal address is all the identity that two records have.
    unnamed = facts.nameless & facts.own & (scores >= limits.likely)
    scores[unnamed] = np.maximum(scores[unnamed], Thresholds().certain)
    ranks = np.digitize(scores, [limits.possible, limits.likely, limits.certain])
    doubts = doubts_about(facts)
    ranks[_any(doubts, left) & (ranks == Confidence.CERTAIN.rank)] = Confidence.LIKELY.rank
    exact: dict[str, Flags] = {}
    for rule, hashes in zip(table.rules.exact, table.exact, strict=True):
        met = (hashes[left] != 0) & (hashes[left] == hashes[right])
        met[met] = statistics.count(hashes[left[met]]) <= MAX_EXACT_HOLDERS
        least = 100 if rule.confidence == Confidence.CERTAIN else getattr(limits, rule.confidence)
        ranks[met] = np.maximum(ranks[met], Confidence(rule.confidence).rank)
        scores[met] = np.maximum(scores[met], least)
        exact[rule.label] = met | exact.get(rule.label, False)
    vetoes = _vetoes(table, comparison, _any(exact, left))
    vetoed = _any(vetoes, left)
    ranks[vetoed], scores[vetoed] = 0, 0
    against = np.zeros(len(left))
    for name, aspect in table.aspects.items():
        if aspect.kind in _PERSONAL or name == _identity(table):
            against += np.minimum(weighed.points[name], 0)
    return Verdicts(
        comparison=comparison,
        points=weighed.points,
        scores=scores,
        ranks=ranks,
        vetoes=vetoes,
        vetoed=vetoed,
        doubts=doubts,
        clashing=(against <= _CLASH_POINTS) & (ranks < Confidence.LIKELY.rank),
        exact=exact,
    )


def _any(reasons: dict[str, Flags], pairs: Indexes) -> Flags:
    return np.asarray(np.any([np.zeros(len(pairs), bool), *reasons.values()], axis=0))


def _identity(table: Table) -> str:
    return "last_name" if "last_name" in table.aspects else "company"


def _vetoes(table: Table, comparison: Comparison, exact: Flags) -> dict[str, Flags]:
    scopes = table.scopes
    vetoes = {
        _("They are in different scopes."): scopes[comparison.left] != scopes[comparison.right]
    }
    for name, aspect in table.aspects.items():
        grades = comparison.aspects[name].grades
        # A number that is one digit off is another number.
        worst = Grade.INITIAL if aspect.kind.endswith("_name") else Grade.VARIANT
        if aspect.kind in ("company", "street", "city", "job_title", "text"):
            worst = Grade.TYPO
        for rule in (rule for rule in aspect.rules if rule.must and name != "email_domain"):
            optional = rule.kind == "full_name" and name in ("middle_name", "suffix")
            required = rule.must == "agree" and not optional
            failed = (grades > worst) & ((grades != Grade.MISSING) | required)
            reason = f"{rule.field} must {rule.must.replace('_', ' ')}."
            vetoes[reason] = failed | vetoes.get(reason, False)
        if name == "suffix" and aspect.weight:
            vetoes[_("They are of different generations.")] = (grades == Grade.DIFFERENT) & ~exact
    return vetoes
