"""The check on save finds records that were written without `save()` since the last scan."""

from datetime import date

import pytest

from crm_merge import actions
from crm_merge.actions.match_rules import save_match_rules
from crm_merge.contacts.models import Contact
from crm_merge.matching import unindexed
from crm_merge.matching.on_save import note_bulk_write
from tests.host.models import Account, Tenant
from tests.host.topics.linked import Buyer
from tests.matching.tools import MIRA, TOM, add, crowd
from tests.merge_rules.matching.people import person, strangers

pytestmark = pytest.mark.django_db


@pytest.fixture
def large(monkeypatch):
    """Make a table of a few records count as one that is too large to search whole."""
    monkeypatch.setattr(unindexed, "SEARCHED_WHOLE", 5)


def found(record):
    return [match.record for match in actions.find_duplicates(record)]


def scanned():
    records = crowd(10)
    actions.scan(Contact)
    return records


def test_an_imported_record_is_found(dedupe, tmp_path):
    scanned()
    (tmp_path / "new.csv").write_text("First Name,Last Name,Email\nMira,Voss,mira@a.example\n")
    dedupe("import", tmp_path / "new.csv")

    assert found(Contact(**MIRA)) == [Contact.objects.get(last_name="Voss")]


SPELLINGS = [
    ({"other_email": "Mira.Voss+shop@A.example"}, {"email": "mira.voss@a.example"}),
    ({"email": "tom_alder@b.example"}, {"email": "Tom <TOM_ALDER+x@b.example>"}),
    (person("Bob Tyler", phone="(202) 555 01 77"), person("Robert Tiler", phone="202.555.0177 x2")),
    (person("Joao Pena", company="Birch Ltd"), person("João Peña", company="Birch")),
    (person("Ирина Волкова"), person("Ирина Волкова")),
    (
        person("Bill Rath", birthdate=date(1971, 3, 9)),
        person("William Roth", birthdate=date(1971, 3, 9)),
    ),
]


def test_bulk_created_records_are_found_under_other_spellings(large):
    scanned()
    stored = add(*(one for one, _two in SPELLINGS))

    assert [found(Contact(**two)) for _one, two in SPELLINGS] == [[record] for record in stored]


def test_the_closest_of_many_new_namesakes_is_found(large):
    scanned()
    (mira,) = add(MIRA)
    add(*(record | {"last_name": "Voss"} for record in strangers(150, seed=3)))

    assert found(Contact(**MIRA)) == [mira]


def test_a_new_record_without_a_serial_key_is_found(large):
    Buyer.objects.bulk_create(Buyer(**record) for record in strangers(10))
    actions.scan(Buyer)
    stored = Buyer.objects.bulk_create([Buyer(**MIRA)])

    assert found(Buyer(**MIRA)) == stored


def test_a_table_that_was_never_scanned_is_searched():
    (mira,) = add(MIRA)
    crowd(510)

    assert found(Contact(**MIRA)) == [mira]


def test_an_updated_record_is_found():
    first, *_ = scanned()
    Contact.objects.filter(pk=first.pk).update(**MIRA)

    assert found(Contact(**MIRA)) == [first]


def test_an_update_to_a_large_table_is_found_once_noted(large, django_capture_on_commit_callbacks):
    first, *_ = scanned()
    Contact.objects.filter(pk=first.pk).update(**MIRA)
    assert found(Contact(**MIRA)) == []

    with django_capture_on_commit_callbacks(execute=True):
        note_bulk_write(Contact)

    assert found(Contact(**MIRA)) == [first]


def test_a_record_that_an_undo_brought_back_is_found(large, django_capture_on_commit_callbacks):
    mira, tom = add(MIRA, TOM)
    merge = actions.merge([mira, tom], survivor=mira)
    scanned()

    with django_capture_on_commit_callbacks(execute=True):
        actions.undo(merge)

    assert found(Contact(**TOM)) == [tom]


def test_new_rules_work_before_the_next_scan(large):
    records = add(TOM | {"external_id": "A-7"})
    scanned()
    save_match_rules(Contact, {"exact": [{"fields": ["external_id"]}]})

    assert found(Contact(external_id="a-7")) == records


def test_a_custom_field_is_searched_within_the_scope():
    north, south = (Tenant.objects.create(name=name) for name in ("north", "south"))
    save_match_rules(Account, {"exact": [{"fields": ["seats"]}]})
    actions.scan(Account)
    ours, _ = Account.objects.bulk_create(
        Account(tenant=tenant, extra={"seats": 17}) for tenant in (north, south)
    )

    assert found(Account(tenant=north, extra={"seats": 17})) == [ours]


def test_a_large_table_with_no_new_rows_is_not_searched(large, django_assert_max_num_queries):
    scanned()

    with django_assert_max_num_queries(8) as queries:
        found(Contact(**MIRA))

    assert not any("LIKE" in query["sql"] for query in queries)
