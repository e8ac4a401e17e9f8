from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from tests.merge_rules.survivorship.helpers import column, merge, problems, rule

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
ACTIVE = [{"field": "on", "in": [True]}]


def filtered(test, value):
    return merge(rule("fill_if_empty", where=[{"field": "t", **test}]), {"a": "x", "t": value})


@pytest.mark.parametrize(
    ("test", "passes", "fails"),
    [
        ({"in": ["Web", ""]}, [" web"], ["Webinar", "", None]),
        ({"not_in": ["Web"]}, ["Shop", "", None], ["WEB"]),
        ({"in": [1]}, [1, 1.0, Decimal(1)], [True, "1"]),
        ({"in": [0.1, "2.5"]}, [Decimal("0.10"), Decimal("2.50")], [Decimal(2)]),
        ({"in": ["2024-05-01"]}, [NOON.date()], [date(2024, 5, 2)]),
        ({"in": ["2024-05-01T14:00+02:00"]}, [NOON], [NOON.replace(hour=14)]),
        ({"in": [str(UUID(int=10)).upper()]}, [UUID(int=10)], [UUID(int=11)]),
        ({"contains": "Vip"}, ["a VIP", ["x", "vip"]], ["x", ""]),
        ({"not_contains": "Vip"}, ["x", None], ["a VIP"]),
        ({"at_least": 0.1}, [Decimal("0.1"), 1], [0, None]),
        ({"at_most": 0}, [0, -1.5], [1, ""]),
        ({"at_most": "2024-05-01"}, [NOON, NOON.date()], [date(2024, 5, 2), None]),
        ({"at_least": "2024-05-01T12:00"}, [NOON, NOON.date()], [NOON.replace(hour=11)]),
        ({"is": "filled"}, [0, False], [" "]),
        ({"is": "empty"}, [[], None], [0]),
        (
            {"is": "valid_email"},
            [" bo@example.org ", "bo@crm.test"],
            ["bo@", "bo@x", "a b@c.de", ""],
        ),
        (
            {"is": "valid_phone"},
            ["(415) 555-0134", "020 7946 0958", "+49 30 901820"],
            ["12345", "none", "000-000-0000", "+1 415 555", None],
        ),
    ],
)
def test_each_test_passes_what_it_should(test, passes, fails):
    assert [v for v in passes + fails if filtered(test, v).values["a"]] == passes


@pytest.mark.parametrize(
    ("test", "value"),
    [
        ({"at_least": 1}, "2"),
        ({"at_least": 5}, True),
        ({"at_least": 1}, float("nan")),
        ({"at_least": 1}, NOON),
        ({"at_least": "2030-01-01T00:00Z"}, datetime(2024, 1, 1)),
        ({"contains": "1"}, 2),
        ({"is": "valid_email"}, 2),
    ],
)
def test_a_test_that_cannot_use_a_value_is_skipped(test, value):
    result = filtered(test, value)

    assert (result.values["a"], problems(result)) == ("x", [("wrong_type", "t")])


def test_an_unusable_test_is_skipped_for_every_record():
    document = rule("append", where=[{"field": "t", "at_least": 5}])

    assert merge(document, {"a": "x", "t": 1}, {"a": "y", "t": "?"}).values["a"] == "x, y"


def test_any_needs_one_of_its_usable_tests():
    either = {"any": [{"field": "t", "at_least": 5}, {"field": "a", "in": ["y"]}, *ACTIVE]}
    records = [{"a": "x", "t": "?"}, {"a": "y"}, {"a": "z", "on": True}]

    assert merge(rule("append", where=[either]), *records).values["a"] == "y, z"


def test_a_record_must_pass_both_the_documents_filter_and_the_rules():
    document = rule("append", where=[{"field": "a", "not_in": ["y"]}]) | {"where": ACTIVE}
    records = [{"a": "x"}, {"a": "y", "on": True}, {"a": "z", "on": True}]

    assert merge(document, *records).values["a"] == "z"


@pytest.mark.parametrize("strategy", ["do_not_merge", "any_true"])
def test_the_documents_filter_spares_two_strategies(strategy):
    result = merge(rule(strategy) | {"where": ACTIVE}, {"a": True}, {"a": False, "on": True})

    assert result.values["a"] is True


def test_any_true_still_obeys_its_own_filter():
    result = merge(rule("any_true", where=ACTIVE), {"a": True}, {"a": False, "on": True})

    assert (result.values["a"], result.discarded) == (False, {"a": [True]})


def test_the_documents_filter_does_not_choose_the_survivor():
    result = merge({"where": ACTIVE}, {"a": "x"}, {"a": "y", "on": True})

    assert (result.survivor, result.values["a"]) == (1, "y")


def test_a_document_filter_that_nobody_passes_is_ignored_and_reported():
    result = merge({"where": [{"any": ACTIVE}, {"field": "a", "is": "filled"}]}, *column("", "x"))

    assert (result.values["a"], problems(result)) == ("x", [("filtered_out", "on")])


def test_a_rules_way_of_comparing_applies_only_to_its_own_fields():
    where = [{"field": "a", "in": ["x"]}, {"field": "t", "in": ["web"]}]
    records = [{"a": "X", "t": "WEB"}, {"a": "x", "t": "WEB"}]

    assert merge(rule("append", compare="exact", where=where), *records).values["a"] == "x"


def test_a_filter_reads_the_records_as_they_were():
    document = rule("always_replace", "t", priority=[{"by": "longest"}])
    document["rules"] += rule("append", where=[{"field": "t", "in": ["s"]}])["rules"]

    assert merge(document, {"t": "s", "a": "x"}, {"t": "long", "a": "y"}).values["a"] == "x"
