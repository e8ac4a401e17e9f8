"""With a `gettext` that shouts, and labels that do, any small letter is an untranslated one."""

import re

import pytest

from merge_rules import RuleSet
from merge_rules.survivorship import CRITERIA, STRATEGIES

LABELS = {"a": "A", "b": "B", "n": "N", "yes": "Y", "gone": "GONE"}
RECORDS = [
    {"id": 1, "a": "X", "b": "", "n": 1, "yes": False},
    {"id": 2, "a": "LONGER", "b": "Z", "n": 2, "yes": True},
]
TESTS = [
    {"any": [{"field": "a", "in": ["X", " "]}, {"field": "a", "is": "filled"}]},
    {"field": "n", "at_least": 1},
]


def shout(text):
    return re.sub(
        r"\{.*?\}|[^{]+", lambda part: part[0] if "{" in part[0] else part[0].upper(), text
    )


def sentences(document):
    rules = RuleSet.from_dict(document, labels=LABELS, gettext=shout)
    result = rules.merge(RECORDS, max_lengths={"a": 7})
    return [
        *(rules.describe_survivor(), rules.describe_where(), result.survivor_reason),
        *(rule.describe() for rule in (rules.default, *rules.rules)),
        *(decision.reason for decision in result.decisions.values()),
        *(problem.message for problem in result.problems),
    ]


def untranslated(said):
    return [sentence for sentence in said if sentence != sentence.upper()]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_speaks_through_gettext(strategy):
    rules = [
        {"name": "R", "fields": fields, "strategy": strategy, "hold_if_different": True}
        for fields in (["a", "b"], ["n"], ["yes"], ["a"])
    ]

    assert untranslated(sentences({"where": TESTS, "rules": rules})) == []


@pytest.mark.parametrize("by", CRITERIA)
def test_every_criterion_speaks_through_gettext(by):
    criterion = {"by": by}
    criterion |= {"field": "n"} if CRITERIA[by].takes_field else {}
    criterion |= {"values": [2]} if CRITERIA[by].takes_values else {}
    rule = {"fields": ["a"], "strategy": "always_replace", "priority": [criterion], "spill_to": "b"}
    survivor = [criterion] if CRITERIA[by].takes_field else []

    assert untranslated(sentences({"survivor": survivor, "rules": [rule]})) == []


def test_a_rule_that_no_longer_fits_is_reported_through_gettext():
    document = {"rules": [{"fields": ["GONE", "n"], "strategy": "fill_if_empty"}]}
    rules = RuleSet.from_dict(document, labels=LABELS, gettext=shout)

    said = [problem.message for problem in rules.check({"n": "integer"}, read_only=["n"])]

    assert len(said) == 2
    assert untranslated(said) == []
