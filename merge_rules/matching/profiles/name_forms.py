"""Recognise a person's name in another form: swapped, in another script, or with other surnames."""

from typing import TYPE_CHECKING

import numpy as np

from merge_rules.matching.aspects import Grade
from merge_rules.matching.columns import Column
from merge_rules.matching.compare import Compared, Comparison, graded
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.matching.person_names import Spelling, consonants

if TYPE_CHECKING:
    from merge_rules.matching.table import Table

#: Their letters do not say how a name is written in Latin ones: 陳 is Chen, Chan, Tan or Chin.
_UNPREDICTABLE = ("CJK", "HANGUL", "THAI")


def regrade(table: "Table", comparison: Comparison) -> None:
    first, last = comparison.aspects["first_name"], comparison.aspects["last_name"]
    comparison.swapped[_unswap(table, first, last)] = True
    _other_surnames(table, comparison)
    _other_scripts(table, comparison)


def _other_surnames(table: "Table", comparison: Comparison) -> None:
    """A surname may be the other's former one, part of its double one, or its middle name."""
    (family,), (middle,) = table.columns["last_name"], table.columns["middle_name"]
    first, last = comparison.aspects["first_name"], comparison.aspects["last_name"]
    unlike = (last.grades == Grade.SIMILAR) | (last.grades == Grade.DIFFERENT)
    (at,) = np.nonzero(unlike & (first.grades <= Grade.TYPO))
    more = [
        (family.detail_codes[side[at]] != 0)
        | (middle.vocabulary.lengths[middle.codes[side[at]]] > 2)
        for side in (comparison.left, comparison.right)
    ]
    at = at[more[0] | more[1]]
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
    last.grades[at[np.array(found, bool)]] = Grade.VARIANT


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


def _other_scripts(table: "Table", comparison: Comparison) -> None:
    """Compare names in two scripts by their sound, and names in Chinese characters by those."""
    (given,), (family,) = table.columns["first_name"], table.columns["last_name"]
    left, right = comparison.left, comparison.right
    (at,) = np.nonzero(_is_foreign(given, left, right) | _is_foreign(family, left, right))
    if not len(at):
        return
    first, last = comparison.aspects["first_name"], comparison.aspects["last_name"]
    personal = np.zeros(len(left), bool)
    for name in comparison.aspects.keys() & {"email", "phone"}:
        personal |= comparison.aspects[name].grades == Grade.SAME
    one, two = (
        zip(*(read(c, side[at]) for c in (given, family) for read in _READ), strict=True)
        for side in (left, right)
    )
    for pair, a, b in zip(at.tolist(), one, two, strict=True):
        scripts = {_script(a[1], a[3]), _script(b[1], b[3])}
        if scripts == {"CJK"}:
            if _written(a[3]) + _written(a[1]) == _written(b[3]) + _written(b[1]):
                first.grades[pair] = last.grades[pair] = Grade.SAME
            elif (
                first.grades[pair] < Grade.SIMILAR and a[1] != b[1] and not comparison.swapped[pair]
            ):
                first.grades[pair] = Grade.SIMILAR
        elif len(scripts) > 1:
            unknown = personal[pair] and not scripts.isdisjoint(_UNPREDICTABLE)
            swapped = _sound_alike(a[0], b[2]) and _sound_alike(a[2], b[0])
            for compared, part in ((first, 0), (last, 2)):
                if Grade.SIMILAR <= compared.grades[pair] <= Grade.DIFFERENT:
                    if swapped or _sound_alike(a[part], b[part]):
                        compared.grades[pair] = Grade.VARIANT
                    elif unknown:
                        compared.grades[pair] = Grade.MISSING


_READ = (Column.texts_of, Column.details_of)


def _is_foreign(column: Column, left: Indexes, right: Indexes) -> Flags:
    """Whether either record of each pair has this name in other than Latin letters."""
    foreign = np.array([bool(spelling and spelling.script) for spelling in column.details])
    return np.asarray(foreign[column.detail_codes[left]] | foreign[column.detail_codes[right]])


def _script(given: Spelling | None, family: Spelling | None) -> str:
    return (given.script if given else "") or (family.script if family else "")


def _written(spelling: Spelling | None) -> str:
    return spelling.written if spelling else ""


def _sound_alike(a: str, b: str) -> bool:
    one, two = consonants(a), consonants(b)
    # The Arabic article is often left out in Latin letters.
    if len(one) != len(two) and min(len(one), len(two)) > 1:
        one, two = one.removeprefix("l"), two.removeprefix("l")
    return bool(a and b) and one == two and (bool(one) or a[0] == b[0] or a[-1] == b[-1])


def _unswap(table: "Table", first: Compared, last: Compared) -> Indexes:
    """Where neither name agrees but they do crosswise, keep the crosswise grades."""
    doubtful = np.flatnonzero((first.grades >= Grade.SIMILAR) & (last.grades >= Grade.SIMILAR))
    vocabulary = table.columns["last_name"][0].vocabulary
    one = graded("first_name", vocabulary, first.left[doubtful], last.right[doubtful])
    two = graded("first_name", vocabulary, last.left[doubtful], first.right[doubtful])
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
