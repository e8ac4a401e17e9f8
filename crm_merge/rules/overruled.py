"""Which built-in rules a document overrules, and whether their protection is lost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.libraries.choices import choices_of
from crm_merge.rules import built_in
from crm_merge.rules.built_in import BuiltInRule
from crm_merge.rules.documents import parse_rules
from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout
from crm_merge.schema.roles.consent import Consent
from crm_merge.storage.codec import digest
from merge_rules.survivorship.rule import Rule
from merge_rules.survivorship.vocabulary import DATES, JOINS, NUMBERS, PICKS


@dataclass(frozen=True, slots=True, kw_only=True)
class Overruled:
    """A built-in rule whose fields are named by a document's own rules."""

    built_in: BuiltInRule
    #: Those rules' numbers, counted from 1.
    rules: tuple[int, ...]
    #: What can go wrong, as a sentence. It is empty if those rules give the same protection.
    risk: str


def overruled_by(layout: Layout, document: Mapping[str, Any]) -> list[Overruled]:
    """The built-in rules that this document overrules, the risky first. Raises InvalidRules."""
    engine = parse_rules(layout, document)
    return overruled_by_rules(layout, engine.rules, engine.default.strategy)


def overruled_by_rules(layout: Layout, rules: Iterable[Rule], default: str) -> list[Overruled]:
    """Like `overruled_by`, for parsed rules, so that it works on an unfinished draft."""
    deciders = {name: rule for rule in rules for name in rule.decides}
    found = []
    for candidate in all_built_in(layout):
        if numbers := sorted({_number(deciders[n]) for n in candidate.fields if n in deciders}):
            columns = [layout.columns[name] for name in candidate.fields]
            risk = _risk(candidate, columns, deciders, default)
            said = risk % {"number": numbers[0], "name": candidate.name}
            found.append(Overruled(built_in=candidate, rules=tuple(numbers), risk=said))
    return sorted(found, key=lambda overruled: not overruled.risk)


def all_built_in(layout: Layout) -> list[BuiltInRule]:
    """The built-in rules under a document that names no field."""
    return built_in.rules_for(layout, {}, ())


def new_risks(
    layout: Layout, document: Mapping[str, Any], accepted: Iterable[Mapping[str, Any]]
) -> list[Overruled]:
    """The protections that this document gives up and that each `accepted` document keeps."""
    risks = [found for found in overruled_by(layout, document) if found.risk]
    for other in accepted if risks else ():
        known = {found.built_in.fields for found in overruled_by(layout, other) if found.risk}
        risks = [found for found in risks if found.built_in.fields not in known]
    return risks


def confirmation_for(risks: Iterable[Overruled]) -> str:
    """Return the token that a person sends back to accept exactly these risks."""
    return digest({"fields": sorted(list(found.built_in.fields) for found in risks)})


def _number(rule: Rule) -> int:
    return (rule.index or 0) + 1


def _risk(
    candidate: BuiltInRule, columns: Sequence[Column], deciders: Mapping[str, Rule], default: str
) -> str:
    if candidate.kind == "group":
        if _keeps_together(columns, deciders, default):
            return ""
        return _("Rule %(number)s can mix parts of %(name)s from different records.")
    column, rule = columns[0], deciders[columns[0].name]
    if (consent := column.role.consent) and not _keeps_refusal(rule, column, consent):
        return _("Rule %(number)s can lose a refusal in %(name)s.")
    if column.role.privilege and rule.strategy not in ("do_not_merge", "all_true"):
        return _("Rule %(number)s can give the surviving record rights through %(name)s.")
    return ""


def _keeps_together(columns: Sequence[Column], deciders: Mapping[str, Rule], default: str) -> bool:
    parts = {column.role.part and column.role.part.part for column in columns}
    if parts == {"amount", "currency"}:
        # Under any rule the currency follows its amount, or the merge is held.
        return True
    rules = {deciders.get(column.name) for column in columns}
    if all((rule.strategy if rule else default) == "do_not_merge" for rule in rules):
        return True
    return len(rules) == 1 and all(rule and rule.is_group for rule in rules)


def _keeps_refusal(rule: Rule, column: Column, consent: Consent) -> bool:
    """Whether any record's refusal is in the result, unless the merge is held for a person."""
    if rule.where or rule.condition != "always" or rule.is_group or rule.allow_empty:
        return False
    if rule.strategy == "do_not_merge":
        return False
    if consent.sense == "opt_out" and column.kind in DATES:
        # Every date is a refusal, and the remaining strategies never choose an empty value.
        return True
    if rule.hold_if_different and rule.strategy in (*PICKS, "any_true", "max", "min"):
        return True
    if rule.strategy in PICKS:
        return _ranks_refusals_first(rule, column, consent)
    if rule.strategy in JOINS:
        return consent.sense == "opt_out" and rule.overflow != "drop_values"
    keeping = {"opt_out": ("any_true", "max", "sum"), "opt_in": ("all_true", "min")}
    return rule.strategy in keeping.get(consent.sense, ())


def _ranks_refusals_first(rule: Rule, column: Column, consent: Consent) -> bool:
    first = rule.priority[0] if rule.priority else None
    if rule.strategy != "always_replace" or first is None or first.field != column.name:
        return False
    if first.listed is None:
        wanted = {"opt_out": "highest", "opt_in": "lowest"}.get(consent.sense)
        return first.by == wanted and column.kind in NUMBERS | {"boolean"}
    # Only a field with a known list of values can be sure to have every refusal ranked.
    values: list[Any] = [True, False] if column.kind == "boolean" else []
    if column.kind == "choice" and column.field:
        values = [value for value, _label in choices_of(column.field)]
    listed, unlisted = first.listed, len(first.listed.values)
    places = [
        (unlisted if (place := listed.place(value)) is None else place, consent.refuses(value))
        for value in values
    ]
    last_refusal = max((place for place, refuses in places if refuses), default=-1)
    return bool(places) and all(refuses or place > last_refusal for place, refuses in places)
