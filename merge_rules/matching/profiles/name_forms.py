"""Recognise a person's name in another form: swapped, in another script, or with other surnames."""

from itertools import permutations, product
from typing import TYPE_CHECKING

import numpy as np

from merge_rules.matching.aspects import (
    DIFFERENT,
    MISSING,
    SAME,
    SIMILAR,
    TYPO,
    VARIANT,
)
from merge_rules.matching.columns import Objects
from merge_rules.matching.compare import Compared, PairComparison, graded
from merge_rules.matching.hashing import Indexes
from merge_rules.matching.person_names import Spelling, sounds

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

#: Their letters do not say how a name is written in Latin ones: 陳 is Chen, Chan, Tan or Chin.
_UNPREDICTABLE = {"CJK", "HANGUL", "THAI"}


def regrade(table: "RecordTable", comparison: PairComparison) -> None:
    first, last = comparison.aspects["first_name"], comparison.aspects["last_name"]
    comparison.swapped[_unswap(table, first, last)] = True
    _other_given_names(table, comparison)
    _other_surnames(table, comparison)
    _other_scripts(table, comparison)


def _other_given_names(table: "RecordTable", comparison: PairComparison) -> None:
    """Wei (David) may go by David, and María del Carmen by Carmen."""
    (given,) = table.columns["first_name"]
    if len(given.details) == 1:
        return
    first, last = comparison.aspects["first_name"], comparison.aspects["last_name"]
    unlike = (first.grades == SIMILAR) | (first.grades == DIFFERENT)
    (at,) = (unlike & (last.grades == SAME) & ~comparison.swapped).nonzero()
    for one, two in permutations((comparison.left, comparison.right)) if len(at) else ():
        spelt = at[given.detail_codes[one[at]] != 0]
        pairs = zip(given.details_of(one[spelt]), given.texts_of(two[spelt]), strict=True)
        found = [other in spelling.words or other in spelling.former for spelling, other in pairs]
        first.grades[spelt[np.array(found, bool)]] = VARIANT


def _other_surnames(table: "RecordTable", comparison: PairComparison) -> None:
    """A surname may be the other's former one, part of its double one, or its middle name."""
    (family,), (middle,) = table.columns["last_name"], table.columns["middle_name"]
    first, last = comparison.aspects["first_name"], comparison.aspects["last_name"]
    unlike = (last.grades == SIMILAR) | (last.grades == DIFFERENT)
    if not len(at := (unlike & (first.grades <= TYPO)).nonzero()[0]):
        return
    sides = np.array([comparison.left[at], comparison.right[at]])
    more = (family.detail_codes[sides] != 0) | (middle.vocabulary.lengths[middle.codes[sides]] > 2)
    if not len(at := at[more[0] | more[1]]):
        return
    one, two = (
        zip(
            family.texts_of(records),
            family.details_of(records),
            middle.texts_of(records),
            strict=True,
        )
        for records in (comparison.left[at], comparison.right[at])
    )
    found = [_includes(*a, *b[:2]) or _includes(*b, *a[:2]) for a, b in zip(one, two, strict=True)]
    last.grades[at[np.array(found, bool)]] = VARIANT


def _includes(
    surname: str,
    spelling: Spelling | None,
    middle: str,
    other: str,
    other_spelling: Spelling | None,
) -> bool:
    if spelling is None and other_spelling is None:
        return middle == other
    wanted = (other_spelling and other_spelling.words) or (other,)
    held = (surname, middle, *spelling.words, *spelling.former) if spelling else (surname, middle)
    return all(word in held for word in wanted) or bool(
        spelling and other == "".join(spelling.former)
    )


def scripts_of(table: "RecordTable", records: Indexes) -> Objects:
    """The script of each record's name, with "" for Latin letters."""
    found = np.full(len(records), "", object)
    for part in ("last_name", "first_name"):
        (column,) = table.columns[part]
        if not len(at := column.detail_codes[records].nonzero()[0]):
            continue
        used, positions = np.unique(column.detail_codes[records[at]], return_inverse=True)
        scripts = np.array([spelling.script for spelling in column.details[used]], object)[
            positions
        ]
        found[at] = np.where(scripts == "", found[at], scripts)
    return found


def _other_scripts(table: "RecordTable", comparison: PairComparison) -> None:
    """Compare names in two scripts by their sound, and names in Chinese characters by those."""
    (given,), (family,) = table.columns["first_name"], table.columns["last_name"]
    first, last = comparison.aspects["first_name"], comparison.aspects["last_name"]
    if not any(each and each.script for column in (given, family) for each in column.details):
        return
    sides = (comparison.left, comparison.right)
    one, two = (scripts_of(table, side) for side in sides)

    (at,) = np.nonzero((one == "CJK") & (two == "CJK") & ~comparison.swapped)
    details = (column.details_of(side[at]) for side in sides for column in (family, given))
    for pair, *spellings in zip(at.tolist(), *details, strict=True):
        family_a, given_a, family_b, given_b = map(_written, spellings)
        if family_a + given_a == family_b + given_b:
            # One of them may have been split in the wrong place.
            if family_a != family_b:
                first.grades[pair] = last.grades[pair] = SAME
        elif first.grades[pair] < SIMILAR and given_a != given_b:
            first.grades[pair] = SIMILAR

    (at,) = np.nonzero(one != two)
    personal = np.zeros(len(one), bool)
    for name in comparison.aspects.keys() & {"email", "phone"}:
        personal |= comparison.aspects[name].grades == SAME
    texts = (column.texts_of(side[at]) for side in sides for column in (given, family))
    for pair, given_a, family_a, given_b, family_b in zip(at.tolist(), *texts, strict=True):
        swapped = _sound_alike(given_a, family_b) and _sound_alike(family_a, given_b)
        for compared, a, b in ((first, given_a, given_b), (last, family_a, family_b)):
            if not SIMILAR <= compared.grades[pair] <= DIFFERENT:
                continue
            if swapped or _sound_alike(a, b):
                compared.grades[pair] = VARIANT
            elif personal[pair] and {one[pair], two[pair]} & _UNPREDICTABLE:
                compared.grades[pair] = MISSING


def _written(spelling: Spelling | None) -> str:
    return spelling.written if spelling else ""


def _sound_alike(a: str, b: str) -> bool:
    if not a or not b:
        return False
    one, two = sounds(a), sounds(b)
    if common := one & two:
        return any(common) or a[0] == b[0] or a[-1] == b[-1]
    # The Arabic article and the Greek ending are often left out in Latin letters.
    return any(
        len(short) > 1 and long in (f"l{short}", f"{short}s")
        for pair in product(one, two)
        for short, long in (pair, pair[::-1])
    )


def _unswap(table: "RecordTable", first: Compared, last: Compared) -> Indexes:
    """Where neither name agrees but they do crosswise, keep the crosswise grades."""
    doubtful = (np.minimum(first.grades, last.grades) >= SIMILAR).nonzero()[0]
    if not len(doubtful):
        return doubtful
    vocabulary = table.columns["last_name"][0].vocabulary
    one = graded("first_name", vocabulary, first.left[doubtful], last.right[doubtful])
    two = graded("first_name", vocabulary, last.left[doubtful], first.right[doubtful])
    if not np.count_nonzero(np.minimum(one.grades, two.grades) <= TYPO):
        return doubtful[:0]
    # Which half is the family name is unknown, so the better half stands for it.
    flip = one.grades < two.grades
    held = Compared(one.grades.copy(), one.left.copy(), one.right.copy())
    one.take(flip, two, flip)
    two.take(flip, held, flip)
    better = two.grades <= TYPO
    two.grades[two.grades == VARIANT] = TYPO
    first.take(doubtful[better], one, better)
    last.take(doubtful[better], two, better)
    return doubtful[better]
