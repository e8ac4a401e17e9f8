"""Listing the built-in rules for display, in a section for each kind."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.translation import gettext_lazy as _

from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.rules.built_in import BuiltInRule
from crm_merge.rules.overruled import Overruled, all_built_in

SHOWN = 24

_KINDS = {
    "refusal": (
        _("Refusals are kept"),
        _("If any record has opted out or said no, the merged record does too."),
    ),
    "privilege": (
        _("No rights are gained"),
        _("The surviving record keeps its own value of these fields."),
    ),
    "group": (_("Parts stay together"), _("The parts of each of these come from one record.")),
    "own": (
        _("Custom fields keep their own rules"),
        _("Each of these was given a rule where the field is defined."),
    ),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class BuiltInEntry:
    name: str
    #: The labels of a group's fields.
    parts: str
    overruled: Overruled | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    kind: str
    heading: str
    sentence: str
    entries: list[BuiltInEntry]
    more: int


def sections(field_choices: FieldChoices, overruled: Sequence[Overruled]) -> list[Section]:
    """Return a section for each kind of built-in rule that the model has, overruled ones first."""
    marks = {found.built_in.fields: found for found in overruled}
    ordered = [found.built_in for found in overruled]
    ordered += [rule for rule in all_built_in(field_choices.layout) if rule.fields not in marks]

    def entry(rule: BuiltInRule) -> BuiltInEntry:
        labels = ", ".join(map(field_choices.label, rule.fields))
        name, parts = (rule.name, labels) if rule.kind == "group" else (labels, "")
        return BuiltInEntry(name=name, parts=parts, overruled=marks.get(rule.fields))

    return [
        Section(
            kind=kind,
            heading=str(heading),
            sentence=str(sentence),
            entries=[entry(rule) for rule in rules[:SHOWN]],
            more=max(len(rules) - SHOWN, 0),
        )
        for kind, (heading, sentence) in _KINDS.items()
        if (rules := [rule for rule in ordered if rule.kind == kind])
    ]
