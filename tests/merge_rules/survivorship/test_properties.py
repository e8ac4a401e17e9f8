"""What must hold for any rules and any records."""

from contextlib import suppress
from copy import deepcopy
from datetime import UTC, date, datetime
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from merge_rules import InvalidRules, RuleSet, alike, is_empty
from merge_rules.survivorship import CRITERIA, DEFAULT_STRATEGIES, KINDS, STRATEGIES
from tests.merge_rules.survivorship.helpers import column, merge, rule

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

FIELDS = "abcd"
PICKS = ("fill_if_empty", "always_replace")
JOINS = ("append", "merge_all_values")
TEXTS = ["", " ", "§p", "§P ", "§q", "§q|§r", "§r | §s"]
NUMBERS = [None, 0, 1, 2.5, Decimal("2.50"), 7]
OTHERS = [True, False, float("nan"), [], ["§p"], ["§p", "§t"], {"k": ["§p"]}]
DATES = [date(2024, 1, 1), datetime(2024, 1, 2), datetime(2024, 1, 3, tzinfo=UTC)]

fields = st.sampled_from(FIELDS)
texts = st.sampled_from(TEXTS)
anything = st.sampled_from(TEXTS + NUMBERS + OTHERS + DATES)
columns = {"a": texts, "b": texts, "c": st.sampled_from(NUMBERS), "d": anything}
record_sets = st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=4)

OPERANDS = [("is", "filled"), ("not_in", ["§q"]), ("contains", "p"), ("at_least", 1)]
tests = st.builds(lambda f, test: {"field": f, test[0]: test[1]}, fields, st.sampled_from(OPERANDS))


def criterion(by, field):
    spec = CRITERIA[by]
    return (
        {"by": by}
        | ({"field": field} if spec.takes_field else {})
        | ({"values": ["§q", 1]} if spec.takes_values else {})
    )


priorities = st.lists(st.builds(criterion, st.sampled_from(list(CRITERIA)), fields), max_size=2)
OPTIONS = {
    "where": st.lists(tests, max_size=1),
    "priority": priorities,
    "condition": st.just("field_is_empty"),
    "overflow": st.just("drop_values"),
    **dict.fromkeys(
        ("together", "allow_empty", "split", "ignore_case", "hold_if_different"), st.booleans()
    ),
}


def rules_of(strategy):
    named = st.lists(fields, min_size=1, max_size=3, unique=True)
    optional = {key: OPTIONS[key] for key in STRATEGIES[strategy].options if key in OPTIONS}
    return st.fixed_dictionaries(
        {"fields": named, "strategy": st.just(strategy)}, optional=optional
    )


def documents(strategies=STRATEGIES):
    return st.fixed_dictionaries(
        {
            "survivor": priorities.filter(lambda criteria: {"by": "surviving"} not in criteria),
            "where": OPTIONS["where"],
            "default": st.fixed_dictionaries({"strategy": st.sampled_from(DEFAULT_STRATEGIES)}),
            "rules": st.lists(st.one_of(*map(rules_of, strategies)), min_size=1, max_size=3),
        }
    )


def pieces(value, split):
    if isinstance(value, list):
        return value
    return value.split("|") if split and isinstance(value, str) else [value]


def among(value, values):
    return any(alike(value, other) for other in values)


@seeded
@given(documents(PICKS), record_sets)
def test_each_picked_value_comes_from_the_record_named_as_its_source(document, records):
    for field, decision in merge(document, *records).decisions.items():
        if not is_empty(decision.value):
            [source] = decision.sources
            assert repr(records[source - 1][field]) == repr(decision.value)


@seeded
@given(st.sampled_from(PICKS), priorities, OPTIONS["where"], record_sets)
def test_a_group_comes_from_one_record(strategy, priority, where, records):
    values = merge(rule(strategy, "abc", priority=priority, where=where), *records).values

    assert any(all(alike(values[f], record.get(f)) for f in "abc") for record in [*records, {}])


@seeded
@given(documents(), record_sets)
def test_every_input_is_kept_or_listed_as_discarded(document, records):
    rule_set = RuleSet.from_dict(document)

    result = merge(document, *records, max_lengths={"a": 6})

    for field, decision in result.decisions.items():
        decider = rule_set.rule_for(field)
        if decider.strategy not in (*DEFAULT_STRATEGIES, *JOINS):
            continue
        found = [decision.value, *decision.discarded]
        if decider.strategy in JOINS:
            value = decision.value
            found += (
                value.split(decider.delimiter) if isinstance(value, str) else pieces(value, False)
            )
        for value in (record[field] for record in records if not among(record[field], found)):
            for part in pieces(value, decider.split) if decider.strategy in JOINS else [value]:
                whole = decider.strategy in JOINS and str(part) in str(decision.value)
                assert is_empty(part) or whole or among(part, found)


@seeded
@given(record_sets, st.integers(0, 3))
def test_every_number_is_added_or_listed_as_discarded(records, least):
    document = rule("sum", "c", where=[{"field": "c", "at_least": least}])

    decision = merge(document, *records).decisions["c"]

    added = [records[id_ - 1]["c"] for id_ in decision.sources]
    assert (decision.value or 0) == sum(map(float, added))
    assert all(among(record["c"], [None, *added, *decision.discarded]) for record in records)


@seeded
@given(st.sampled_from(PICKS), priorities, record_sets)
def test_a_spill_loses_nothing_unseen(strategy, priority, records):
    result = merge(rule(strategy, priority=priority, spill_to="b"), *records)

    for field in "ab":
        found = [None, result.values[field], result.values["b"], *result.discarded.get(field, [])]
        assert all(among(record[field], found) for record in records)


@seeded
@given(documents(), record_sets)
def test_a_discarded_value_is_listed_once_and_is_not_the_result(document, records):
    result = merge(document, *records)

    for field, lost in result.discarded.items():
        assert lost
        for place, value in enumerate(lost):
            assert not among(value, [None, result.values[field], *lost[:place]])


@seeded
@given(documents(), record_sets)
def test_merging_changes_no_input_and_gives_the_same_result_again(document, records):
    records = [{"id": id_, **deepcopy(record)} for id_, record in enumerate(records)]
    before = repr((document, records))
    rule_set = RuleSet.from_dict(document)

    first, second = rule_set.merge(records), rule_set.merge(records)

    assert repr((document, records)) == before
    assert repr(first) == repr(second)


@seeded
@given(documents(), record_sets)
def test_reasons_and_problems_quote_no_values(document, records):
    result = merge(document, *records, max_lengths={"a": 3})

    sentences = [result.survivor_reason, *(problem.message for problem in result.problems)]
    for sentence in sentences + [decision.reason for decision in result.decisions.values()]:
        assert sentence.endswith(".")
        assert not {"§", "{"} & set(sentence)


@seeded
@given(st.lists(texts, min_size=1))
def test_merging_all_values_again_adds_nothing(values):
    document = rule("merge_all_values")
    once = merge(document, *column(*values)).values["a"]

    assert merge(document, *column(once, *values)).values["a"] == once


def slots(node):
    """Every place in a document that holds a value."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], (list, dict)):
            yield from slots(node[key])


@settings(seeded, max_examples=40)
@given(documents(), st.sampled_from(sorted(KINDS)))
def test_a_damaged_document_is_refused_or_works(document, kind):
    for node, key in list(slots(document)):
        sound = node[key]
        for junk in (None, 1, True, "", "x", [], [[]], [None], {}, {1: 2}):
            node[key] = junk
            with suppress(InvalidRules):
                rule_set = RuleSet.from_dict(document)
                rule_set.check(dict.fromkeys(FIELDS, kind))
                assert all(r.describe().endswith(".") for r in (rule_set.default, *rule_set.rules))
                assert rule_set.merge([{"id": 1, "a": "p"}, {"id": 2, "c": 1}]).survivor in (1, 2)
        node[key] = sound


@given(documents(), record_sets)
def test_grouped_fields_share_their_explanation(document, records):
    decisions = merge(document, *records).decisions
    groups = decisions.grouped(decisions)
    assert sorted(field for group in groups for field in group) == sorted(decisions)
    for group in groups:
        said = [decisions[field] for field in group]
        assert len({(d.outcome, tuple(d.sources), d.reason) for d in said}) == 1
