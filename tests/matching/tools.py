"""Invented contacts, and the sets as they are stored."""

import random

from crm_merge.contacts.models import Contact
from crm_merge.matching import store_sets
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.search import sets_in_table
from crm_merge.models import DuplicateSet
from crm_merge.registry import get_schema
from tests.merge_rules.matching.people import person, strangers

MIRA = person("Mira Voss", email="mira@a.example")
TOM = person("Tom Alder", mobile="202-555-0177")


def add(*records):
    """Insert contacts with no signal, as an import does."""
    return Contact.objects.bulk_create(Contact(**record) for record in records)


def crowd(size=40):
    """Enough other contacts for a few changes to count as few."""
    return add(*strangers(size))


def live():
    return DuplicateSet.objects.filter(state__in=DuplicateSet.LIVE).order_by("pk")


def live_members():
    return sorted(found.member_pks() for found in live())


def pks(*records):
    return sorted(record.pk for record in records)


def people_with_copies(count, seed=0):
    """People with common names in a few offices, and a third as many damaged copies, shuffled."""
    rng = random.Random(seed)
    given = ["Mira", "José", "Ana María", "Robert", "Bob", "Zoë", "Wei", "Tom", "J."]
    family = ["Voss", "de la Cruz", "Okoro", "Müller", "Chen", "Alder (née Roth)"]
    people = [
        {
            **stranger,
            "first_name": rng.choice([*given, stranger["first_name"]]),
            "last_name": rng.choice([*family, *[stranger["last_name"]] * 4]),
            "company": rng.choice(["Birch Logistics Ltd", "Kestrel GmbH", ""]),
            "city": rng.choice(["Leeds", "Köln"]),
            "phone": rng.choice(["+1 202 555 0100", f"+1 202 555 0100 x{number}", ""]),
            "mobile": rng.choice([f"+44 7700 9{number:05}", ""]),
        }
        for number, stranger in enumerate(strangers(count, seed))
    ]
    for _ in range(count // 3):
        copy = rng.choice(people).copy()
        name = rng.choice(sorted(copy))
        people.append(copy | {name: rng.choice(["", copy[name][:-1], copy[name].upper()])})
    rng.shuffle(people)
    return people


def found_sets(model=Contact):
    return set(store_sets.stored_sets(get_schema(model)).replaceable.values())


def sets_in_one_process(model=Contact):
    """What the matcher finds with the whole table in memory, and none of a scan's phases."""
    schema = get_schema(model)
    return set(sets_in_table(MatchConfig(schema), store_sets.stored_sets(schema)))
