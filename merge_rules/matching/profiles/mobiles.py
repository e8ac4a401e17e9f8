"""Which of a pair's numbers are mobiles: by their numbering plan, or else by their field."""

import numpy as np

from merge_rules.matching.aspects import (
    SHARED,
    TYPO,
    VARIANT,
)
from merge_rules.matching.columns import ValueColumn
from merge_rules.matching.compare import is_shared
from merge_rules.matching.facts import Facts
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.phones import Phone, line_type

_LEFT, _RIGHT = 0, 1
_MAY_BE_MOBILE = ("mobile", "")


class Mobiles:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.records = (facts.left, facts.right)
        self.crosswise = facts.crosswise("phone")
        self.countries = facts.table.columns.get("country", [])[:1]
        self.columns = facts.columns("phone")
        #: For each side, by field: the pairs in which the other record has that number too.
        self._matched: tuple[dict[str, Flags], ...] = ({}, {})
        for one, two, grades in self.crosswise:
            alike = self._alike(one, two, grades)
            for matched, column in zip(self._matched, (one, two), strict=True):
                earlier = matched.get(column.field)
                matched[column.field] = alike if earlier is None else alike | earlier

    def same(self, wanted: Flags) -> Flags:
        """Those of the wanted pairs that share a mobile number which nobody else uses."""
        facts, found = self.facts, self.facts.none()
        wanted = wanted & facts.wanted
        for one, two, grades in self.crosswise:
            if not len(at := (wanted & ~found & (grades <= SHARED)).nonzero()[0]):
                continue
            # Someone with a mobile of their own may give a relative's as their home number.
            for side, column in ((_LEFT, one), (_RIGHT, two)):
                if column.kind != "mobile":
                    at = at[~self._has_another(side, at)]
            left, right = facts.left[at], facts.right[at]
            types = zip(self._types(one, left), self._types(two, right), strict=True)
            by_field = "mobile" in (one.kind, two.kind)
            mobile = [
                a in _MAY_BE_MOBILE and b in _MAY_BE_MOBILE and (by_field or "mobile" in (a, b))
                for a, b in types
            ]
            if any(mobile):
                shared = is_shared(facts.table, facts.statistics, "phone", left, one.codes[left])
                found[at] = np.array(mobile) & ~shared
        return found

    def differ(self) -> Flags:
        """Each record has a mobile number that the other lacks."""
        found, (at,) = self.facts.none(), self.facts.wanted.nonzero()
        if self.crosswise:
            possible = np.zeros(len(at), bool)
            for column in self.columns:
                possible |= self._unmatched(_RIGHT, column, at)
            at = at[possible]
            for side in (_LEFT, _RIGHT):
                at = at[self._has_another(side, at)]
            found[at] = True
        return found

    def _unmatched(self, side: int, column: ValueColumn, at: Indexes) -> Flags:
        """For these pairs, whether this side has a number in the column that the other lacks."""
        filled: Flags = column.codes[self.records[side][at]].astype(bool)
        matched = self._matched[side].get(column.field)
        return filled if matched is None else filled & ~matched[at]

    def _has_another(self, side: int, at: Indexes) -> Flags:
        """For these pairs, whether this side has a mobile that the other lacks."""
        found = np.zeros(len(at), bool)
        for column in self.columns if len(at) else ():
            if len(own := self._unmatched(side, column, at).nonzero()[0]):
                accepted = _MAY_BE_MOBILE if column.kind == "mobile" else ("mobile",)
                types = self._types(column, self.records[side][at[own]])
                found[own] |= [kind in accepted for kind in types]
        return found

    def _alike(self, one: ValueColumn, two: ValueColumn, grades: Indexes) -> Flags:
        """A slip passes, but not at the end: a family's numbers often run in sequence."""
        found = np.asarray(grades <= VARIANT)
        if len(at := (grades == TYPO).nonzero()[0]):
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
