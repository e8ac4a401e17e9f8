import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from merge_rules import RuleSet, alike, is_empty
from tests.merge_rules.survivorship.helpers import column, merge, problems, rule


@pytest.mark.parametrize("value", [None, "", " \t\n", "\u00a0", [], {}])
def test_blanks_are_empty(value):
    assert is_empty(value)


@pytest.mark.parametrize("value", [0, 0.0, False, Decimal(0), "0", [None], float("nan")])
def test_zero_and_false_are_values(value):
    assert not is_empty(value)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (" Straße", "STRASSE ", True),
        ("a b", "ab", False),
        (None, " ", True),
        (0, None, False),
        (True, 1, False),
        ("1", 1, False),
        (1, Decimal("1.00"), True),
        (0.1, Decimal("0.1"), True),
        (float("nan"), float("nan"), True),
        (date(2024, 1, 1), datetime(2024, 1, 1), False),
        (["A", {"k": [1]}], ["a", {"k": [1]}], True),
        ({1}, {1}, True),
        ({1}, {2}, False),
    ],
)
def test_alike_is_equal_apart_from_case_and_surrounding_space(first, second, expected):
    assert alike(first, second) is expected


@pytest.mark.parametrize(
    ("compare", "first", "second", "same"),
    [
        ("exact", "x1", "X1", False),
        ("exact", "x1", "x1", True),
        ("phone", "415.555.0134", "+1 (415) 555-0134", True),
        ("phone", "1-415-555-0134", "415 555 0134", True),
        ("phone", "020 7946 0958", "+44 20 7946 0958", True),
        ("phone", "0044 20 7946 0958", "+44 (0)20 7946 0958", True),
        ("phone", "415-555-0134 x12", "4155550134 ext. 12", True),
        ("phone", "415-555-0134 x12", "415-555-0134 x13", False),
        ("phone", "415-555-0134", "212-555-0134", False),
        ("phone", "+1 415 555 0134", "+44 415 555 0134", False),
        ("phone", "Unknown", "unknown", True),
        ("phone", "unknown", "none", False),
    ],
)
def test_a_rule_can_compare_its_own_way(compare, first, second, same):
    document = rule("fill_if_empty", compare=compare, hold_if_different=True)

    result = merge(document, *column(first, second))

    assert problems(result) == ([] if same else [("conflict", "a")])
    assert result.discarded == ({} if same else {"a": [second]})


@pytest.mark.parametrize("ids", [("b", "a"), (UUID(int=2), UUID(int=1)), ((1, 2), (1, 1)), (5, 0)])
def test_ids_need_not_be_positive_integers(ids):
    result = merge({}, {"id": ids[0], "a": "x"}, {"id": ids[1]}, survivor_id=ids[1])

    assert result.survivor == ids[1]
    assert result.decisions["a"].sources == [ids[0]]


@pytest.mark.parametrize(
    ("records", "survivor_id", "message"),
    [
        ([], None, "no records"),
        ([{"id": 1}, {"id": 1}], None, "more than one record"),
        ([{"id": 1}, {"a": 1}], None, 'Record 2 has no "id"'),
        ([{"id": [1]}], None, "hashable"),
        ([{"id": 1}], 2, "not one of the records"),
    ],
)
def test_records_that_are_not_a_set_are_refused(records, survivor_id, message):
    with pytest.raises(ValueError, match=message):
        RuleSet.from_dict({}).merge(records, survivor_id)


def test_one_record_merges_into_itself():
    result = merge({"survivor": [{"by": "most_complete"}]}, {"a": "x", "b": ""})

    assert (result.values, result.discarded) == ({"a": "x", "b": ""}, {})


def test_changing_a_result_leaves_the_records_alone():
    records = column({"k": [1]}, {"k": [2]})
    result = merge({}, *records)

    result.values["a"]["k"].clear()
    result.discarded["a"][0]["k"].clear()

    assert records == column({"k": [1]}, {"k": [2]})


def test_importing_loads_no_heavy_library():
    code = "import sys, merge_rules; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"django", "numpy", "phonenumbers", "email_validator"} & set(loaded)
