"""Displaying a draft: a card for each part, and the table of which rule decides each field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from django.core.paginator import Page, Paginator
from django.utils.translation import gettext as _

import merge_rules
from crm_merge.admin.rules import built_in, rule_labels, transform_parts
from crm_merge.admin.rules.draft import Part, RuleDraft
from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.admin.rules.rule_warnings import Advice, advice_for, unmerged_advice
from crm_merge.admin.rules.validation import DraftValidator
from crm_merge.models import RuleVersion
from crm_merge.rules.built_in import BuiltInRule, rules_for
from crm_merge.rules.documents import parse_rules
from crm_merge.rules.overruled import overruled_by_rules
from merge_rules.survivorship.rule import Rule

CHIPS = 24
#: A heading names this many fields.
NAMED = 3
PAGE = 100
BUILT_IN = "built-in"


@dataclass(frozen=True, slots=True, kw_only=True)
class Chip:
    label: str
    missing: bool
    withheld: bool
    #: The number of the earlier rule that takes this field.
    taken_by: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Card:
    key: str
    title: str
    #: The title without a rule's number.
    heading: str
    index: int | None = None
    strategy: str = ""
    tag: str = ""
    sentence: str = ""
    chips: list[Chip] = field(default_factory=list)
    more: int = 0
    faults: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldRow:
    name: str
    label: str
    kind: str
    #: None if nothing decides the field.
    card: Card | None
    is_standardised: bool


class Cards:
    def __init__(self, draft: RuleDraft, field_choices: FieldChoices) -> None:
        self.draft = draft
        self.field_choices = field_choices = field_choices.with_derived(draft)
        self.rule_index = draft.rule_index()
        self._validator = DraftValidator(draft, field_choices)
        self.document = draft.document()
        self._parsed = [self._parse_rule(index) for index in range(len(draft.rules))]
        self.overruled = overruled_by_rules(
            field_choices.layout, filter(None, self._parsed), draft.parts["default"]["strategy"]
        )
        self.by_key = {key: self._card(key, part) for key, part in draft.items()}

    @classmethod
    def of(cls, version: RuleVersion, field_choices: FieldChoices) -> "Cards":
        return cls(RuleDraft.of(version.document, name=version.name, active=False), field_choices)

    @cached_property
    def rules(self) -> list[Card]:
        return [card for key, card in self.by_key.items() if key.startswith("rule-")]

    @cached_property
    def tags(self) -> list[Card]:
        return [card for key, card in self.by_key.items() if key.startswith("tag-")]

    @cached_property
    def standardise(self) -> list[Card]:
        return [card for key, card in self.by_key.items() if key.startswith("standardise-")]

    @cached_property
    def derived(self) -> list[Card]:
        return [card for key, card in self.by_key.items() if key.startswith("derived-")]

    @cached_property
    def definitions(self) -> dict[str, Part]:
        """Each derived column as a document writes it, by its key."""
        named = self.draft.with_names().derived
        return {column["column"]: transform_parts.write_derived(column) for column in named}

    @cached_property
    def with_errors(self) -> list[Card]:
        return [card for card in self.by_key.values() if card.faults]

    @cached_property
    def built_in_sections(self) -> list[built_in.Section]:
        return built_in.sections(self.field_choices, self.overruled)

    @cached_property
    def _built_in_by_field(self) -> dict[str, BuiltInRule]:
        rules = rules_for(self.field_choices.layout, self.draft.parts["default"], self.rule_index)
        return {name: rule for rule in rules for name in rule.fields}

    def card_for_field(self, name: str) -> Card | None:
        """Return the card that decides a field. Automatic timestamps need an explicit rule."""
        column = self.field_choices.columns.get(name)
        if name in self.rule_index:
            return self.rules[self.rule_index[name]]
        if rule := self._built_in_by_field.get(name):
            title, text = _("Built-in rule"), rule.sentence
            if rule.kind == "own":
                text = self._sentence({"rules": [rule.rule]}, _SENTENCES["rule"]) or text
            return Card(key=BUILT_IN, title=title, heading=title, strategy=text, sentence=text)
        return (
            self.by_key["default"] if column and not column.read_only | column.automatic else None
        )

    def field_page(self) -> Page[FieldRow]:
        field_choices, draft = self.field_choices, self.draft
        stepped = {name for entry in draft.standardise for name in draft.fields_of(entry)}
        names = [n for n, c in field_choices.columns.items() if c.is_stored]
        rows = [
            FieldRow(
                name="" if field_choices.columns[name].read_only else name,
                label=field_choices.label(name),
                kind=str(rule_labels.KINDS[field_choices.kind(name)]),
                card=self.card_for_field(name),
                is_standardised=name in stepped and not draft.is_unmerged(name, self.rule_index),
            )
            for name in field_choices.matching(names, self.draft.find)
        ]
        return Paginator(rows, PAGE).get_page(self.draft.page)

    def _card(self, key: str, part: Part) -> Card:
        title, (kind, _dash, number) = self.draft.title(key), key.partition("-")
        if kind == "rule":
            return self._rule_card(int(number), part)
        details: dict[str, Any] = {"faults": self._validator.errors(part, ())}
        if kind == "standardise":
            return self._standardise_card(int(number), part, details["faults"])
        if kind == "derived":
            return self._derived_card(key, part, details["faults"])
        if kind == "tag":
            details |= self._chips(part["fields"], None)
        else:
            details["sentence"] = self._sentence(
                {key: self.document[key]} if key in self.document else {}, _SENTENCES[key]
            )
        if kind == "default":
            details["strategy"] = rule_labels.STRATEGIES[part["strategy"]]
        return Card(key=key, title=title, heading=title, **details)

    def _standardise_card(self, index: int, entry: Part, faults: list[str]) -> Card:
        fields, tag = self.draft.fields_of(entry), self.draft.tag_of(entry)
        name = tag["name"] if tag else self._some_labels(fields)
        alone = {"fields": fields, "steps": self.document["standardise"][index]["steps"]}
        unmerged = [field for field in fields if self.draft.is_unmerged(field, self.rule_index)]
        return Card(
            key=f"standardise-{index}",
            title=rule_labels.standardise_title(index, name),
            heading=name or _("New standardising"),
            tag=tag["name"] if tag else "",
            sentence=self._sentence({"standardise": [alone]}, _SENTENCES["standardise"]),
            faults=faults,
            advice=unmerged_advice(self._some_labels(unmerged)),
            **(self._chips(fields, None) if len(fields) > NAMED else {}),
        )

    def _derived_card(self, key: str, column: Part, faults: list[str]) -> Card:
        alone = {"derived": {column["name"]: self.definitions[column["column"]]}}
        return Card(
            key=key,
            title=self.draft.title(key),
            heading=column["name"] or self.draft.title(key),
            strategy=str(rule_labels.KINDS[self.field_choices.kind(column["column"])]),
            sentence=self._sentence(alone, _SENTENCES["derived"]),
            faults=faults,
        )

    def _some_labels(self, fields: Sequence[str]) -> str:
        labels = ", ".join(map(self.field_choices.label, fields[:NAMED]))
        return labels + ("…" if fields[NAMED:] else "")

    def _decided_by(self, index: int) -> list[str]:
        fields = self.draft.fields_of(self.draft.rules[index])
        return [name for name in fields if self.rule_index[name] == index]

    def _parse_rule(self, index: int) -> Rule | None:
        """Parse one rule, or return None if it is unfinished or decides no field."""
        written = {k: v for k, v in self.document["rules"][index].items() if k != "tag"}
        alone = {"rules": [written | {"fields": self._decided_by(index)}]}
        try:
            return replace(parse_rules(self.field_choices.layout, alone).rules[0], index=index)
        except merge_rules.InvalidRules:
            return None

    def _rule_card(self, index: int, rule: Part) -> Card:
        fields, tag = self.draft.fields_of(rule), self.draft.tag_of(rule)
        decides, parsed = self._decided_by(index), self._parsed[index]
        overruled = (found for found in self.overruled if found.rules[0] == index + 1)
        advice = advice_for(rule, decides, overruled, self.field_choices)
        applies = any(name not in self.field_choices.withheld for name in decides)
        if fields and not decides:
            advice = [Advice(_("Earlier rules take all its fields. Move it up, or remove it."))]
        name = rule["name"] or (tag["name"] if tag else self._some_labels(fields))
        return Card(
            key=f"rule-{index}",
            title=rule_labels.rule_title(index, name),
            heading=name or _("New rule"),
            index=index,
            strategy=str(rule_labels.STRATEGIES[rule["strategy"]]),
            tag=tag["name"] if tag else "",
            sentence=parsed.describe() if parsed and applies else "",
            faults=self._validator.errors(rule, decides),
            advice=advice,
            **self._chips(fields, index),
        )

    def _sentence(self, document: Part, describe: Callable[[merge_rules.RuleSet], str]) -> str:
        """Describe a part in one sentence, or return "" if it is unfinished."""
        try:
            return describe(parse_rules(self.field_choices.layout, document))
        except merge_rules.InvalidRules:
            return ""

    def _chips(self, fields: Sequence[str], index: int | None) -> dict[str, Any]:
        chips = [
            Chip(
                label=self.field_choices.label(name),
                missing=not self.field_choices.exists(name),
                withheld=name in self.field_choices.withheld,
                taken_by=None
                if index in (None, self.rule_index.get(name))
                else self.rule_index[name] + 1,
            )
            for name in fields
        ]
        if len(chips) > CHIPS:
            chips.sort(key=lambda chip: (not chip.missing, not chip.taken_by))
        return {"chips": chips[:CHIPS], "more": max(len(chips) - CHIPS, 0)}


_SENTENCES: dict[str, Callable[[merge_rules.RuleSet], str]] = {
    "survivor": merge_rules.RuleSet.describe_survivor,
    "where": merge_rules.RuleSet.describe_where,
    "rule": lambda parsed: parsed.rules[0].describe(),
    "standardise": lambda parsed: parsed.describe_standardise()[0],
    "derived": lambda parsed: "".join(parsed.describe_derived().values()),
    "default": lambda parsed: parsed.default.describe(),
}
