"""The parts of matching that depend on what a record is, as they are for things in general."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from jellyfish import metaphone

from merge_rules.matching import emails, hashing, normalise
from merge_rules.matching.aspects import DEFAULTS, Aspect, Grade, define
from merge_rules.matching.columns import ValueColumn
from merge_rules.matching.compare import Compared, PairComparison, graded
from merge_rules.matching.facts import Doubts, Facts, Reasons
from merge_rules.matching.hashing import Flags, Hashes, Indexes
from merge_rules.matching.keys import Key, anchored, first_letters, key
from merge_rules.matching.normalise import Reader
from merge_rules.matching.rules import Confidence, FieldRule, MatchRules
from merge_rules.matching.statistics import Statistics
from merge_rules.translation import gettext_noop as _

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

NAMES_DIFFER = _("The names do not fully agree.")
_PER_FIELD = ("identifier", "text", "value")


class Profile:
    """Things, such as products, which a text or an identifier names. Other profiles extend it."""

    name = "thing"
    #: The kinds that name a record.
    name_kinds: tuple[str, ...] = ("text",)
    #: Records with one name and one value of any of these kinds are counted as one.
    details: tuple[str, ...] = ("identifier", "email", "phone", "website", "street")
    #: The kinds in which two records can differ so much that no third one may join them.
    clash_kinds: tuple[str, ...] = ("birthdate", "identifier")
    #: The aspects whose values belong to one holder, unless the table shows otherwise.
    shareable: tuple[str, ...] = ()
    readers: Mapping[str, Reader] = normalise.READERS
    #: The aspects that a kind of field feeds, if not just its own.
    feeds: Mapping[str, tuple[str, ...]] = {
        "mobile": ("phone",),
        "email": ("email", "email_domain"),
        "salutation": ("gender",),
        "former_name": (),
    }
    defaults: Mapping[str, Aspect] = DEFAULTS | {
        "text": define("text", same=(0.8, 2e-5), variant=(0.08, 2e-4), typo=(0.08, 2e-5)),
        "website": replace(DEFAULTS["website"], household=0.02, workplace=0.02),
        "phone": replace(DEFAULTS["phone"], household=0.02, workplace=0.02),
    }

    def aspects(self, rules: MatchRules) -> dict[str, Aspect]:
        found: dict[str, Aspect] = {}
        for rule in rules.fields:
            for kind in self.feeds.get(rule.kind, (rule.kind,)):
                self._add(found, kind, rule)
        return found

    def _add(self, found: dict[str, Aspect], kind: str, rule: FieldRule) -> None:
        name = f"{kind}:{rule.field}" if kind in _PER_FIELD else kind
        aspect = found.get(name) or replace(self.defaults[kind], name=name)
        found[name] = replace(aspect, rules=(*aspect.rules, rule))

    def email_domain(self, address: str) -> str:
        return emails.work_domain(address)

    # Counting and blocking

    def name_hashes(self, table: "RecordTable") -> Hashes:
        """A hash of each record's scope and name, or 0 if it has no name."""
        names = np.zeros(len(table), np.uint64)
        for column in table.columns_of(*self.name_kinds):
            names = names + column.hashes
        return np.where(names != 0, hashing.mix(table.scopes, names), np.uint64(0))

    def holders(self, table: "RecordTable") -> Hashes:
        """A hash that is equal for most copies of a record, and differs for most others."""
        return self.name_hashes(table)

    def other_counts(self, table: "RecordTable") -> Iterator[tuple[Hashes, Hashes]]:
        """More hashes for a scan to count, each once for every different holder beside it."""
        return iter(())

    def initials(self, table: "RecordTable") -> Hashes:
        """In a large block, only records whose initials are equal or 0 are compared."""
        return np.zeros(len(table), np.uint64)

    def keys(self, table: "RecordTable") -> Iterator[list[Key]]:
        """The families of keys that are made from a record's name."""
        for name, aspect in table.aspects.items():
            if aspect.kind in ("company", "text"):
                columns = table.columns[name]
                for family, reduce in (("start", _start), ("sound", _sound)):
                    yield [key(f"{name} {family}", c.reduced(reduce)) for c in columns]
                starts = [column.reduced(first_letters) for column in columns]
                yield from anchored(table, ("postal_code", "city"), starts)

    # Comparing

    def grade(
        self,
        table: "RecordTable",
        statistics: Statistics,
        kind: str,
        columns: tuple[ValueColumn, ValueColumn],
        left: Indexes,
        right: Indexes,
    ) -> Compared:
        """Grade one column of the left records against one of the right records."""
        one, two = columns
        return graded(kind, one.vocabulary, one.codes[left], two.codes[right])

    def regrade(self, table: "RecordTable", comparison: PairComparison) -> None:
        """Correct the grades that depend on more than one aspect."""

    # Judging

    def floors(self, facts: Facts) -> dict[Confidence, Flags]:
        """The pairs that have at least each confidence, whatever their score."""
        return {}

    def vetoes(self, facts: Facts) -> Reasons:
        """The pairs that are no match, unless an exact rule or a floor says that they are."""
        return {}

    def safeguards(self, facts: Facts) -> Doubts:
        own = facts.are("email", Grade.SAME) | facts.same("identifier")
        backed = own | facts.any_of(map(facts.same, ("street", "website", "phone", "email")))
        return Doubts(
            conflicts=self.common_conflicts(facts)
            | {
                NAMES_DIFFER: facts.differ("text"),
                _("The addresses differ."): facts.differ("street") & ~facts.same("identifier"),
            },
            gaps={
                NAMES_DIFFER: ~(facts.are("text", Grade.SAME, Grade.TYPO) | own),
                _("No contact detail or identifier agrees."): ~backed,
            },
            proven=own & (facts.holders("text") == 0),
        )

    def common_conflicts(self, facts: Facts) -> Reasons:
        unequal = (Grade.TYPO, Grade.SIMILAR, Grade.DIFFERENT)
        return {
            _("The identifiers differ."): facts.are("identifier", *unequal),
            _("The dates of birth differ."): facts.are("birthdate", *unequal),
            _("They are in different flats or suites."): facts.units_differ(),
        }


def _start(name: str) -> str:
    return name.replace(" ", "")[:6]


def _sound(name: str) -> str:
    return metaphone(name.replace(" ", ""))
