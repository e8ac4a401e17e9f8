"""Questions about many compared pairs at once, for the safeguards to ask."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from merge_rules.matching.aspects import (
    DIFFERENT,
    SAME,
    SHARED,
    SIMILAR,
    TYPO,
    VARIANT,
    Grade,
)
from merge_rules.matching.columns import Objects, ValueColumn
from merge_rules.matching.compare import PairComparison
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.matching.statistics import Statistics

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

#: Sentences, each with the pairs that it is true of.
Reasons = dict[str, Flags]


@cache
def _chosen(grades: tuple[int, ...]) -> Flags:
    return np.array([grade in grades for grade in Grade])


_SAME, _DIFFER = _chosen((SAME, SHARED)), _chosen((SIMILAR, DIFFERENT))
_AGREE = _chosen((SAME, SHARED, VARIANT, TYPO))


@dataclass(frozen=True, slots=True, kw_only=True)
class Doubts:
    """What keeps pairs from being certain. Nothing learnt from a table loosens these.

    A certain set merges with nobody looking, so a high score is not enough.
    """

    #: What speaks against a pair. No set that has such a pair in it is certain.
    conflicts: Reasons = field(default_factory=dict)
    #: What a pair lacks. Its records can still be in a certain set, through a third record.
    gaps: Reasons = field(default_factory=dict)
    #: Pairs that are certain if they are likely, and have no conflict or gap.
    proven: Flags | None = None
    #: Pairs of which one is left out of the other's certain set, so that the set stays certain.
    separate: Flags | None = None


class Facts:
    """An aspect that is absent or weighs nothing is missing."""

    def __init__(
        self, table: "RecordTable", comparison: PairComparison, statistics: Statistics
    ) -> None:
        self.table, self.comparison, self.statistics = table, comparison, statistics
        self.left, self.right = comparison.left, comparison.right
        self.sides, self._size = np.array([self.left, self.right]), len(self.left)
        #: The pairs whose answers will be read. Slow questions are not asked of the others.
        self.wanted: Flags = ~self.none()
        self._holders: dict[tuple[str, ...], Indexes] = {}
        self._by_kind: dict[str, list[str]] = {}
        self._grades: dict[str, list[Indexes]] = {}
        for name, aspect in table.aspects.items():
            if aspect.weight:
                self._by_kind.setdefault(aspect.kind, []).append(name)
                self._grades.setdefault(aspect.kind, []).append(comparison.aspects[name].grades)

    def none(self) -> Flags:
        return np.zeros(self._size, bool)

    def any_of(self, flags: Iterable[Flags]) -> Flags:
        found = np.zeros(self._size, bool)
        for some in flags:
            found |= some
        return found

    def are(self, kind: str, *grades: int) -> Flags:
        return self._has(kind, _chosen(grades))

    def same(self, kind: str) -> Flags:
        return self._has(kind, _SAME)

    def agree(self, kind: str) -> Flags:
        return self._has(kind, _AGREE)

    def differ(self, kind: str) -> Flags:
        return self._has(kind, _DIFFER)

    def _has(self, kind: str, chosen: Flags) -> Flags:
        """The pairs that have a chosen grade in any aspect of this kind."""
        if not (grades := self._grades.get(kind)):
            return np.zeros(self._size, bool)
        return chosen.take(grades[0]) if len(grades) == 1 else self.any_of(map(chosen.take, grades))

    def columns(self, *kinds: str) -> list[ValueColumn]:
        return [
            column
            for name in chain.from_iterable(map(self._names, kinds))
            for column in self.table.columns[name]
            if column.field not in self.table.aspects[name].muted
        ]

    def crosswise(self, kind: str) -> list[tuple[ValueColumn, ValueColumn, Indexes]]:
        return [each for n in self._names(kind) for each in self.comparison.aspects[n].crosswise]

    def _names(self, kind: str) -> list[str]:
        return self._by_kind.get(kind, [])

    def holders(self, *kinds: str) -> Indexes:
        """How many of the pair's two records have a value of any of these kinds."""
        if kinds not in self._holders:
            filled = np.zeros(self.sides.shape, bool)
            for column in self.table.columns_of(*kinds):
                filled |= column.codes[self.sides].astype(bool)
            counts = filled.view(np.int8)
            self._holders[kinds] = counts[0] + counts[1]
        return self._holders[kinds]

    def with_details(self, columns: Iterable[ValueColumn]) -> Flags:
        """Two rows: whether the left and the right record has a detail in any of the columns."""
        found = np.zeros(self.sides.shape, bool)
        for column in columns:
            if len(column.details) > 1:
                found |= column.detail_codes[self.sides].astype(bool)
        return found

    def where(
        self, pairs: Flags, test: Callable[..., Any], *columns: ValueColumn, details: bool = False
    ) -> Flags:
        """Those of these pairs that pass a test in Python.

        The test is given the left and the right record's value of each column, or its detail.
        """
        found = pairs & self.wanted
        (at,) = found.nonzero()
        if len(at):
            read = ValueColumn.details_of if details else ValueColumn.texts_of
            sides = (self.left[at], self.right[at])
            values: list[Objects] = [read(column, side) for column in columns for side in sides]
            found[at] = list(map(bool, map(test, *values)))
        return found

    def units_differ(self) -> Flags:
        """One building, but two flats or suites."""
        columns = self.columns("street", "unit")
        if all(len(column.details) == 1 for column in columns):
            return self.none()
        detailed = self.with_details(columns)
        both = detailed[0] & detailed[1] & self.agree("street")
        return self.where(both, _other_units, *columns, details=True)

    def extensions_differ(self) -> Flags:
        """One switchboard, but two extensions."""
        found = self.none()
        for one, two, grades in self.crosswise("phone"):
            if len(one.details) == 1 or len(two.details) == 1:
                continue
            both = np.logical_and(one.detail_codes[self.left], two.detail_codes[self.right])
            if not len(at := (both & (grades <= VARIANT)).nonzero()[0]):
                continue
            details = zip(
                one.details_of(self.left[at]), two.details_of(self.right[at]), strict=True
            )
            found[at] |= np.array([bool(a[1] and b[1] and a[1] != b[1]) for a, b in details], bool)
        return found


def _other_units(*units: str | None) -> bool:
    one, two = ("".join(dict.fromkeys(filter(None, units[side::2]))) for side in (0, 1))
    return one != two
