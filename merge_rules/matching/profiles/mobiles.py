"""Which of a pair's numbers are mobiles: by their numbering plan, or else by their field."""

import numpy as np

from merge_rules.matching.aspects import Grade
from merge_rules.matching.columns import ValueColumn
from merge_rules.matching.compare import is_shared
from merge_rules.matching.facts import Facts
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.phones import Phone, line_type

_LEFT, _RIGHT = 0, 1


class Mobiles:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.records = (facts.left, facts.right)
        self.crosswise = facts.crosswise("phone")
        self.countries = facts.table.columns.get("country", [])[:1]
        alike = [(one, two, self._alike(one, two, grades)) for one, two, grades in self.crosswise]
        #: For each side and column, the pairs in which the other record lacks that number.
        self.unmatched = [
            [
                (
                    column,
                    (column.codes[records] != 0)
                    & ~facts.any_of(each[2] for each in alike if each[side] is column),
                )
                for column in facts.columns("phone")
            ]
            for side, records in enumerate(self.records)
        ]

    def same(self, wanted: Flags) -> Flags:
        """Those of the wanted pairs that share a mobile number which nobody else uses."""
        facts, found = self.facts, self.facts.none()
        for one, two, grades in self.crosswise:
            equal = wanted & ~found & (grades <= Grade.SHARED)
            # Someone with a mobile of their own may give a relative's as their home number.
            for side, column in ((_LEFT, one), (_RIGHT, two)):
                if column.kind != "mobile":
                    equal &= ~self._has_another(side, equal)
            (at,) = np.nonzero(equal)
            if not len(at):
                continue
            left, right = facts.left[at], facts.right[at]
            types = np.array([self._types(one, left), self._types(two, right)])
            mobile = (types == "mobile").any(axis=0) | ("mobile" in (one.kind, two.kind))
            mobile &= np.isin(types, ("mobile", "")).all(axis=0)
            shared = is_shared(facts.table, facts.statistics, "phone", left, one.codes[left])
            found[at] = mobile & ~shared
        return found

    def differ(self) -> Flags:
        """Each record has a mobile number that the other lacks."""
        possible = self.facts.any_of(pairs for _, pairs in self.unmatched[_RIGHT])
        return self._has_another(_RIGHT, self._has_another(_LEFT, possible))

    def _has_another(self, side: int, wanted: Flags) -> Flags:
        """Those of the wanted pairs in which this side has a mobile that the other lacks."""
        found = self.facts.none()
        for column, pairs in self.unmatched[side]:
            if len(at := np.flatnonzero(pairs & wanted)):
                accepted = ("mobile", "") if column.kind == "mobile" else ("mobile",)
                found[at] |= np.isin(self._types(column, self.records[side][at]), accepted)
        return found

    def _alike(self, one: ValueColumn, two: ValueColumn, grades: Indexes) -> Flags:
        """A slip passes, but not at the end: a family's numbers often run in sequence."""
        found = np.asarray(grades <= Grade.VARIANT)
        if len(at := np.flatnonzero(grades == Grade.TYPO)):
            left, right = one.texts_of(self.facts.left[at]), two.texts_of(self.facts.right[at])
            found[at] = [a[:-2] != b[:-2] for a, b in zip(left, right, strict=True)]
        return found

    def _types(self, column: ValueColumn, records: Indexes) -> list[str]:
        countries = self.countries[0].texts_of(records) if self.countries else [""] * len(records)
        numbers, details = column.texts_of(records), column.details_of(records)
        return list(map(_line_type, numbers, details, countries))


def _line_type(national: str, detail: tuple[str, str, str] | None, country: str) -> str:
    code, extension, trunk = detail or ("", "", "")
    if trunk == "1":
        # `normalise.phone` took off a 1, which outside North America is part of the number.
        trunk = ""
        national = national if not code and country in ("", "us", "ca") else f"1{national}"
    unknown = code == "1" or (not code and country in ("", "us"))
    if unknown and national[0] != "8" and not extension:
        return ""
    return line_type(Phone(code, national, extension, trunk), country)
