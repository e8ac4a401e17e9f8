"""Compare many pairs of records at once, aspect by aspect."""

from dataclasses import dataclass, field
from itertools import compress, product
from typing import TYPE_CHECKING

import numpy as np
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cpdist

from merge_rules.matching import grade
from merge_rules.matching.aspects import Grade
from merge_rules.matching.columns import ValueColumn, Vocabulary
from merge_rules.matching.emails import is_role_inbox
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.matching.statistics import Statistics, value_hashes
from merge_rules.word_lists import related_pairs

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

_MANY = 100
# NumPy takes longer to read an enum than to fill a short array, as in the check on save.
_SAME, _DIFFERENT, _MISSING = Grade.SAME.value, Grade.DIFFERENT.value, Grade.MISSING.value


@dataclass(slots=True)
class Compared:
    """For each pair: the best grade in one aspect, and the codes of the values that earned it."""

    grades: Indexes
    left: Indexes
    right: Indexes
    #: The grades of each field of the left record against each field of the right one.
    crosswise: list[tuple[ValueColumn, ValueColumn, Indexes]] = field(default_factory=list)

    def take(self, where: Flags | Indexes, other: "Compared", chosen: Flags) -> None:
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
    aspects = {}
    for name, aspect in table.aspects.items():
        crosswise = []
        columns = [column for column in table.columns[name] if column.field not in aspect.muted]
        for one, two in product(columns, repeat=2):
            result = table.profile.grade(table, statistics, aspect.kind, (one, two), left, right)
            if aspect.kind == "phone":
                _tell_countries_apart(result.grades, one, two, left, right)
            crosswise.append((one, two, result))
        aspects[name] = _best(aspect.kind, crosswise)
    for name in aspects.keys() & table.profile.shareable:
        _mark_shared(table, statistics, name, aspects[name], left)
    if "email_domain" in aspects:
        # Like addresses have said all that their domain could.
        aspects["email_domain"].grades[aspects["email"].grades <= Grade.SIMILAR] = Grade.MISSING
    comparison = PairComparison(left, right, aspects, np.zeros(len(left), bool))
    table.profile.regrade(table, comparison)
    return comparison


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
    alike = np.flatnonzero(compared.grades <= Grade.SIMILAR)
    if not len(alike):
        return
    codes = np.stack([compared.left[alike], compared.right[alike]])
    shared = alike[is_shared(table, statistics, name, left[alike], codes).any(axis=0)]
    equal = compared.grades[shared] <= Grade.VARIANT
    compared.grades[shared] = np.where(equal, Grade.SHARED, Grade.MISSING)


def _tell_countries_apart(
    grades: Indexes, one: ValueColumn, two: ValueColumn, left: Indexes, right: Indexes
) -> None:
    """The same digits after different country codes are different numbers."""
    if len(one.details) == 1 or len(two.details) == 1:
        return
    alike = np.flatnonzero(grades <= Grade.TYPO)
    alike = alike[(one.detail_codes[left[alike]] != 0) & (two.detail_codes[right[alike]] != 0)]
    details = zip(one.details_of(left[alike]), two.details_of(right[alike]), strict=True)
    apart = np.array([bool(a[0] and b[0] and a[0] != b[0]) for a, b in details], bool)
    grades[alike[apart]] = Grade.DIFFERENT


def _best(kind: str, crosswise: list[tuple[ValueColumn, ValueColumn, Compared]]) -> Compared:
    """Any field of one record may match any field of the other: work email with other email."""
    for one, two, result in crosswise:
        if kind == "phone" and "mobile" not in (one.kind, two.kind):
            result.grades[result.grades == Grade.SAME] = Grade.SHARED
    best, *others = (result for _, _, result in crosswise)
    best.crosswise = [(one, two, result.grades.copy()) for one, two, result in crosswise]
    for other in others:
        better = other.grades < best.grades
        best.take(better, other, better)
    return best


def graded(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Compared:
    """Grade pairs of values of one kind, given by their codes."""
    grades = np.full(len(left), _MISSING, np.int8)
    present = (left != 0) & (right != 0)
    if not present.any():
        return Compared(grades, left, right)
    (same,) = (present & (left == right)).nonzero()
    (unequal,) = (present & (left != right)).nonzero()
    grades[same] = _SAME
    grades[unequal] = _DIFFERENT
    if len(unequal) > _MANY and kind in ("email", "phone"):
        unequal = unequal[_may_be_near(kind, vocabulary, left[unequal], right[unequal])]
    if kind in grade.BY_KIND and len(unequal):
        grades[unequal] = _unequal(kind, vocabulary, left[unequal], right[unequal])
    if kind == "email":
        alike = np.flatnonzero(grades <= Grade.SIMILAR)
        for codes in (left, right):
            roles = np.fromiter(map(is_role_inbox, vocabulary.texts[codes[alike]]), bool)
            grades[alike[roles]] = Grade.SHARED
        grades[unequal[grades[unequal] == Grade.SHARED]] = Grade.DIFFERENT
    elif kind == "email_domain":
        grades[unequal] = Grade.MISSING  # the addresses differ too, and that is counted
    elif kind.endswith("_name"):
        grades[same[vocabulary.lengths[left[same]] == 1]] = Grade.INITIAL
    return Compared(grades, left, right)


def _may_be_near(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Flags:
    """Rule out pairs of values that are too far apart for any grade, without reading them."""
    if kind == "phone":
        starts, ends = vocabulary.ends
        return np.asarray((starts[left] == starts[right]) | (ends[left] == ends[right]))
    gap = np.abs(vocabulary.lengths[left] - vocabulary.lengths[right])
    return np.asarray(gap <= grade.BY_KIND[kind][1])


def _unequal(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Indexes:
    """Most pairs are far apart: one pass in C sets them aside, and Python grades the rest."""
    grader, reach = grade.BY_KIND[kind]
    back: Indexes | slice = slice(None)
    # Where values repeat, as towns and first names do, each pair of them is graded once.
    if len(left) > _MANY and kind not in ("email", "phone"):
        distinct, back = np.unique(left.astype(np.int64) << 32 | right, return_inverse=True)
        left, right = distinct >> 32, distinct & 0xFFFFFFFF
    one, two = vocabulary.texts[left].tolist(), vocabulary.texts[right].tolist()
    gap = np.abs(vocabulary.lengths[left] - vocabulary.lengths[right])
    edits = cpdist(one, two, scorer=OSA.distance)
    near = edits <= (reach if kind == "email" else gap + reach)
    if kind.endswith("_name"):
        shorter = np.minimum(vocabulary.lengths[left], vocabulary.lengths[right])
        near = (edits <= 1 + shorter // 7) | (edits == gap) | (shorter == 1)
        near |= cpdist(one, two, scorer=JaroWinkler.similarity) >= grade.RESEMBLANCE - 0.01
    if kind in ("first_name", "middle_name"):
        near |= np.fromiter(map(related_pairs().__contains__, zip(one, two, strict=True)), bool)
    grades = np.full(len(left), _DIFFERENT, np.int8)
    grades[near] = np.fromiter(map(grader, compress(one, near), compress(two, near)), np.int8)
    return grades[back]
