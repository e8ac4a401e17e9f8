import decimal
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.merge_rules.survivorship.helpers import column, merge, problems, rule

NOT_X = [{"field": "a", "not_contains": "x"}]
LONGEST = [{"by": "longest"}]
MORNING = datetime(2024, 1, 1, 9)


@pytest.mark.parametrize(
    ("strategy", "options", "values", "expected", "lost"),
    [
        ("fill_if_empty", {"priority": LONGEST}, ["p", "qq"], "p", ["qq"]),
        ("fill_if_empty", {"priority": LONGEST}, [" ", "p", "qq", "P"], "qq", ["p"]),
        ("fill_if_empty", {"where": NOT_X}, ["x", None], "", ["x"]),
        ("fill_if_empty", {}, [True, 1], True, [1]),
        ("always_replace", {"priority": LONGEST}, ["p", "qq"], "qq", ["p"]),
        ("always_replace", {"allow_empty": True}, [None, "p"], None, ["p"]),
        ("do_not_merge", {}, ["", "p"], "", ["p"]),
        ("append", {"delimiter": "/"}, ["p", "", "p"], "p/p", []),
        ("append", {}, [["p"], ["p", None]], ["p", "p"], []),
        ("append", {"where": NOT_X}, ["x", "p"], "p", ["x"]),
        ("merge_all_values", {}, ["p| q|", "q|P"], "p|q|P", []),
        ("merge_all_values", {}, ["|", None], "", []),
        ("merge_all_values", {"ignore_case": True}, ["p|q", "Q"], "p|q", []),
        ("merge_all_values", {"split": False}, ["p|q", "q"], "p|q|q", []),
        ("merge_all_values", {"where": NOT_X}, ["x|p|r", "p"], "p", ["x", "r"]),
        ("merge_all_values", {}, [[{"k": 1}, 1], [{"k": 1}, True]], [{"k": 1}, 1, True], []),
        ("merge_all_values", {"compare": "phone"}, ["555-0134", "5550134"], "555-0134", []),
        ("merge_all_values", {"condition": "field_is_empty"}, ["p |p", "p|q"], "p |p", ["q"]),
        ("append", {"condition": "field_is_empty", "where": NOT_X}, ["x", "p"], "x", ["p"]),
        ("sum", {"condition": "field_is_empty"}, [0, 2, "?"], 0, [2, "?"]),
        ("sum", {"condition": "field_is_empty"}, [None, 2, 2], 4, []),
        ("sum", {"where": [{"field": "a", "at_least": 0}]}, [-1, 2, 3], 5, [-1]),
        ("sum", {}, [1, 0.1, Decimal("0.2")], Decimal("1.3"), []),
        ("sum", {}, [None, ""], None, []),
        ("average", {}, [1, None, 4], 2.5, []),
        ("average", {}, [10**20, 10**20 + 2], 10**20 + 1, []),
        ("average", {}, [Decimal("0.1"), Decimal("0.2")], Decimal("0.15"), []),
        ("max", {}, [1, Decimal("2.5"), 2.25], Decimal("2.5"), []),
        ("min", {}, [MORNING, None, date(2024, 1, 1)], date(2024, 1, 1), []),
        ("all_true", {}, [True, True], True, []),
        ("all_true", {}, [True, None], False, []),
        ("all_true", {"where": [{"field": "a", "is": "filled"}]}, [True, None], True, []),
        ("any_true", {}, [False, None], False, []),
        ("any_true", {}, [None, None], None, []),
    ],
)
def test_each_strategy_gives_its_value_and_lists_what_is_lost(
    strategy, options, values, expected, lost
):
    result = merge(rule(strategy, **options), *column(*values))

    assert repr(result.values["a"]) == repr(expected)
    assert (result.decisions["a"].discarded, result.problems) == (lost, [])


@pytest.mark.parametrize(
    ("strategy", "values"),
    [
        ("sum", (2, True)),
        ("sum", (2, float("nan"))),
        ("sum", (1e308, 1.5e308)),
        ("average", (2, Decimal("NaN"))),
        ("average", (MORNING, date(2024, 1, 1))),
        ("max", ("p", "q")),
        ("max", (2, MORNING)),
        ("min", (MORNING, MORNING.replace(tzinfo=UTC))),
        ("append", (1, 2)),
        ("merge_all_values", ("p", ["q"])),
        ("any_true", (False, 1)),
    ],
)
def test_unusable_values_leave_the_survivors_in_place(strategy, values):
    result = merge(rule(strategy), *column(*values))

    assert (result.values["a"], problems(result)) == (values[0], [("wrong_type", "a")])
    assert result.discarded == {"a": [values[1]]}


def test_sums_ignore_the_callers_decimal_precision():
    with decimal.localcontext(prec=2):
        result = merge(rule("sum"), *column(Decimal("1000.01"), Decimal("0.01")))

    assert result.values["a"] == Decimal("1000.02")


def test_the_first_rule_to_name_a_field_decides_it():
    document = {"rules": rule("max")["rules"] + rule("sum", "ab")["rules"]}

    assert merge(document, {"a": 1, "b": 1}, {"a": 2, "b": 2}).values == {"a": 2, "b": 3}


def test_rules_inherit_nothing_from_the_default():
    document = rule("fill_if_empty") | {"default": {"priority": LONGEST}}

    assert merge(document, *column("", "p", "qq")).values["a"] == "p"


def test_a_field_that_only_the_rules_name_is_empty():
    assert merge(rule("sum", "b"), {"a": 1}).values == {"a": 1, "b": None}


def test_only_records_that_passed_can_conflict():
    document = rule("fill_if_empty", where=NOT_X, hold_if_different=True)

    assert merge(document, *column("x", "p", "P ")).problems == []


@pytest.mark.parametrize("strategy", ["do_not_merge", "sum", "always_replace"])
def test_any_rule_can_hold_on_a_difference(strategy):
    result = merge(rule(strategy, hold_if_different=True), *column(1, 2))

    assert problems(result) == [("conflict", "a")]


@pytest.mark.parametrize(
    ("overflow", "limit", "expected", "lost", "held"),
    [
        ("hold", 9, "pp, qq, r", [], False),
        ("hold", 8, "pp, qq, r", [], True),
        ("drop_values", 6, "pp, qq", ["r"], False),
        ("drop_values", 5, "pp", ["qq", "r"], False),
        ("drop_values", 1, "pp", ["qq", "r"], True),
    ],
)
def test_long_text_is_never_cut(overflow, limit, expected, lost, held):
    document = rule("append", overflow=overflow)

    result = merge(document, *column("pp", "qq", "r"), max_lengths={"a": limit})

    assert (result.values["a"], result.decisions["a"].discarded) == (expected, lost)
    assert problems(result) == ([("too_long", "a")] if held else [])


@pytest.mark.parametrize(
    ("strategy", "options", "records", "expected"),
    [
        ("fill_if_empty", {}, ["p--", "qrs"], "p--"),
        ("fill_if_empty", {"together": False}, ["p--", "qrs"], "prs"),
        ("fill_if_empty", {}, ["---", "q--", "rst"], "q--"),
        ("fill_if_empty", {}, ["p--", "p--", "Pq-", "prs"], "pq-"),
        ("fill_if_empty", {"priority": LONGEST}, ["p--", "Pq-", "prs"], "prs"),
        ("fill_if_empty", {}, ["pq-", "p-s"], "pq-"),
        ("fill_if_empty", {"compare": "exact"}, ["p--", "Pqr"], "p--"),
        ("fill_if_empty", {"where": NOT_X}, ["xqr", "p--"], "p--"),
        ("always_replace", {"priority": [{"by": "shortest"}]}, ["pqr", "---", "-s-"], "-s-"),
        ("always_replace", {"allow_empty": True}, ["---", "pqr"], "---"),
    ],
)
def test_a_group_never_mixes_records_that_disagree(strategy, options, records, expected):
    rows = [{f: v.strip("-") for f, v in zip("abc", row, strict=True)} for row in records]

    result = merge(rule(strategy, "abc", **options), *rows)

    assert "".join(value or "-" for value in result.values.values()) == expected
