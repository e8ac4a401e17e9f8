import pytest

from merge_rules.matching import explain_pair, propose
from tests.merge_rules.matching.people import HOME, RULES, confidence, person, rules_with

EMAIL = {"email": "voss@a.example"}
BORN = {"birthdate": "1984-03-07"}
OFFICE = {**HOME, "company": "Birch Logistics", "email": "info@birch.example"}
UNSURE = (None, "possible")


@pytest.mark.parametrize("shared", [EMAIL, BORN, {"mobile": "202-555-0102"}])
def test_a_name_with_one_personal_detail_is_certain(shared):
    assert confidence(person("Mira Voss", **shared), person("Mira Voss", **shared)) == "certain"


def test_a_name_alone_is_never_certain():
    assert confidence(person("Mira Voss"), person("Mira Voss")) == "likely"


def test_a_first_name_alone_is_no_match():
    assert confidence(person("Tom Alder"), person("Tom Birch")) is None


def test_colleagues_do_not_match():
    assert confidence(person("Mira Voss", **OFFICE), person("Tom Alder", **OFFICE)) is None


def test_colleagues_with_one_first_name_do_not_match():
    assert confidence(person("Tom Birch", **OFFICE), person("Tom Alder", **OFFICE)) in UNSURE


def test_spouses_do_not_match():
    assert confidence(person("Mira Voss", **HOME), person("Tom Voss", **HOME)) is None


def test_spouses_who_share_an_email_are_not_likely():
    shared = HOME | EMAIL

    assert confidence(person("Mira Voss", **shared), person("Tom Voss", **shared)) in UNSURE


@pytest.mark.parametrize(("one", "two"), [("Mira", "Tom"), ("Mario", "Maria"), ("Jason", "Mason")])
def test_twins_are_never_certain(one, two):
    shared = HOME | BORN | EMAIL

    found = confidence(person(f"{one} Voss", **shared), person(f"{two} Voss", **shared))

    assert found != "certain"


def test_junior_is_not_senior():
    junior, senior = person("Tom Voss Jr.", **HOME), person("Tom Voss", suffix="Sr", **HOME)

    explanation = explain_pair(RULES, junior, senior)

    assert explanation.confidence is None
    assert "They are of different generations." in explanation.notes


def test_junior_may_be_the_son_of_a_namesake_without_a_suffix():
    assert confidence(person("Tom Voss Jr", **HOME), person("Tom Voss", **HOME)) == "likely"


def test_another_date_of_birth_is_never_certain():
    one = person("Tom Voss", birthdate="1955-01-20", **HOME, **EMAIL)

    assert confidence(one, {**one, **BORN}) == "likely"


def test_a_new_last_name_is_certain_only_with_two_personal_details():
    before, after = person("Mira Voss", **EMAIL), person("Mira Alder", **EMAIL)

    assert confidence(before, after) == "likely"
    assert confidence(before | BORN, after | BORN) == "certain"


def test_nameless_records_match_on_a_personal_email():
    assert confidence(EMAIL, EMAIL) == "certain"


def test_a_nameless_record_is_not_certain_to_be_a_named_one():
    assert confidence(EMAIL, person("Mira Voss", **EMAIL)) == "likely"


def test_a_nameless_record_does_not_match_on_the_office():
    assert confidence(OFFICE, person("Mira Voss", **OFFICE)) in UNSURE


def test_a_field_that_must_not_differ_forbids_a_match_only_when_both_have_it():
    rules = rules_with(brand={"kind": "value", "must": "not_differ"})
    mira = person("Mira Voss", **EMAIL)

    assert confidence({**mira, "brand": "A"}, {**mira, "brand": "B"}, rules) is None
    assert confidence({**mira, "brand": "A"}, mira, rules) == "certain"


def test_a_field_that_must_agree_must_also_be_filled():
    rules = rules_with(birthdate={"must": "agree"})
    mira = person("Mira Voss", **EMAIL)

    assert confidence(mira | BORN, mira, rules) is None
    assert confidence(mira | BORN, mira | BORN, rules) == "certain"


@pytest.mark.parametrize("ignored", ["VOSS@a.example", "@a.example"])
def test_an_ignored_value_is_no_evidence(ignored):
    assert explain_pair(rules_with(email={"ignore": [ignored]}), EMAIL, EMAIL).evidence == ()


def test_an_ignored_name_is_no_evidence():
    rules = rules_with(last_name={"ignore": ["Web lead"]})

    assert explain_pair(rules, *[{"last_name": "WEB LEAD"}] * 2).evidence == ()


def test_a_weight_multiplies_the_points():
    def points(weight):
        return explain_pair(rules_with(birthdate={"weight": weight}), BORN, BORN).evidence[0].points

    assert points(2) == pytest.approx(2 * points(1), abs=0.2)
    assert points(0) == 0


def test_thresholds_decide_the_confidence():
    rules = rules_with(thresholds={"likely": 99.99, "certain": 100})

    assert confidence(person("Mira Voss"), person("Mira Voss"), rules) == "possible"


def test_an_exact_rule_matches_whatever_the_score():
    rules = rules_with(exact=[{"fields": ["tax"], "name": "Same tax number"}])

    found = explain_pair(rules, person("Mira Voss", tax="12-34"), person("Tom Alder", tax="1234"))

    assert (found.confidence, found.notes) == ("certain", ("Same tax number.",))


@pytest.mark.parametrize("value", ["", None, "n/a", "000-00-0000"])
def test_an_exact_rule_needs_a_real_value(value):
    rules = rules_with(exact=[{"fields": ["tax"]}])

    assert confidence({"tax": value}, {"tax": value}, rules) is None


@pytest.mark.parametrize(
    ("one", "two"),
    [("a.b@a.example", "ab@a.example"), (-5, 5), (1.5, 15), ("x" * 300 + "ab", "x" * 300 + "cd")],
)
def test_an_exact_rule_keeps_different_values_apart(one, two):
    rules = rules_with(exact=[{"fields": ["code"]}])

    assert confidence({"code": one}, {"code": two}, rules) is None
    assert confidence({"code": one}, {"code": one}, rules) == "certain"


def test_companies_match_on_their_name_but_neighbours_do_not():
    rules = propose(dict.fromkeys(["name", "website", "street", "city", "phone"], "text"))
    birch = {"name": "Birch Logistics Inc.", **HOME}

    assert confidence(birch, {**birch, "name": "Birch Logistics"}, rules) == "certain"
    assert confidence(birch, {**birch, "name": "Alder Foods"}, rules) in UNSURE
