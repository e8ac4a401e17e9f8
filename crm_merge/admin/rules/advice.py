"""Warnings about rules that are valid but may not do what their author wants."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from django.utils.translation import gettext as _

from crm_merge.admin.rules.catalogue import Catalogue
from crm_merge.admin.rules.draft import Part
from crm_merge.schema.columns import Column
from merge_rules.survivorship.vocabulary import JOINS

MOST = 5

# Nothing marks a field as an opt-out, so its name and label have to tell.
_OPT_OUT = re.compile(
    r"opt(ed)? ?out|unsubscr|suppress|\bdn[cd]\b|\bdo ?n[o']?t|(block|black|deny) ?list"
    r"|\bno ?(e ?mail|mail|call|sms|text|fax|post|contact|marketing)"
)
_CONSENT = re.compile(r"opt(ed)? ?in\b|consent|\bsubscribed")


@dataclass(frozen=True, slots=True)
class Advice:
    text: str
    #: A button that follows the advice: its command and its label.
    command: str = ""
    label: str = ""


def advice_for(rule: Part, decides: Sequence[str], catalogue: Catalogue) -> list[Advice]:
    columns = (catalogue.columns[name] for name in decides if name in catalogue.columns)
    return list(islice((advice for c in columns for advice in _about(c, rule)), MOST))


def _about(column: Column, rule: Part) -> Iterator[Advice]:
    names = {"field": column.label, "limit": column.max_length}
    if rule["strategy"] in JOINS and column.max_length:
        if rule.get("overflow") == "drop_values":
            sentence = _("%(field)s holds %(limit)s characters. Values past that will be dropped.")
        else:
            sentence = _("%(field)s holds %(limit)s characters. A longer join will hold the merge.")
        yield Advice(sentence % names)
    if column.kind != "boolean":
        return
    called = re.sub(r"[_.-]", " ", f"{column.name} {column.label}").lower()
    if _OPT_OUT.search(called):
        if _can_clear(rule):
            sentence = _("%(field)s looks like an opt-out, and this rule can clear it.") % names
            yield Advice(sentence, f"protect:{column.name}", _("Always keep %(field)s") % names)
    elif _CONSENT.search(called) and rule["strategy"] == "any_true":
        sentence = _("%(field)s looks like consent, and this rule lets a yes overrule a no.")
        yield Advice(sentence % names)


def _can_clear(rule: Part) -> bool:
    """Whether one record's yes can end as no, without a person deciding."""
    if rule.get("where") and rule["strategy"] != "do_not_merge":
        return True
    sticks = rule["strategy"] == "any_true" and rule.get("condition", "always") == "always"
    return not (sticks or (rule.get("hold_if_different") and _keeps_a_lone_yes(rule)))


def _keeps_a_lone_yes(rule: Part) -> bool:
    """A yes beside an empty value is no difference, so nothing holds that merge."""
    picks_a_value = rule["strategy"] in ("fill_if_empty", "always_replace")
    return picks_a_value and not rule.get("allow_empty")
