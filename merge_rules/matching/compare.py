"""Compare many pairs of records at once, aspect by aspect."""

from dataclasses import dataclass, field
from functools import partial
from itertools import compress, product, repeat
from typing import TYPE_CHECKING

import numpy as np
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cpdist

from merge_rules.matching import grade
from merge_rules.matching.aspects import (
    DIFFERENT,
    INITIAL,
    MISSING,
    SAME,
    SHARED,
    SIMILAR,
    TYPO,
    VARIANT,
)
from merge_rules.matching.columns import ValueColumn, Vocabulary
from merge_rules.matching.emails import is_role_inbox
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.matching.statistics import Statistics, value_hashes
from merge_rules.word_lists import related_pairs

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

_FEW, _MANY = 32, 100


@dataclass(slots=True)
class Compared:
    """For each pair: the best grade in one aspect, and the codes of the values that earned it."""

    grades: Indexes
    left: Indexes
    right: Indexes
    #: The grades of each field of the left record against each of the right, unless all are blank.
    crosswise: list[tuple[ValueColumn, ValueColumn, Indexes]] = field(default_factory=list)

    def take(self, where: Flags | Indexes, other: "Compared", chosen: Flags | Indexes) -> None:
        self.grades[where] = other.grades[chosen]
        self.left[where] = other.left[chosen]
        self.right[where] = other.right[chosen]


@dataclass(frozen=True, slots=True)
class PairComparison:
    left: Indexes
    right: Indexes
    aspects: dict[str, Compared]
    #: Pairs in which one record has the first and last name the other way round.
    swapped: Flags


def compare(
    table: "RecordTable", statistics: Statistics, left: Indexes, right: Indexes
) -> PairComparison:
    # NumPy would convert any other type each time that it is used as an index.
    left, right = np.ascontiguousarray(left, np.intp), np.ascontiguousarray(right, np.intp)
    aspects = {
        name: _compare_aspect(table, statistics, name, left, right) for name in table.aspects
    }
    for name in aspects.keys() & table.profile.shareable:
        _mark_shared(table, statistics, name, aspects[name], left)
    if "email_domain" in aspects:
        # Like addresses have said all that their domain could.
        aspects["email_domain"].grades[aspects["email"].grades <= SIMILAR] = MISSING
    comparison = PairComparison(left, right, aspects, np.zeros(len(left), bool))
    table.profile.regrade(table, comparison)
    return comparison


def _compare_aspect(
    table: "RecordTable", statistics: Statistics, name: str, left: Indexes, right: Indexes
) -> Compared:
    """Any field of one record may match any field of the other: work email with other email."""
    aspect = table.aspects[name]
    columns = [column for column in table.columns[name] if column.field not in aspect.muted]
    # Most fields are blank in most records, so a few pairs often have nothing to grade.
    ones = [column for column in columns if _has_values(column, left)]
    twos = [column for column in columns if ones and _has_values(column, right)]
    best, crosswise = None, []
    for one, two in product(ones, twos):
        result = table.profile.grade(table, statistics, aspect.kind, (one, two), left, right)
        if aspect.kind == "phone":
            _tell_countries_apart(result.grades, one, two, left, right)
            if "mobile" not in (one.kind, two.kind):
                result.grades[result.grades == SAME] = SHARED
        crosswise.append((one, two, result.grades.copy()))
        if best is None:
            best = result
        elif len(better := (result.grades < best.grades).nonzero()[0]):
            best.take(better, result, better)
    if best is None:
        return Compared(_all_missing(len(left)), columns[0].codes[left], columns[0].codes[right])
    best.crosswise = crosswise
    return best


def _has_values(column: ValueColumn, records: Indexes) -> bool:
    """False only if these records have none. For many records, the whole column is asked."""
    if len(column.vocabulary.texts) == 1:
        return False
    return bool(np.count_nonzero(column.codes[records] if len(records) <= _MANY else column.codes))


def _all_missing(size: int) -> Indexes:
    grades = np.empty(size, np.int8)
    grades.fill(MISSING)
    return grades


def is_shared(
    table: "RecordTable", statistics: Statistics, name: str, records: Indexes, codes: Indexes
) -> Flags:
    """Whether the table has several people or organisations with each of these values."""
    values = table.columns[name][0].vocabulary.hashes[codes]
    return statistics.count(value_hashes(f"shared {name}", table.scopes[records], values)) > 0


def _mark_shared(
    table: "RecordTable", statistics: Statistics, name: str, compared: Compared, left: Indexes
) -> None:
    """A value that several people use is not personal, and nor is a slip for it."""
    (alike,) = (compared.grades <= SIMILAR).nonzero()
    if not len(alike):
        return
    codes = np.array([compared.left[alike], compared.right[alike]])
    either = is_shared(table, statistics, name, left[alike], codes)
    if len(shared := alike[either[0] | either[1]]):
        compared.grades[shared] = np.where(compared.grades[shared] <= VARIANT, SHARED, MISSING)


def _tell_countries_apart(
    grades: Indexes, one: ValueColumn, two: ValueColumn, left: Indexes, right: Indexes
) -> None:
    """The same digits after different country codes are different numbers."""
    if len(one.details) == 1 or len(two.details) == 1:
        return
    (alike,) = (grades <= TYPO).nonzero()
    if not len(alike):
        return
    alike = alike[(one.detail_codes[left[alike]] != 0) & (two.detail_codes[right[alike]] != 0)]
    details = zip(one.details_of(left[alike]), two.details_of(right[alike]), strict=True)
    apart = np.array([bool(a[0] and b[0] and a[0] != b[0]) for a, b in details], bool)
    grades[alike[apart]] = DIFFERENT


def graded(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Compared:
    """Grade pairs of values of one kind, given by their codes.

    Among many pairs, those whose grade is plain from their codes or distance are settled in C.
    """
    if len(left) <= _FEW:
        return Compared(_one_by_one(kind, vocabulary, left, right), left, right)
    grades, present = _all_missing(len(left)), np.logical_and(left, right)
    equal = present & (left == right)
    (same,), (unequal,) = equal.nonzero(), (present ^ equal).nonzero()
    grades[same] = SAME
    if kind.endswith("_name"):
        grades[same[vocabulary.lengths[left[same]] == 1]] = INITIAL
    elif kind == "email":
        roles = map(is_role_inbox, vocabulary.texts[left[same]])
        grades[same[np.fromiter(roles, bool, len(same))]] = SHARED
    if kind != "email_domain":
        grades[unequal] = DIFFERENT
    if kind in ("email", "phone") and len(unequal) > _MANY:
        unequal = unequal[_may_be_near(kind, vocabulary, left[unequal], right[unequal])]
    if kind in grade.BY_KIND and len(unequal):
        grades[unequal] = _unequal(kind, vocabulary, left[unequal], right[unequal])
    return Compared(grades, left, right)


def _one_by_one(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Indexes:
    one, two = vocabulary.texts.take(left).tolist(), vocabulary.texts.take(right).tolist()
    return np.fromiter(map(grade.of_values, repeat(kind), one, two), np.int8, len(one))


def _may_be_near(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Flags:
    """Rule out pairs of values that are too far apart for any grade, without reading them."""
    if kind == "phone":
        starts, ends = vocabulary.ends
        return np.asarray((starts[left] == starts[right]) | (ends[left] == ends[right]))
    gap = np.abs(vocabulary.lengths[left] - vocabulary.lengths[right])
    return np.asarray(gap <= grade.BY_KIND[kind][1])


def _unequal(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Indexes:
    """Most pairs are far apart: one pass in C sets them aside, and Python grades the rest."""
    back: Indexes | slice = slice(None)
    # Where values repeat, as towns and first names do, each pair of them is graded once.
    if len(left) > _MANY and kind not in ("email", "phone"):
        distinct, back = np.unique(left.astype(np.int64) << 32 | right, return_inverse=True)
        left, right = distinct >> 32, distinct & 0xFFFFFFFF
    one, two = vocabulary.texts.take(left).tolist(), vocabulary.texts.take(right).tolist()
    lengths = vocabulary.lengths.take(left), vocabulary.lengths.take(right)
    gap = np.abs(lengths[0] - lengths[1])
    edits = cpdist(one, two, scorer=OSA.distance)
    if kind.endswith("_name"):
        shorter = np.minimum(*lengths)
        near = (edits <= 1 + shorter // 7) | (edits == gap) | (shorter == 1)
        near |= cpdist(one, two, scorer=JaroWinkler.similarity) >= grade.RESEMBLANCE - 0.01
        if kind != "last_name":
            related = map(related_pairs().__contains__, zip(one, two, strict=True))
            near |= np.fromiter(related, bool, len(one))
    else:
        near = grade.is_within_reach(kind, edits, gap)
    grades = np.full(len(left), DIFFERENT, np.int8)
    grader = partial(grade.of_values, kind) if kind == "email" else grade.BY_KIND[kind][0]
    grades[near] = np.fromiter(map(grader, compress(one, near), compress(two, near)), np.int8)
    return grades[back]
