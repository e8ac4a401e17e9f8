"""Matching people."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from jellyfish import metaphone

from merge_rules.matching.aspects import (
    DEFAULTS,
    NAME_PARTS,
    SAME,
    VARIANT,
    Aspect,
)
from merge_rules.matching.compare import PairComparison
from merge_rules.matching.facts import Doubts, Facts, Reasons
from merge_rules.matching.hashing import Flags, Hashes
from merge_rules.matching.keys import Key, anchored, first_letter, first_letters, key
from merge_rules.matching.profiles import name_forms, person_safeguards
from merge_rules.matching.profiles.base import Profile
from merge_rules.matching.rules import Confidence, MatchRules
from merge_rules.translation import gettext_noop as _

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

_NONE = np.uint64(0)
_WITH_A_NAME = ("birthdate", "postal_code", "city", "company")


class PersonProfile(Profile):
    name = "person"
    name_kinds = ("first_name", "last_name")
    details = ("email", "phone", "birthdate", "street", "identifier")
    clash_kinds = ("first_name", "middle_name", "last_name", "gender", "birthdate", "identifier")
    shareable = ("email", "phone")
    feeds = {**Profile.feeds, "full_name": NAME_PARTS[:4]}
    defaults = DEFAULTS

    def aspects(self, rules: MatchRules) -> dict[str, Aspect]:
        found = super().aspects(rules)
        named = [rule for rule in rules.fields if rule.kind in (*self.name_kinds, "full_name")]
        for kind in NAME_PARTS:
            for rule in named if kind not in found else ():
                self._add(found, kind, replace(rule, kind=kind, must=""))
        return found

    def holders(self, table: "RecordTable") -> Hashes:
        """A person's initials, in either order."""
        (first,), (last,) = table.columns["first_name"], table.columns["last_name"]
        letters = first.vocabulary.reduced(first_letter)
        return np.where(
            first.filled & last.filled, letters[first.codes] + letters[last.codes], _NONE
        )

    def initials(self, table: "RecordTable") -> Hashes:
        """A bit for the first letter of each of a record's two names; none unless it has both."""
        (first,), (last,) = table.columns["first_name"], table.columns["last_name"]
        texts = first.vocabulary.texts
        bits = np.array([1 << ord(text[:1] or " ") % 64 for text in texts], np.uint64)
        return np.where(first.filled & last.filled, bits[first.codes] | bits[last.codes], _NONE)

    def keys(self, table: "RecordTable") -> Iterator[list[Key]]:
        (first,), (last,) = table.columns["first_name"], table.columns["last_name"]
        one, two = first.reduced(_sound), last.reduced(_sound)
        yield [key("name", np.minimum(one, two), np.maximum(one, two))]
        parts = [first.reduced(first_letters), last.reduced(first_letters)]
        yield from anchored(table, _WITH_A_NAME, parts)
        # The domain of a work address stands in for a missing company.
        employed = sum(column.codes for column in table.columns.get("company", ()))
        yield from anchored(table, ("email_domain",), [np.where(employed, _NONE, p) for p in parts])

    def regrade(self, table: "RecordTable", comparison: PairComparison) -> None:
        name_forms.regrade(table, comparison)

    def floors(self, facts: Facts) -> dict[Confidence, Flags]:
        # Two records that name no person, but one organisation with one of its details.
        nameless = facts.holders(*self.name_kinds) == 0
        office = facts.any_of(map(facts.same, ("email", "phone", "street", "website")))
        other = facts.any_of(map(facts.differ, ("email", "street", "job_title", "birthdate")))
        return {
            Confidence.POSSIBLE: facts.are("email", SAME, VARIANT),
            Confidence.LIKELY: nameless & facts.same("company") & office & ~other,
        }

    def vetoes(self, facts: Facts) -> Reasons:
        return {_("They are of different generations."): facts.differ("suffix")}

    def safeguards(self, facts: Facts) -> Doubts:
        found = person_safeguards.safeguards(facts)
        return replace(found, conflicts=self.common_conflicts(facts) | found.conflicts)


def _sound(name: str) -> str:
    return metaphone(name) or name
