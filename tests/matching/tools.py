"""Invented contacts, and the sets as they are stored."""

from crm_merge.contacts.models import Contact
from crm_merge.models import DuplicateSet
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
