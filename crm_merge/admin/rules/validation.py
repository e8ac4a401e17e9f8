"""Validating each part of a draft, with messages that use the editor's labels."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import islice
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.admin.rules import row_forms, rule_labels, typed_values
from crm_merge.admin.rules.draft import Part, RuleDraft, operator_of
from crm_merge.admin.rules.field_choices import FieldChoices
from merge_rules.survivorship import CRITERIA, STRATEGIES, TESTS
from merge_rules.survivorship.checks import can_match, can_spill
from merge_rules.survivorship.values import is_number, read_date, read_number
from merge_rules.survivorship.vocabulary import DATES

MOST = 5


class DraftValidator:
    def __init__(self, draft: RuleDraft, field_choices: FieldChoices) -> None:
        self.draft = draft
        self.field_choices = field_choices

    def errors(self, part: Part, decides: Sequence[str]) -> list[str]:
        """Return the first few errors in a part, which decides the given fields."""
        return list(dict.fromkeys(islice(self._all(part, decides), MOST)))

    def _all(self, part: Part, decides: Sequence[str]) -> Iterator[str]:
        uses = STRATEGIES[part["strategy"]].options if "strategy" in part else part
        if "key" in part:
            yield from self._tag(part)
        elif "fields" in part:
            yield from self._rule(part, decides)
        if "delimiter" in uses and part.get("delimiter") == "":
            yield _("Type the separator, or choose one from the list.")
        if "spill_to" in uses and part.get("spill_to"):
            yield from self._spill(self.draft.fields_of(part), part["spill_to"])
        for criterion in part.get("priority", ()) if "priority" in uses else ():
            yield from self._criterion(criterion)
        if "where" in uses:
            yield from self._tests(part.get("where", ()))

    def _message(self, sentence: str, name: str, **details: Any) -> str:
        kind = rule_labels.KINDS[self.field_choices.kind(name)]
        return sentence % {"field": self.field_choices.label(name), "kind": kind, **details}

    def _missing(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if not self.field_choices.exists(name):
                sentence = _("There is no field “%(field)s” now. Remove it, or choose another.")
                yield self._message(sentence, name)

    def _unreadable(self, name: str) -> Iterator[str]:
        yield from self._missing([name])
        if name in self.field_choices.withheld:
            sentence = _(
                "%(field)s is secret or maintained by a library, so rules cannot read it. "
                "Choose another field."
            )
            yield self._message(sentence, name)

    def _unmergeable(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if name in self.field_choices.columns and self.field_choices.columns[name].read_only:
                yield self._message(_("%(field)s can be read but not merged. Remove it."), name)

    def _tag(self, tag: Part) -> Iterator[str]:
        if not tag["name"]:
            yield _("Give the tag a name.")
        elif sum(other["name"] == tag["name"] for other in self.draft.tags) > 1:
            yield _("Another tag has this name. Choose a different one.")
        yield from self._missing(tag["fields"])

    def _rule(self, rule: Part, decides: Sequence[str]) -> Iterator[str]:
        fields, strategy = self.draft.fields_of(rule), rule["strategy"]
        if not fields:
            empty_tag = _("Its tag has no fields. Add some to the tag.")
            yield empty_tag if rule["tag"] else _("Choose at least one field.")
        yield from self._missing(fields)
        yield from self._unmergeable(decides)
        for name in decides:
            if (kind := self.field_choices.kind(name)) not in STRATEGIES[strategy].kinds:
                fitting = [
                    str(rule_labels.STRATEGIES[n]) for n, s in STRATEGIES.items() if kind in s.kinds
                ]
                sentence = _(
                    "“%(strategy)s” cannot decide %(field)s, which holds %(kind)s. "
                    "Remove that field, or choose one of: %(fitting)s."
                )
                label = rule_labels.STRATEGIES[strategy]
                yield self._message(sentence, name, strategy=label, fitting=", ".join(fitting))

    def _spill(self, fields: Sequence[str], target: str) -> Iterator[str]:
        yield from self._missing([target])
        yield from self._unmergeable([target])
        kind = self.field_choices.kind
        if len(fields) > 1:
            yield _("Only a rule with one field can keep a losing value. Split the rule in two.")
        elif fields and (target == fields[0] or not can_spill(kind(fields[0]), kind(target))):
            sentence = _("%(field)s cannot hold the losing value. Choose another of the same type.")
            yield self._message(sentence, target)

    def _criterion(self, criterion: Part) -> Iterator[str]:
        spec, name = CRITERIA[criterion["by"]], criterion.get("field", "")
        if spec.takes_field and not name:
            yield _("Choose the field that the preference looks at.")
        elif spec.takes_field:
            yield from self._unreadable(name)
            if self.field_choices.kind(name) not in spec.kinds:
                sentence = _("%(field)s holds %(kind)s, which has no order. Choose another field.")
                yield self._message(sentence, name)
            if spec.takes_values:
                yield from self._values(name, criterion["values"])

    def _tests(self, tests: Iterable[Part]) -> Iterator[str]:
        for test in tests:
            if "any" in test:
                yield from self._tests(test["any"])
            elif not test["field"]:
                yield _("Choose the field that the condition looks at.")
            else:
                yield from self._test(test, test["field"], operator_of(test))

    def _test(self, test: Part, name: str, op: str) -> Iterator[str]:
        yield from self._unreadable(name)
        choice, operand = row_forms.choice_of(test), TESTS[op].operand
        kind = self.field_choices.kind(name)
        if not row_forms.fits(choice, kind):
            sentence = _("%(field)s holds %(kind)s, so “%(test)s” cannot test it. Choose another.")
            yield self._message(sentence, name, test=rule_labels.TESTS[choice])
        elif operand == "values":
            yield from self._values(name, test[op])
        elif test[op] == "":
            yield self._message(_("Type a value to compare %(field)s with."), name)
        elif operand == "bound" and not _is_bound(test[op], kind):
            yield self._wrong_type(name, test[op], "date" if kind in DATES else "integer")

    def _values(self, name: str, values: Sequence[Any]) -> Iterator[str]:
        kind = self.field_choices.kind(name)
        if not values:
            yield self._message(_("Type at least one value for %(field)s."), name)
        for value in values if name != "id" else ():
            if not can_match(value, kind):
                yield self._wrong_type(name, value, kind)

    def _wrong_type(self, name: str, value: Any, kind: str) -> str:
        sentence = _("%(field)s cannot be compared with “%(value)s”. Type %(example)s.")
        typed = typed_values.to_text(value, self.field_choices.columns.get(name))
        example = rule_labels.EXAMPLES.get(kind, rule_labels.KINDS[kind])
        return self._message(sentence, name, value=typed, example=example)


def _is_bound(value: Any, kind: str) -> bool:
    if isinstance(value, str):
        number = read_number(value)
        value = read_date(value) if number is None else number
    is_date = isinstance(value, date)
    return (is_date or is_number(value)) and (kind == "any" or is_date == (kind in DATES))
