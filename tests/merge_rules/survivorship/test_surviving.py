import pytest

from merge_rules import InvalidRules, RuleSet

PRIORITY = [{"by": "longest"}, {"by": "surviving"}, {"by": "highest", "field": "id"}]


@pytest.mark.parametrize(("own", "result"), [("one", "one"), ("1", "six")])
def test_the_survivor_wins_its_ties_and_later_criteria_rank_the_others(own, result):
    rules = RuleSet.from_dict({"default": {"strategy": "always_replace", "priority": PRIORITY}})
    records = [{"id": 1, "a": "two"}, {"id": 2, "a": own}, {"id": 3, "a": "six"}]
    assert rules.merge(records, survivor_id=2).values["a"] == result


def test_it_cannot_choose_the_survivor():
    with pytest.raises(InvalidRules, match="Remove that criterion"):
        RuleSet.from_dict({"survivor": [{"by": "surviving"}]})
