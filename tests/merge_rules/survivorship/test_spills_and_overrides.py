import pytest

from tests.merge_rules.survivorship.helpers import column, merge, problems, rule

SPILL = rule("fill_if_empty", spill_to="b")
GROUP = rule("fill_if_empty", "ab", hold_if_different=True)
PAIRS = [{"a": "p", "b": "q"}, {"a": "r", "b": ""}, {"a": "s", "b": "t"}]


def test_the_best_loser_that_passed_the_filter_spills():
    where, priority = [{"field": "a", "not_in": ["xxx"]}], [{"by": "longest"}]
    document = rule("fill_if_empty", spill_to="b", where=where, priority=priority)

    result = merge(document, *column("p", "q", "rr", "xxx"))

    assert (result.values, result.discarded) == ({"a": "p", "b": "rr"}, {"a": ["q", "xxx"]})
    assert result.decisions["b"].sources == [3]


@pytest.mark.parametrize(
    ("own", "losers", "expected"), [("", "P", "q"), ("", "z", "z"), ("p", "", "p"), ("z", "p", "z")]
)
def test_a_spill_replaces_only_a_losers_copy_of_the_winner(own, losers, expected):
    assert merge(SPILL, {"a": "p", "b": own}, {"a": "q", "b": losers}).values["b"] == expected


@pytest.mark.parametrize(
    "document",
    [
        SPILL | {"default": {"strategy": "do_not_merge"}},
        {"rules": SPILL["rules"] + rule("do_not_merge", "b")["rules"]},
    ],
)
def test_nothing_spills_into_a_field_that_is_not_merged(document):
    result = merge(document, *column("p", "q"))

    assert (result.values["b"], result.discarded) == (None, {"a": ["q"]})


def test_nothing_spills_into_a_read_only_field():
    result = merge(SPILL, *column("p", "q"), read_only={"b"})

    assert (result.values, result.discarded) == ({"a": "p"}, {"a": ["q"]})


def test_the_first_of_two_spills_takes_the_field():
    document = {"rules": SPILL["rules"] + rule("fill_if_empty", "c", spill_to="b")["rules"]}

    result = merge(document, {"a": "p", "c": "r"}, {"a": "q", "c": "s"})

    assert (result.values["b"], result.discarded) == ("q", {"c": ["s"]})


def test_a_spilled_value_is_checked_for_length():
    assert problems(merge(SPILL, *column("p", "qq"), max_lengths={"b": 1})) == [("too_long", "b")]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"a": {"from": 2}}, {"a": "q", "b": "p"}),
        ({"a": {"value": "z"}}, {"a": "z", "b": None}),
        ({"b": {"value": ""}}, {"a": "p", "b": ""}),
        ({"b": {"from": 2}}, {"a": "p", "b": None}),
    ],
)
def test_spilling_follows_a_persons_choices(overrides, expected):
    assert merge(SPILL, *column("p", "q"), overrides=overrides).values == expected


def test_choosing_a_record_for_one_field_settles_its_whole_group():
    result = merge(GROUP, *PAIRS, overrides={"a": {"from": 2}})

    assert (result.values, result.problems) == ({"a": "r", "b": ""}, [])


def test_a_typed_value_settles_only_its_own_field():
    result = merge(GROUP, *PAIRS, overrides={"a": {"value": "z"}})

    assert (result.values, problems(result)) == ({"a": "z", "b": "q"}, [("conflict", "b")])


def test_a_typed_value_stands_within_a_chosen_group():
    result = merge(GROUP, *PAIRS, overrides={"b": {"value": "z"}, "a": {"from": 3}})

    assert result.values == {"a": "s", "b": "z"}


def test_two_records_for_one_group_are_both_refused():
    overrides = {"a": {"from": 2}, "b": {"from": 3}}

    result = merge(rule("fill_if_empty", "ab"), *PAIRS, overrides=overrides)

    assert (result.values, problems(result)) == (PAIRS[0], [("bad_override", "b")])


def test_an_override_settles_a_wrong_type():
    assert merge(rule("sum"), *column(1, "?"), overrides={"a": {"from": 1}}).problems == []


def test_the_inputs_of_an_overridden_formula_are_lost():
    result = merge(rule("sum"), *column(1, 2), overrides={"a": {"value": 9}})

    assert result.discarded == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("overrides", "field"),
    [
        ({"a": "q"}, "a"),
        ({"a": {}}, "a"),
        ({"a": {"form": 2}}, "a"),
        ({"a": {"from": 2, "value": "z"}}, "a"),
        ({"a": {"from": "2"}}, "a"),
        ({"a": {"from": [2]}}, "a"),
        ({"id": {"value": 5}}, "id"),
        ({"n": {"value": 5}}, "n"),
        ({"unknown": {"from": 2}}, "unknown"),
        (["a"], None),
    ],
)
def test_a_bad_override_is_reported_and_changes_nothing(overrides, field):
    result = merge({}, {"a": "p", "n": 1}, {"a": "q"}, overrides=overrides, read_only={"n"})

    assert (result.values, problems(result)) == ({"a": "p"}, [("bad_override", field)])
