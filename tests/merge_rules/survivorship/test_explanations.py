from copy import deepcopy
from datetime import date

import pytest

from merge_rules import RuleSet
from tests.merge_rules.survivorship.helpers import column, merge, rule

TWO_CRITERIA = [{"by": "highest", "field": "m"}, {"by": "lowest", "field": "n"}]


@pytest.mark.parametrize(
    ("document", "values", "outcome", "sources"),
    [
        ({}, ["p", "q"], "kept", [1]),
        ({}, ["", "q"], "filled", [2]),
        ({}, ["", None], "empty", []),
        (rule("do_not_merge"), ["", "q"], "kept", []),
        (rule("always_replace", priority=[{"by": "longest"}]), ["p", "qq"], "replaced", [2]),
        (rule("fill_if_empty", where=[{"field": "a", "in": ["q"]}]), ["p"], "cleared", []),
        (rule("merge_all_values"), ["p", "p", "q"], "combined", [1, 3]),
        (rule("merge_all_values"), ["p|q", "q"], "kept", [1]),
        (rule("sum"), [1, 2], "combined", [1, 2]),
        (rule("max"), [1, 2], "replaced", [2]),
        (rule("any_true"), [False, True], "replaced", [2]),
    ],
)
def test_a_decision_says_what_happened_and_from_where(document, values, outcome, sources):
    decision = merge(document, *column(*values)).decisions["a"]

    assert (decision.outcome, decision.sources) == (outcome, sources)
    assert decision.rule == (0 if document else None)


def test_an_override_is_shown_as_chosen():
    decision = merge({}, *column("", "q"), overrides={"a": {"from": 1}}).decisions["a"]

    assert (decision.outcome, decision.sources, decision.discarded) == ("chosen", [1], ["q"])


def test_a_cleared_value_names_the_record_that_cleared_it():
    document = rule("always_replace", allow_empty=True, priority=TWO_CRITERIA)

    decision = merge(document, {"a": "p"}, {"m": 1}).decisions["a"]

    assert (decision.outcome, decision.sources) == ("cleared", [2])
    assert decision.reason == "It is empty in the record that wins: the record with the highest m."


@pytest.mark.parametrize(("m", "phrase"), [(2, "the highest Score"), (1, "the lowest n")])
def test_reasons_name_the_criterion_that_really_decided(m, phrase):
    document = rule("always_replace", name="Best", priority=TWO_CRITERIA)
    rule_set = RuleSet.from_dict(document | {"survivor": TWO_CRITERIA}, labels={"m": "Score"})

    result = rule_set.merge(
        [{"id": 1, "a": "p", "m": 1, "n": 2}, {"id": 2, "a": "q", "m": m, "n": 1}]
    )

    assert result.survivor_reason == f"It is the record with {phrase}."
    assert result.decisions["a"].reason == f'It comes from the record with {phrase} (rule "Best").'


def test_a_reason_credits_no_criterion_when_there_was_no_rival():
    result = merge(rule("fill_if_empty", priority=TWO_CRITERIA), {"m": 2}, {"a": "q", "m": 1})

    assert "the only record" in result.decisions["a"].reason


def test_changing_the_values_does_not_change_the_decisions():
    result = merge({}, *column("p", "q"))

    result.values["a"] = "z"

    assert result.decisions["a"].value == "p"


def test_a_rule_reads_back_as_a_sentence():
    document = rule(
        "always_replace",
        "ab",
        priority=TWO_CRITERIA,
        where=[{"any": [{"field": "s", "in": ["Web"]}, {"field": "n", "at_least": 3}]}],
        hold_if_different=True,
    )

    assert RuleSet.from_dict(document, labels={"a": "City"}).rules[0].describe() == (
        "For City and b together, take the value from the record with the highest m, then the "
        'lowest n; use only records where (s is one of "Web" or n is at least 3); hold the merge '
        "if the values differ."
    )


def test_a_result_can_be_copied():
    result = merge(rule("append", where=[{"field": "a", "in": ["p"]}]), *column("p", "q"))

    assert deepcopy(result) == result


def test_dates_are_earliest_and_latest_rather_than_lowest_and_highest():
    document = {
        "survivor": [{"by": "lowest", "field": "born"}, {"by": "highest", "field": "score"}],
        "rules": [{"fields": ["born"], "strategy": "max"}],
    }

    rules = RuleSet.from_dict(document, dates=["born"])

    assert rules.describe_survivor() == (
        "The survivor is the record with the earliest born, then the highest score."
    )
    assert rules.rules[0].describe() == "For born, take the latest date."
    result = rules.merge([{"id": n, "born": date(2000, 1, n)} for n in (1, 2)])
    assert result.decisions["born"].reason == "It is the latest of the dates."


def test_the_filter_for_all_rules_reads_back():
    rules = RuleSet.from_dict({"where": [{"field": "kind", "not_in": ["test"]}]})

    assert (
        rules.describe_where() == 'Take values only from records where kind is not one of "test".'
    )


def test_a_rule_with_many_fields_names_a_few_and_counts_the_rest():
    rule = {"fields": [f"f{n}" for n in range(2000)], "strategy": "sum"}

    sentence = RuleSet.from_dict({"rules": [rule]}).rules[0].describe()

    assert sentence.endswith("f6, f7 and 1,992 more fields, add the values up.")
