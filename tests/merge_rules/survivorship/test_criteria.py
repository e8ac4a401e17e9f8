from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.merge_rules.survivorship.helpers import column, merge, problems, rule


def by(name, **more):
    return {"by": name, "field": "a", **more}


@pytest.mark.parametrize(
    ("criterion", "values", "winner"),
    [
        (by("highest"), [None, -2, Decimal("-1.5"), -1.75], 3),
        (by("lowest"), ["", 3, 0], 3),
        (by("highest"), [False, True], 2),
        (by("lowest"), ["B", "a"], 2),
        (by("highest"), [date(2024, 1, 1), datetime(2024, 1, 1, 9, tzinfo=UTC)], 2),
        (by("highest"), [0.1, Decimal("0.1")], 1),
        (by("ranked", values=["x", "y"]), ["z", "y", " X"], 3),
        (by("ranked", values=["x"]), [None, "z"], 2),
        (by("ranked", values=["2024-01-02"]), [date(2024, 1, 1), date(2024, 1, 2)], 2),
        (by("filled"), [" ", 0], 2),
        ({"by": "most_populated"}, [None, "x"], 2),
        ({"by": "most_complete"}, [None, "x"], 2),
        ({"by": "longest"}, ["  x  ", "xy"], 2),
        ({"by": "shortest"}, ["", "xy", "x"], 3),
        ({"by": "most_common"}, ["", "", "", "x", "y", "Y"], 5),
        ({"by": "most_common"}, [["x"], ["y"], ["y"]], 2),
    ],
)
def test_each_criterion_puts_the_right_record_first(criterion, values, winner):
    result = merge({"survivor": [criterion]}, *column(*values))

    assert (result.survivor, result.problems) == (winner, [])


@pytest.mark.parametrize(
    "values",
    [
        (1, "2"),
        (0, True),
        (1, float("nan")),
        (datetime(2024, 1, 1), datetime(2025, 1, 1, tzinfo=UTC)),
        ({"k": 1}, {"k": 2}),
    ],
)
def test_a_criterion_that_cannot_order_its_values_is_skipped(values):
    document = {"survivor": [by("lowest"), {"by": "filled", "field": "b"}]}

    result = merge(document, {"a": values[0]}, {"a": values[1], "b": 1})

    assert (result.survivor, problems(result)) == (2, [("wrong_type", "a")])


def test_a_persons_choice_of_survivor_beats_the_criteria():
    assert merge({"survivor": [by("highest")]}, *column(1, 2), survivor_id=1).survivor == 1


def test_ranking_sees_only_records_that_passed():
    document = rule(
        "append", where=[{"field": "a", "not_in": ["x"]}], priority=[by("highest", field="n")]
    )

    result = merge(document, {"a": "x", "n": "?"}, {"a": "y", "n": 1}, {"a": "z", "n": 2})

    assert (result.values["a"], result.problems) == ("z, y", [])


@pytest.mark.parametrize(("strategy", "value"), [("always_replace", "y"), ("append", "x, y")])
def test_the_survivor_wins_a_tie_only_when_picking(strategy, value):
    assert merge(rule(strategy), *column("x", "y"), survivor_id=2).values["a"] == value


def test_most_complete_looks_beyond_the_rules_fields():
    document = rule("always_replace", priority=[{"by": "most_complete"}])

    assert merge(document, {"a": "x"}, {"a": "y", "b": 0}).values["a"] == "y"


def test_most_common_counts_a_group_as_one_value():
    document = rule("always_replace", "ab", priority=[{"by": "most_common"}])
    records = [{"a": a, "b": b} for a, b in ("xp", "xq", "xr", "ys", "YS")]

    assert merge(document, *records).values == {"a": "y", "b": "s"}


def test_length_is_a_tie_for_values_that_are_not_text():
    document = {"default": {"strategy": "always_replace", "priority": [{"by": "longest"}]}}

    result = merge(document, *column(1, 1000))

    assert (result.values["a"], result.problems) == (1, [])


@pytest.mark.parametrize("name", ["most_complete", "most_populated", "longest"])
def test_read_only_fields_and_ids_count_for_nothing(name):
    records = [{"a": "x"}, {"id": "a long id", "a": "y", "n": "text"}]

    assert merge({"survivor": [{"by": name}]}, *records, read_only={"n"}).survivor == 1


def test_a_read_only_field_ranks_but_is_not_decided():
    result = merge({"survivor": [by("highest")]}, *column(1, 2), read_only={"a"})

    assert (result.survivor, result.values, result.discarded, result.decisions) == (2, {}, {}, {})
