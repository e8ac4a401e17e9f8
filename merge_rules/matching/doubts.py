"""What keeps a pair from being certain.

A certain set merges with nobody looking, so a high score is not enough. These safeguards are fixed:
nothing learnt from a table loosens them.
"""

import numpy as np

from merge_rules.marking import gettext_noop as _
from merge_rules.matching.aspects import Grade
from merge_rules.matching.compare import Comparison
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.matching.statistics import Statistics, value_hashes
from merge_rules.matching.table import Table


class Facts:
    """Questions about all pairs at once. An aspect that is absent or weighs nothing is missing."""

    def __init__(self, table: Table, comparison: Comparison, statistics: Statistics) -> None:
        self.table, self.comparison, self.statistics = table, comparison, statistics
        #: The pair shares something that belongs to one person.
        self.own = self.are("email", Grade.SAME) | self.are("identifier", Grade.SAME)
        people = "last_name" in table.aspects
        names = ("first_name", "last_name") if people else ("company", "text")
        self.nameless = sum(map(self.holders, names)) == 0

    def are(self, kind: str, *grades: Grade) -> Flags:
        wanted = np.zeros(len(Grade), bool)
        wanted[list(grades)] = True
        found = np.zeros(len(self.comparison.left), bool)
        for name, aspect in self.table.aspects.items():
            if aspect.kind == kind and aspect.weight:
                found |= wanted[self.comparison.aspects[name].grades]
        return found

    def agree(self, kind: str) -> Flags:
        return self.are(kind, Grade.SAME, Grade.SHARED, Grade.VARIANT, Grade.TYPO)

    def differ(self, kind: str) -> Flags:
        return self.are(kind, Grade.SIMILAR, Grade.DIFFERENT)

    def holders(self, kind: str) -> Indexes:
        """How many values of this kind the pair has."""
        count = np.zeros(len(self.comparison.left), np.int32)
        for name, aspect in self.table.aspects.items():
            for column in self.table.columns[name] if aspect.kind == kind else ():
                count += column.codes[self.comparison.left] != 0
                count += column.codes[self.comparison.right] != 0
        return count

    def two_first_names(self) -> Flags:
        """One slip apart, yet other people bear each of them: Jayden and Jaylen."""
        found = self.are("first_name", Grade.TYPO)
        compared = self.comparison.aspects["first_name"]
        hashes = self.table.columns["first_name"][0].vocabulary.hashes
        for codes in (compared.left, compared.right):
            scopes = self.table.scopes[self.comparison.left[found]]
            values = value_hashes("name", scopes, hashes[codes[found]])
            found[found] = self.statistics.count(values) > 0
        return found


def doubts_about(facts: Facts) -> dict[str, Flags]:
    doubts = {
        _("The identifiers differ."): facts.are("identifier", Grade.TYPO, Grade.DIFFERENT),
        _("The dates of birth differ."): facts.differ("birthdate"),
    }
    return doubts | (_people(facts) if "last_name" in facts.table.aspects else _others(facts))


def _people(facts: Facts) -> dict[str, Flags]:
    own, first, last = facts.own, facts.agree("first_name"), facts.agree("last_name")
    born, mobile = facts.are("birthdate", Grade.SAME), facts.are("phone", Grade.SAME)
    placed = facts.agree("phone") | facts.agree("street")
    # Last names change. A first name is all that tells twins apart, and spouses share addresses.
    named = (first & (last | own | (born & placed))) | (facts.nameless & own)
    named |= own & last & facts.are("first_name", Grade.INITIAL)
    named |= own & (born | mobile) & ~facts.differ("first_name") & ~facts.differ("last_name")
    contradicted = facts.differ("email") | facts.are("birthdate", Grade.TYPO)
    return {
        _("The names do not fully agree."): ~named,
        _("The middle names differ."): facts.differ("middle_name"),
        _("They may be siblings."): facts.two_first_names() & ~own & ~mobile,
        _("They may be parent and child."): (facts.holders("suffix") == 1) & ~own & ~born,
        _("They may be namesakes."): ~(own | born | mobile) & (~placed | contradicted),
    }


def _others(facts: Facts) -> dict[str, Flags]:
    backed = facts.own | facts.are("street", Grade.SAME) | facts.are("website", Grade.SAME)
    backed |= facts.are("phone", Grade.SAME, Grade.SHARED) | facts.are("email", Grade.SHARED)
    named = facts.are("company", Grade.SAME, Grade.TYPO) | facts.are("text", Grade.SAME, Grade.TYPO)
    differ = facts.differ("company") | facts.differ("text")
    return {
        _("The names do not fully agree."): differ | ~(named | facts.own),
        _("They may be two branches."): facts.differ("street")
        & ~facts.are("identifier", Grade.SAME),
        _("No contact detail or identifier agrees."): ~backed,
    }
