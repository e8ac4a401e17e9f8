import datetime

import pytest

from merge_rules.matching import MatchRules, explain_pair
from tests.merge_rules.matching.people import RULES, grades, person


@pytest.mark.parametrize(
    ("field", "kind", "one", "two", "grade"),
    [
        ("first_name", "first_name", "João", "JOAO", "same"),
        ("first_name", "first_name", "Дмитрий", "Dmitriy", "same"),
        ("first_name", "first_name", "Dr. Ana", "Ana", "same"),
        ("first_name", "first_name", "Mary-Ann", "Mary Ann", "same"),
        ("first_name", "first_name", "Robert (Bob)", "Robert", "same"),
        ("first_name", "first_name", "Robert", "Bob", "variant"),
        ("first_name", "first_name", "Katherine", "Katheirne", "typo"),
        ("first_name", "first_name", "K.", "Katherine", "initial"),
        ("first_name", "first_name", "K", "K", "initial"),
        ("first_name", "first_name", "Mario", "Maria", "similar"),
        ("first_name", "first_name", "Daniel", "Daniela", "similar"),
        ("first_name", "first_name", "Tom", "Ana", "different"),
        ("last_name", "last_name", "O'Neil", "ONEIL", "same"),
        ("last_name", "last_name", "van der Berg", "Vanderberg", "same"),
        ("last_name", "last_name", "Okafor, PhD", "Okafor", "same"),
        ("last_name", "last_name", "Herr", "Herr", "same"),
        ("email", "email", "mira@a.example; mv@b.example", "mira@a.example", "same"),
        ("last_name", "last_name", "Null", "Null", "same"),
        ("last_name", "last_name", "Müller", "Mueller", "typo"),
        ("last_name", "last_name", "Okafor-Lind", "Okafor", "variant"),
        ("email", "email", " MIRA@Example.com", "mira+news@example.com", "same"),
        ("email", "email", "Mira Voss <mira@a.example>", "mailto:mira@a.example", "same"),
        ("email", "email", "mira.voss@gmail.com", "miravoss@googlemail.com", "variant"),
        ("email", "email", "mira.voss@gmial.com", "mira.voss@gmail.com", "typo"),
        ("email", "email", "mvoss@a.example", "mvoss2@a.example", "different"),
        ("email", "email", "mvoss@a.example", "tvoss@a.example", "different"),
        ("phone", "phone", "+12025550102", "1 (202) 555-0102", "same"),
        ("phone", "phone", "+44 (0)20 7946 0958", "020 7946 0958", "same"),
        ("phone", "phone", "0049 30 901820", "030/901820", "same"),
        ("phone", "phone", "202.555.0102 ext. 12", "2025550102.0", "same"),
        ("phone", "phone", "555-0102", "202-555-0102", "variant"),
        ("phone", "phone", "202-555-0120", "202-555-0102", "typo"),
        ("company", "company", "The Birch & Alder Co., Ltd.", "birch and alder", "same"),
        ("company", "company", "Nordlicht GmbH & Co. KG", "Nordlicht", "same"),
        ("company", "company", "Birch Logistics", "Birch", "variant"),
        ("company", "company", "Store 12", "Store 13", "different"),
        ("street", "street", "14 North Quince Street", "14 N. Quince St", "same"),
        ("street", "street", "Lindenstraße 4", "Lindenstr. 4", "same"),
        ("street", "street", "14 Quince Lane, Dunmore", "14 Quince Ln", "variant"),
        ("street", "street", "14 Quince Lane", "15 Quince Lane", "similar"),
        ("postal_code", "postal_code", "02144-1234", "2144", "same"),
        ("postal_code", "postal_code", "SW1A 1AA", "sw1a1aa", "same"),
        ("birthdate", "birthdate", datetime.date(1984, 3, 7), "1984-03-07", "same"),
        ("birthdate", "birthdate", "1984-03-07", "1984-07-03", "typo"),
        ("birthdate", "birthdate", "1984-03-07", "1961-11-22", "different"),
    ],
)
def test_values_are_graded_by_meaning_not_spelling(field, kind, one, two, grade):
    a, b = person("Mira Voss", **{field: one}), person("Mira Voss", **{field: two})

    assert grades(a, b)[kind] == grades(b, a)[kind] == grade


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("email", "   "),
        ("email", None),
        ("email", "noemail@a.example"),
        ("email", "ask at reception."),
        ("phone", "000-000-0000"),
        ("phone", "+1 999 999 9999"),
        ("phone", "123-456-7890"),
        ("company", "N/A"),
        ("company", "Self-employed"),
        ("last_name", "[not provided]"),
        ("first_name", "Unknown"),
        ("birthdate", "1900-01-01"),
        ("birthdate", "0000-00-00"),
        ("postal_code", "00000"),
    ],
)
def test_a_blank_or_placeholder_is_no_evidence(field, value):
    assert grades({field: value}, {field: value}) == {}


@pytest.mark.parametrize(
    "typed",
    [
        {"first_name": "Voss", "last_name": "Maria"},
        {"first_name": "Maria Voss"},
        {"last_name": "Maria Voss"},
        {"last_name": "Voss, Maria"},
        {"first_name": "Maria T.", "last_name": "Voss"},
    ],
)
def test_a_name_is_found_in_whichever_field_it_was_typed(typed):
    assert grades(typed, person("Maria Voss")) == {"first_name": "same", "last_name": "same"}


def test_a_chinese_name_matches_its_romanisation():
    found = grades({"last_name": "王小明"}, {"first_name": "Xiao Ming", "last_name": "Wang"})

    assert found == {"first_name": "same", "last_name": "same"}


def test_a_full_name_field_is_compared_part_by_part():
    rules = MatchRules.from_dict({"fields": [{"field": "name", "kind": "full_name"}]})

    found = grades({"name": "Mr Robert T. de Vries, Jr."}, {"name": "de Vries Jr, Bob"}, rules)

    assert (found["first_name"], found["last_name"]) == ("variant", "same")


def test_evidence_names_the_two_fields_that_agree():
    one = {"email": "a@a.example", "other_email": "mira@b.example", "mobile": "202-555-0102"}
    two = {"email": "mira@b.example", "phone": "(202) 555 0102"}

    fields = {item.kind: item.fields for item in explain_pair(RULES, one, two).evidence}

    assert fields["email"] == ("other_email", "email")
    assert fields["phone"] == ("mobile", "phone")


def test_agreement_gives_points_and_difference_takes_them():
    one = person("Mira Voss", birthdate="1984-03-07")
    two = person("Mira Voss", birthdate="1961-11-22")

    points = {item.kind: item.points for item in explain_pair(RULES, one, two).evidence}

    assert points["last_name"] > 0 > points["birthdate"]
