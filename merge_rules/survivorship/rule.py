"""A parsed rule, and the parsed document that holds it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .criteria import Criterion
from .filters import Filter
from .safeguards import Safeguards
from .transforming import Derived, Standardise
from .values import Key
from .vocabulary import PICKS
from .wording import reading_back
from .wording.phrases import Phrases


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Rule:
    """How some fields are decided. The default is a rule with no fields and no index."""

    index: int | None
    name: str  # Empty if the document gives none.
    strategy: str
    fields: tuple[str, ...]
    decides: tuple[str, ...]  # The fields that no earlier rule names.
    is_group: bool
    where: tuple[Filter, ...]
    priority: tuple[Criterion, ...]
    spill_to: str | None
    allow_empty: bool
    hold_if_different: bool
    compare: str
    condition: str
    delimiter: str
    split: bool
    ignore_case: bool
    overflow: str
    if_none_pass: str
    key: Key = field(repr=False)
    phrases: Phrases = field(repr=False)
    #: The reasons that have been put into words so far. A bulk merge repeats the same few.
    sentences: dict[Hashable, str] = field(default_factory=dict, init=False, repr=False)

    def describe(self) -> str:
        """The rule read back as one plain sentence."""
        return reading_back.describe(self)


@dataclass(frozen=True, kw_only=True, eq=False)
class Document:
    """A whole rule document, known to be well formed."""

    survivor: tuple[Criterion, ...]
    tags: Mapping[str, tuple[str, ...]]
    where: tuple[Filter, ...]
    default: Rule
    rules: tuple[Rule, ...]
    deciders: Mapping[str, Rule]  # The rule for each field that is not left to the default.
    standardise: tuple[Standardise, ...]
    derived: Mapping[str, Derived]
    phrases: Phrases
    safeguards: Safeguards

    @cached_property
    def spilling(self) -> list[Rule]:
        """The rules that move a losing value into another field."""
        return [rule for rule in self.rules if rule.spill_to]

    @cached_property
    def written(self) -> dict[str, None]:
        """Every field that a rule decides or spills into, in order."""
        return dict.fromkeys([*self.deciders, *(str(rule.spill_to) for rule in self.spilling)])

    @cached_property
    def grouped(self) -> frozenset[str]:
        """The fields that are decided together with others."""
        return frozenset(name for name, rule in self.deciders.items() if rule.is_group)

    @cached_property
    def unfiltered(self) -> frozenset[Rule]:
        """The rules in which every record takes part, whatever the document's `where` says."""
        consent = self.safeguards.consent.keys()
        return frozenset(
            rule
            for rule in (self.default, *self.rules)
            if rule.strategy in ("do_not_merge", "any_true")
            or (rule.decides and consent >= set(rule.decides))
        )

    @cached_property
    def ranks_like(self) -> dict[Rule, Rule]:
        """For each rule, the first one that filters and ranks the records in the same way."""
        first: dict[Hashable, Rule] = {}
        alike = {}
        for rule in (self.default, *self.rules):
            criteria = tuple((c.by, c.field, c.listed) for c in rule.priority)
            key = rule.key if any(c.by == "most_common" for c in rule.priority) else None
            unfiltered = bool(self.where) and rule in self.unfiltered
            way = rule if rule.where else (criteria, key, unfiltered, rule.strategy in PICKS)
            alike[rule] = first.setdefault(way, rule)
        return alike

    @cached_property
    def standardised(self) -> list[tuple[Standardise, str]]:
        """Each entry with each of its fields, in order, leaving out those that are not merged."""
        return [
            (entry, name)
            for entry in self.standardise
            for name in entry.fields
            if self.deciders.get(name, self.default).strategy != "do_not_merge"
            and name not in self.safeguards.verbatim
        ]

    @cached_property
    def derived_tests(self) -> dict[Rule, list[Filter]]:
        """For each rule, its own and the document's tests that read a derived column."""
        return {
            rule: [
                test
                for test in (*self.where, *rule.where)
                if not self.derived.keys().isdisjoint(test.fields())
            ]
            for rule in (self.default, *self.rules)
        }
