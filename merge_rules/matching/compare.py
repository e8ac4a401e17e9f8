"""Compare many pairs of records at once, aspect by aspect."""

from dataclasses import dataclass
from itertools import compress, product

import numpy as np
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cpdist

from merge_rules.matching import grade
from merge_rules.matching.aspects import Grade
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.matching.names import nickname_pairs
from merge_rules.matching.normalise import is_role_inbox
from merge_rules.matching.statistics import SHAREABLE, Statistics, value_hashes
from merge_rules.matching.table import Column, Table, Vocabulary

_MANY = 100


@dataclass(slots=True)
class Compared:
    """For each pair: the best grade in one aspect, and the codes of the values that earned it."""

    grades: Indexes
    left: Indexes
    right: Indexes

    def take(self, where: Flags | Indexes, other: "Compared", chosen: Flags) -> None:
        self.grades[where] = other.grades[chosen]
        self.left[where] = other.left[chosen]
        self.right[where] = other.right[chosen]


@dataclass(frozen=True, slots=True)
class Comparison:
    left: Indexes
    right: Indexes
    aspects: dict[str, Compared]
    #: Pairs in which one record has the first and last name the other way round.
    swapped: Flags


def compare(table: Table, statistics: Statistics, left: Indexes, right: Indexes) -> Comparison:
    aspects = {
        name: _best(aspect.kind, table.columns[name], left, right)
        for name, aspect in table.aspects.items()
    }
    for name in aspects.keys() & SHAREABLE:
        _mark_shared(table, statistics, name, aspects[name], left)
    if "email" in aspects:
        # Like addresses have said all that their domain could.
        aspects["email_domain"].grades[aspects["email"].grades <= Grade.SIMILAR] = Grade.MISSING
    swapped = np.zeros(len(left), bool)
    if "last_name" in aspects:
        swapped[_unswap(table, aspects["first_name"], aspects["last_name"])] = True
    return Comparison(left, right, aspects, swapped)


def _mark_shared(
    table: Table, statistics: Statistics, name: str, compared: Compared, left: Indexes
) -> None:
    """A value that several people use is not personal, and nor is a slip for it."""
    alike = np.flatnonzero(compared.grades <= Grade.SIMILAR)
    hashes = table.columns[name][0].vocabulary.hashes
    values = hashes[np.stack([compared.left[alike], compared.right[alike]])]
    counts = statistics.count(value_hashes(f"shared {name}", table.scopes[left[alike]], values))
    shared = alike[counts.any(axis=0)]
    equal = compared.grades[shared] <= Grade.VARIANT
    compared.grades[shared] = np.where(equal, Grade.SHARED, Grade.MISSING)


def _best(kind: str, columns: list[Column], left: Indexes, right: Indexes) -> Compared:
    """Any field of one record may match any field of the other: work email with other email."""
    results = []
    for one, two in product(columns, repeat=2):
        result = _graded(kind, one.vocabulary, one.codes[left], two.codes[right])
        if kind == "phone" and "mobile" not in (one.kind, two.kind):
            result.grades[result.grades == Grade.SAME] = Grade.SHARED
        results.append(result)
    best, *others = results
    for other in others:
        better = other.grades < best.grades
        best.take(better, other, better)
    return best


def _graded(kind: str, vocabulary: Vocabulary, left: Indexes, right: Indexes) -> Compared:
    grades = np.full(len(left), Grade.MISSING, np.int8)
    present = (left != 0) & (right != 0)
    if not present.any():
        return Compared(grades, left, right)
    (same,) = (present & (left == right)).nonzero()
    (unequal,) = (present & (left != right)).nonzero()
    grades[same] = Grade.SAME
    grades[unequal] = Grade.DIFFERENT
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
    near = edits <= gap + reach
    if kind.endswith("_name"):
        shorter = np.minimum(vocabulary.lengths[left], vocabulary.lengths[right])
        near = (edits <= 1 + shorter // 7) | (edits == gap) | (shorter == 1)
        near |= cpdist(one, two, scorer=JaroWinkler.similarity) >= grade.RESEMBLANCE - 0.01
    if kind in ("first_name", "middle_name"):
        near |= np.fromiter(map(nickname_pairs().__contains__, zip(one, two, strict=True)), bool)
    grades = np.full(len(left), Grade.DIFFERENT, np.int8)
    grades[near] = np.fromiter(map(grader, compress(one, near), compress(two, near)), np.int8)
    return grades[back]


def _unswap(table: Table, first: Compared, last: Compared) -> Indexes:
    """Where neither name agrees but they do crosswise, keep the crosswise grades."""
    doubtful = np.flatnonzero((first.grades >= Grade.SIMILAR) & (last.grades >= Grade.SIMILAR))
    vocabulary = table.columns["last_name"][0].vocabulary
    one = _graded("first_name", vocabulary, first.left[doubtful], last.right[doubtful])
    two = _graded("first_name", vocabulary, last.left[doubtful], first.right[doubtful])
    # Which half is the family name is unknown, so the better half stands for it.
    flip = one.grades < two.grades
    held = Compared(one.grades.copy(), one.left.copy(), one.right.copy())
    one.take(flip, two, flip)
    two.take(flip, held, flip)
    better = two.grades <= Grade.TYPO
    two.grades[two.grades == Grade.VARIANT] = Grade.TYPO
    first.take(doubtful[better], one, better)
    last.take(doubtful[better], two, better)
    return doubtful[better]
