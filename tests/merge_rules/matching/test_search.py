import random
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from merge_rules.matching import (
    MAX_CLUSTER,
    KeepApart,
    MatchRules,
    Statistics,
    candidate_pairs,
    divide,
    explain_pair,
    explain_pairs,
    find_duplicates,
    stored_keys,
)
from tests.merge_rules.matching.people import (
    HOME,
    RULES,
    learnt_from,
    person,
    rules_with,
    sets,
    strangers,
    table_of,
)

MIRA = person("Mira Voss", email="mira@a.example")


@pytest.mark.parametrize("records", [[], [MIRA], [{}, {}, {}]])
def test_too_little_to_compare_gives_no_sets(records):
    assert sets(records) == []


def test_rules_without_fields_give_no_sets():
    assert sets([MIRA, MIRA], MatchRules()) == []


def test_a_chain_does_not_join_two_people():
    records = [person(name, **HOME) for name in ("John Voss", "J. Voss", "Julia Voss")]

    assert [len(members) for members in sets(records)] == [2]


def test_a_chain_does_not_join_junior_and_senior():
    records = [person("Tom Voss", suffix=suffix, **HOME) for suffix in ("Jr", "", "Sr")]

    assert [len(members) for members in sets(records)] == [2]


def test_a_chain_joins_records_that_only_lack_each_others_fields():
    mobile = {"mobile": "202-555-0102"}

    assert sets([MIRA, MIRA | mobile, person("M. Voss", **mobile)]) == [(0, 1, 2)]


def test_a_set_is_as_sure_as_its_weakest_link():
    (found,) = find_duplicates(RULES, [MIRA, MIRA, person("Mira Voss")])

    assert (found.members, found.confidence) == ((0, 1, 2), "likely")


def test_records_kept_apart_are_not_joined_through_a_third():
    apart = KeepApart([(0, "verdict", "left"), (2, "verdict", "right")])

    (found,) = divide(table_of([MIRA] * 3), Statistics(), [[0, 1, 2]], apart)

    assert [cluster.members for cluster in found] == [(0, 1)]


def test_scopes_share_no_key_and_no_set():
    table = table_of([MIRA, MIRA], scopes=[1, 2])
    one, two = (set(keys) - {0} for keys in stored_keys(table).tolist())

    assert one.isdisjoint(two)
    assert list(divide(table, Statistics(), [[0, 1]])) == [[]]


@pytest.mark.parametrize(
    "shared", [HOME, {"email": "agent@a.example"}, {"first_name": "Web", "last_name": "Lead"}]
)
def test_a_value_shared_by_thousands_makes_no_set_and_few_pairs(shared):
    records = strangers(3000, **shared)

    assert len(candidate_pairs(table_of(records))[0]) < 10 * len(records)
    assert sets(records) == []


def test_a_duplicate_is_found_among_thousands_who_share_its_phone():
    records = strangers(3000, **HOME)

    assert sets([*records, {**records[7], "email": ""}]) == [(7, 3000)]


def test_an_address_that_several_people_use_is_not_personal():
    clients = strangers(8, email="mira@agency.example")
    toms = [person(name, email="mira@agency.example") for name in ("Tom Alder", "Tom Birch")]

    found = find_duplicates(RULES, [*strangers(300, seed=1), *clients, *toms])

    assert [cluster for cluster in found if cluster.confidence == "certain"] == []


def test_a_table_of_couples_who_share_an_email_does_not_teach_that_they_match():
    people = [{**p, "street": f"{n} {p['last_name']} Road"} for n, p in enumerate(strangers(1500))]
    partners = [
        {**one, "first_name": other["first_name"], "email": (one if n % 2 else other)["email"]}
        for n, (one, other) in enumerate(zip(people, strangers(1000, seed=1), strict=False))
    ]

    found = find_duplicates(RULES, [*people, *partners, *people[-100:]])

    # A few of the random first names are alike by chance.
    assert 100 <= sum(cluster.confidence != "possible" for cluster in found) < 105


def test_a_table_without_duplicates_is_ready_for_its_first():
    statistics = learnt_from(strangers(5000))

    assert explain_pairs(table_of([MIRA, MIRA]), statistics, [(0, 1)])[0].confidence == "certain"


def test_an_exact_rule_passes_over_a_value_shared_by_thousands():
    assert sets(strangers(2000, tax="12345"), rules_with(exact=[{"fields": ["tax"]}])) == []


def test_many_copies_of_one_person_are_one_certain_set():
    (found,) = find_duplicates(RULES, [MIRA] * 60 + strangers(20))

    assert (found.members, found.confidence) == (tuple(range(60)), "certain")


def test_no_set_outgrows_the_limit():
    sizes = [len(members) for members in sets([MIRA] * 250)]

    assert (max(sizes), sum(sizes)) == (MAX_CLUSTER, 250)


def points(statistics, one, two, kind):
    explanation = explain_pairs(table_of([one, two]), statistics, [(0, 1)])[0]
    return next(item.points for item in explanation.evidence if item.kind == kind)


def test_a_common_value_counts_for_less_than_a_rare_one():
    statistics = learnt_from(strangers(500) + strangers(200, seed=1, last_name="Voss"))
    rare = person("Mira Quennell")

    assert points(statistics, MIRA, MIRA, "last_name") < points(statistics, rare, rare, "last_name")


def test_a_field_that_often_differs_between_duplicates_counts_less_against_them():
    people = strangers(300, birthdate="1950-02-11")
    careless = learnt_from(people + [{**p, "birthdate": "1987-09-23"} for p in people])
    careful = learnt_from(people + people)
    pair = (MIRA | {"birthdate": "1961-01-05"}, MIRA | {"birthdate": "1999-12-30"})

    assert points(careful, *pair, "birthdate") < points(careless, *pair, "birthdate") - 3


def test_stored_statistics_score_a_set_alone_as_the_scan_did():
    people = strangers(300, city="Dunmore")
    records = people + [{**p, "email": ""} for p in people[:40]]
    stored = Statistics.from_bytes(learnt_from(records).to_bytes())
    scanned = find_duplicates(RULES, records)

    for found in scanned:
        ((alone,),) = divide(table_of([records[i] for i in found.members]), stored, [[0, 1]])
        assert (alone.score, alone.confidence) == (pytest.approx(found.score), found.confidence)
    assert len(scanned) == 40


def test_a_records_keys_do_not_depend_on_the_table():
    assert np.array_equal(
        stored_keys(table_of([MIRA]))[0], stored_keys(table_of([*strangers(50), MIRA]))[-1]
    )


values = st.one_of(
    st.none(), st.text(max_size=12), st.sampled_from(["Mira", "Voss", "m@a.example"])
)
records = st.dictionaries(st.sampled_from(RULES.field_names), values)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(records, records)
def test_any_two_records_score_the_same_in_either_order(one, two):
    forth, back = explain_pair(RULES, one, two), explain_pair(RULES, two, one)

    assert 0 <= forth.score <= 100
    assert (forth.score, forth.confidence) == (pytest.approx(back.score), back.confidence)


def test_a_pair_is_judged_the_same_alone_and_among_many():
    """The check on save grades a few pairs one by one, and a scan grades many in arrays."""
    rng, known = random.Random(0), ("Robert", "Bob", "R", "Maria", "Marine", "Mira")
    whole = person("Mira Voss-Alder", company="Birch and Alder Holdings International", **HOME)
    whole |= {"email": "info@a.example", "other_email": "m.i.r.a.v.oss@gmail.com", "title": "Buyer"}
    whole |= {"mobile": "+44 7911 123456", "postal_code": "18512", "birthdate": "1971-03-09"}

    def varied(text):
        at = rng.randrange(len(text))
        slip, cut = f"{text[:at]}{rng.choice('a17')}{text[at + 1 :]}", text[:at]
        return rng.choice([text, text, "", slip, slip, cut, text.replace(".", "", 4)])

    records = [{name: varied(text) for name, text in whole.items()} for _ in range(40)]
    records += [record | {"first_name": rng.choice(known)} for record in records[:20]]
    table, statistics = table_of(records), learnt_from(records)
    pairs = rng.sample(list(combinations(range(len(records)), 2)), 400)

    together = explain_pairs(table, statistics, pairs)

    assert len({one.confidence for one in together.values()}) > 2
    for start in range(0, len(pairs), 10):
        few = explain_pairs(table, statistics, pairs[start : start + 10], matches_only=True)
        matching = {at: together[start + at] for at in range(10) if together[start + at].confidence}
        assert few == matching
