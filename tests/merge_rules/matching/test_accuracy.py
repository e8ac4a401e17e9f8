"""Accuracy on synthetic tables that are made here, so that it is checked in a fresh clone."""

import random

from merge_rules.matching import propose
from merge_rules.word_lists import common_given_names
from tests.benchmarks.accuracy import Tally, members_of
from tests.merge_rules.matching.people import RULES

GIVEN = sorted(name for name in common_given_names() if len(name) > 3)
FORMS = ["", " Ltd", " Limited", " Ltd."]
TRADES = ["Tools", "Foods", "Logistics", "Dental", "Capital", "Print"]


class Maker(random.Random):
    def word(self):
        return "".join(self.choice("bdfgklmnprstv") + self.choice("aeiou") for _ in range(3))

    def phone(self):
        return f"{self.randrange(201, 790)}-{self.randrange(200, 999)}-{self.randrange(1000, 9999)}"

    def place(self):
        street = f"{self.randrange(1, 400)} {self.word()} Road"
        return {"street": street, "city": self.choice(["Dunmore", "Eastby"]), "phone": self.phone()}

    def person(self, first=None, last=None):
        first, last = first or self.choice(GIVEN), last or self.word()
        email = f"{first}.{last}@{self.word()}.example"
        return {"first_name": first, "last_name": last, "email": email, "mobile": self.phone()}

    def typed_again(self, record, name):
        """A copy that lacks some values, and may have a slip in its name."""
        copy = {key: value for key, value in record.items() if "name" in key or self.random() < 0.7}
        if self.random() < 0.15:
            at = self.randrange(2, len(copy[name]) - 1)
            copy[name] = copy[name][:at] + copy[name][at + 1 :]
        return copy


def tallies(rules, entities):
    """`entities` has the records of each person or organisation."""
    rows = [(number, record) for number, records in enumerate(entities) for record in records]
    labels = {at: number for at, (number, _) in enumerate(rows)}
    members = members_of(rules, [r | {"external_id": at} for at, (_, r) in enumerate(rows)])
    return Tally(labels, members, ("certain", "likely")), Tally(labels, members, ("certain",))


def test_people_are_found_and_no_relative_or_namesake_is_certain():
    make, entities = Maker(1), []
    for number in range(1200):
        home = make.place()
        one = make.person() | home
        entities.append(
            [one, *(make.typed_again(one, "last_name") for _ in range(number % 4 == 0))]
        )
        if number % 10 == 1:
            entities.append([make.person(last=one["last_name"]) | home])
        if number % 50 == 2:
            # A son, or a colleague, with the same name at the same address.
            entities.append([make.person(one["first_name"], one["last_name"]) | home])

    both, certain = tallies(RULES, entities)

    assert both.f1 >= 0.93
    assert certain.precision == 1
    assert certain.recall >= 0.8


def test_organisations_are_found_and_no_branch_or_neighbour_is_certain():
    make, entities = Maker(1), []

    def firm():
        word = make.word() + make.word()[:2]
        return {"name": f"{word} {make.choice(TRADES)}", "website": f"{word}.example"}

    for number in range(800):
        office = make.place()
        one = firm() | office
        copies = [make.typed_again(one, "name") for _ in range(number % 8 if number % 8 < 3 else 0)]
        entities.append([one, *(c | {"name": c["name"] + make.choice(FORMS)} for c in copies)])
        if number % 16 == 3:
            entities.append([one | make.place()])
        if number % 16 == 4:
            entities.append([firm() | office | {"phone": make.phone()}])

    rules = propose(dict.fromkeys(["name", "website", "street", "city", "phone"], "text"))
    both, certain = tallies(rules, entities)

    assert both.f1 >= 0.93
    assert certain.precision == 1
    assert certain.recall >= 0.6
