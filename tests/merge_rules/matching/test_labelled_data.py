"""The small labelled sets guard accuracy on every run; tests.benchmarks.accuracy has them all."""

import pytest

from tests.benchmarks.accuracy import (
    ORGANISATIONS,
    SPLINK,
    Tally,
    evaluate_organisations,
    members_of,
    read,
)
from tests.merge_rules.matching.people import RULES


@pytest.mark.parametrize("name", ["febrl1", "febrl3", "fake_1000"])
def test_accuracy_is_close_to_splinks_and_certain_sets_are_right(shared, name):
    records = read(shared / "matching" / f"{name}.csv")
    truth = read(shared / "matching" / f"{name}.truth.csv")
    entities = {row["external_id"]: row["entity"] for row in truth}

    members = members_of(RULES, records)

    assert Tally(entities, members, ("certain", "likely")).f1 >= SPLINK[name] - 0.03
    assert Tally(entities, members, ("certain",)).precision >= 0.998


@pytest.mark.parametrize(("name", "least"), ORGANISATIONS.items())
def test_real_organisations_are_found_and_certain_sets_are_right(shared, name, least):
    both, certain = evaluate_organisations(shared / "matching" / "companies" / f"{name}.csv")

    assert both.f1 >= least
    assert certain.precision >= 0.99
