"""The small labelled sets guard accuracy on every run; tests.benchmarks.accuracy has them all."""

import pytest

from merge_rules.matching import find_duplicates
from tests.benchmarks.accuracy import SPLINK, Tally, read
from tests.merge_rules.matching.people import RULES


@pytest.mark.parametrize("name", ["febrl1", "febrl3", "fake_1000"])
def test_accuracy_is_close_to_splinks_and_certain_sets_are_right(shared, name):
    records = read(shared / "matching" / f"{name}.csv")
    truth = read(shared / "matching" / f"{name}.truth.csv")
    entities = {row["external_id"]: row["entity"] for row in truth}

    members = [
        {"set_id": number, "confidence": found.confidence, **records[member]}
        for number, found in enumerate(find_duplicates(RULES, records))
        for member in found.members
    ]

    assert Tally(entities, members, ("certain", "likely")).f1 >= SPLINK[name] - 0.03
    assert Tally(entities, members, ("certain",)).precision >= 0.998
