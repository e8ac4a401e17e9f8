"""What matching stores about an encrypted field cannot be used to guess its values."""

import numpy as np
import pytest

from crm_merge import actions
from crm_merge.matching.config import MatchConfig
from crm_merge.models import MatchEntry, MatchKey, MatchSetup
from crm_merge.registry import get_schema
from merge_rules.matching import Statistics
from tests.host.topics.linked import Buyer
from tests.matching.tools import live, live_members, pks
from tests.merge_rules.matching.people import person, strangers

pytestmark = pytest.mark.django_db

MIRA = person("Mira Voss", tax_number="731-04-2291")


@pytest.fixture
def pair():
    Buyer.objects.bulk_create(Buyer(**r) for r in strangers(8, tax_number="402-77-1830"))
    records = Buyer.objects.bulk_create(Buyer(**MIRA) for _ in range(2))
    actions.scan(Buyer)
    return records


def stored_hashes():
    statistics = Statistics.from_bytes(bytes(MatchSetup.objects.get().statistics))
    return [
        set(statistics.hashes.tolist()),
        set(MatchKey.objects.values_list("value", flat=True)),
        set(MatchEntry.objects.values_list("digest", flat=True)),
    ]


def test_an_encrypted_field_is_matched_and_checked(pair):
    matches = actions.find_duplicates(Buyer(**MIRA))

    assert (live_members(), live().get().confidence) == ([pks(*pair)], "certain")
    assert [(m.record.pk, m.score) for m in matches] == [
        (k, live().get().score) for k in pks(*pair)
    ]


def test_every_stored_hash_depends_on_the_secret_key(pair, settings):
    before = stored_hashes()
    settings.SECRET_KEY = "another key"

    assert not actions.scan(Buyer, incremental=True).incremental

    for old, new in zip(before, stored_hashes(), strict=True):
        assert len(old) == len(new) > 0
        assert old.isdisjoint(new)


def test_the_stored_counts_can_be_read_with_the_key(pair):
    setup = MatchConfig(get_schema(Buyer))
    hashes, counts = np.array([3, 5, 9], np.uint64), np.array([30, 50, 90], np.uint32)

    setup.store_statistics(Statistics(hashes=hashes, counts=counts))

    wanted = np.array([9, 4, 3], np.uint64)
    assert MatchConfig(setup.schema).statistics.count(wanted).tolist() == [90, 0, 30]
