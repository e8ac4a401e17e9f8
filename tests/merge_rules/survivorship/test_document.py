import re

import pytest

from merge_rules import InvalidRules, RuleSet
from tests.merge_rules.survivorship.helpers import rule

KINDS = {
    "t": "text", "n": "integer", "m": "decimal", "d": "date", "y": "boolean", "c": "choice",
    "k": "link", "l": "list", "r": "integer", "x": "any",
}  # fmt: skip


def where(**test):
    return {"where": [test]}


def nested(depth):
    test = {"field": "a", "is": "filled"}
    for _ in range(depth):
        test = {"any": [test]}
    return {"where": [test]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (None, "must be an object"),
        ({"survivors": []}, 'Did you mean "survivor"?'),
        ({"rules": {}}, '"rules" must be a list'),
        ({"rules": ["a"]}, "Rule 1: it must be an object"),
        ({"rules": [{"fields": ["a"]}]}, '"strategy" is missing'),
        ({"rules": [{"fields": "a", "strategy": "sum"}]}, '"fields" must be a list'),
        (
            rule("summ", name="Score"),
            'Rule 1 ("Score"): unknown strategy \'summ\'. Did you mean "sum"',
        ),
        (rule("sum", []), '"fields" is empty'),
        (rule("sum", ["id"]), '"id" is never merged'),
        (rule("sum", tag="t"), 'both "fields" and "tag"'),
        ({"tags": {"home": ["a"]}, "rules": [{"tag": "hom", "strategy": "sum"}]}, 'mean "home"?'),
        ({"tags": {"home": []}, "rules": [{"tag": "home", "strategy": "sum"}]}, "has no fields"),
        (rule("do_not_merge", where=[]), 'do_not_merge does not use "where"'),
        (rule("do_not_merge", priority=[]), 'does not use "priority"'),
        (rule("fill_if_empty", allow_empty=True), "a strategy that does: always_replace."),
        (rule("fill_if_empty", condition="always"), 'does not use "condition"'),
        (rule("append", split=False), 'does not use "split"'),
        (rule("append", overflow="cut"), "Use one of: hold, drop_values."),
        (rule("append", delimiter=""), "at least one character"),
        (rule("fill_if_empty", together="no"), "true or false"),
        (rule("fill_if_empty", spill_to="a"), 'cannot spill into "a"'),
        (rule("fill_if_empty", "ab", spill_to="c", together=False), "a single field"),
        ({"default": {"strategy": "append"}}, "The default rule: append cannot decide every"),
        ({"default": {"spill_to": "a"}}, "unknown key 'spill_to'"),
        ({"default": {"strategy": "do_not_merge", "priority": []}}, 'does not use "priority"'),
        ({"survivor": [{"by": "higest"}]}, 'Did you mean "highest"?'),
        ({"survivor": [{"by": "longest", "field": "a"}]}, 'longest does not use "field"'),
        ({"survivor": [{"by": "ranked", "field": "a"}]}, '"values" is missing'),
        (where(field="a"), "test 1: it tests nothing"),
        (where(contains="a"), '"field" is missing'),
        (where(field="a", at_least=1, at_most=2), "Give each a test of its own"),
        (where(field="a", at_least="soon"), "a number, or a date"),
        (where(field="a", at_least=True), "a number, or a date"),
        (where(field="a", not_in="x"), '"not_in" must be a list'),
        (where(any=[]), '"any" is empty'),
        (nested(5000), "nested more than 20 deep"),
    ],
)
def test_a_malformed_document_is_refused_with_its_place_and_fix(document, message):
    with pytest.raises(InvalidRules, match=re.escape(message)):
        RuleSet.from_dict(document)


def test_a_rule_knows_which_fields_earlier_rules_took():
    rule_set = RuleSet.from_dict(
        {
            "tags": {"pair": ["a", "b"]},
            "rules": [*rule("sum")["rules"], {"tag": "pair", "strategy": "fill_if_empty"}],
        }
    )
    first, second = rule_set.rules

    assert (second.fields, second.decides, second.is_group) == (("a", "b"), ("b",), False)
    assert [rule_set.rule_for(field) for field in "abc"] == [first, second, rule_set.default]


def test_editing_the_document_does_not_change_a_parsed_rule_set():
    document = where(field="a", not_in=["x"])
    rule_set = RuleSet.from_dict(document)

    document["where"][0]["not_in"][0] = "y"

    assert rule_set.merge([{"id": 1, "a": "x"}, {"id": 2, "a": "y"}]).values == {"a": "y"}


def test_every_mention_of_a_field_is_found_and_checked():
    document = rule("fill_if_empty", spill_to="b", priority=[{"by": "filled", "field": "c"}]) | {
        "tags": {"unused": ["d"]},
        "survivor": [{"by": "lowest", "field": "e"}, {"by": "longest"}],
        "where": [{"any": [{"field": "f", "is": "empty"}]}],
        "default": {"priority": [{"by": "highest", "field": "g"}]},
    }
    rule_set = RuleSet.from_dict(document)

    assert rule_set.fields_named == set("abcdefg")
    found = sorted((problem.code, problem.field) for problem in rule_set.check({}))
    assert found == [("unknown_field", field) for field in "abcdefg"]


@pytest.mark.parametrize(
    ("document", "field", "message"),
    [
        (rule("sum", "t", name="Total"), "t", 'Rule 1 ("Total"): sum cannot decide t'),
        (rule("append", "c"), "c", "Use one of: fill_if_empty, always_replace, do_not_merge."),
        (rule("average", "d"), "d", "holds a date"),
        (rule("any_true", "n"), "n", "any_true cannot decide"),
        (rule("max", "r"), "r", "can be read but not merged"),
        (rule("fill_if_empty", "n", spill_to="r"), "r", "can be read but not merged"),
        (rule("fill_if_empty", "t", spill_to="c"), "c", "text cannot spill into it"),
        ({"survivor": [{"by": "highest", "field": "k"}]}, "k", "highest cannot read"),
        ({"survivor": [{"by": "ranked", "field": "n", "values": ["1"]}]}, "n", "Write a number"),
        (where(field="t", at_least=1), "t", "at_least cannot read"),
        (where(field="d", at_least=1), "d", "Write a date"),
        (where(field="n", at_most="2024-01-01"), "n", "Write a number"),
        (where(field="n", contains="1"), "n", "contains cannot read"),
        (where(field="y", not_in=["true"]), "y", "Write true or false"),
        (where(field="n", **{"is": "valid_phone"}), "n", "valid_phone cannot read"),
    ],
)
def test_a_rule_that_does_not_fit_its_field_is_reported(document, field, message):
    [problem] = RuleSet.from_dict(document).check(KINDS, read_only={"r"})

    assert (problem.code, problem.field) == ("invalid_rule", field)
    assert message in problem.message


@pytest.mark.parametrize(
    "document",
    [
        rule("sum", "nmx"),
        rule("max", "nd"),
        rule("merge_all_values", "tlx"),
        rule("fill_if_empty", "c", spill_to="t"),
        {"survivor": [{"by": "highest", "field": "r"}, {"by": "lowest", "field": "id"}]},
        where(field="m", not_in=["1.50", 2]),
        where(field="d", not_in=["2024-01-01"]),
        where(field="x", at_least=1),
    ],
)
def test_a_rule_that_fits_has_no_problems(document):
    assert RuleSet.from_dict(document).check(KINDS, read_only={"r"}) == []
