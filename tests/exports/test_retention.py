"""Imported rows forget expired and erased people, and the next import and export still work."""

from datetime import timedelta

import pytest
from django.utils import timezone

from crm_merge import actions
from crm_merge.contacts.models import Contact
from crm_merge.models import ImportedRow, Merge
from crm_merge.retention.erasure import expire_snapshots

HEADER = "Id,First Name,Title,City,Company,Opt Out"
FILE = (HEADER, "a,Annabel,Buyer,,,no", "b,Nan,Clerk,Oslo,,no")


def merge_and_expire():
    first, *others = Contact.objects.order_by("pk")
    actions.merge([first, *others], survivor=first)
    Merge.objects.update(merged_at=timezone.now() - timedelta(days=4000))
    expire_snapshots()


def stored():
    return str(list(ImportedRow.objects.values()))


@pytest.fixture
def expired(load):
    load(*FILE)
    merge_and_expire()


def test_a_merged_away_rows_cells_expire_with_the_snapshot(expired, export):
    assert "Clerk" not in stored()
    assert export("removals") == [{"Id": "b", "surviving_id": "a"}]
    assert export("changes") == [{"Id": "a", "City": "Oslo"}]


def test_an_expired_row_brings_only_the_cells_that_change(expired, load):
    Contact.objects.update(city="")
    assert "Skipped 2 rows already here" in load(*FILE)

    load(*FILE[:2], "b,Nan,Clerk,Oslo,Nib,yes")

    assert Contact.objects.values_list("city", "company", "email_opt_out").get() == (
        "",
        "Nib",
        True,
    )
    assert "Clerk" not in stored()


def test_an_expired_row_that_its_source_keeps_still_gets_its_changes(load, export):
    load(HEADER, FILE[1])
    load(HEADER, FILE[2], source="shop")
    merge_and_expire()

    assert export("changes", "--source=shop") == [
        {"Id": "b", "First Name": "Annabel", "Title": "Buyer"}
    ]


@pytest.mark.parametrize("key", ["Ann@Example.com", "+1 202 771 0142", "ann.quill"])
def test_a_personal_id_is_erased_and_its_row_is_still_recognised(load, key):
    header, cells = "Id,First Name,Last Name,Email,Opt Out", f"{key},Ann,Quill,ann@example.com"
    load(header, f"{cells},no")
    actions.erase(Contact, Contact.objects.get().pk)
    Contact.objects.update(external_id="", first_name="", last_name="", email="")

    load(header, f"{cells},yes")

    assert key not in stored()
    assert Contact.objects.values_list("email", "email_opt_out").get() == ("", True)


def test_a_deleted_managers_email_leaves_the_rows_that_named_her(load):
    load("Id,reports_to", "ann@example.com,", "ben@example.com,ann@example.com")

    Contact.objects.get(external_id="ann@example.com").delete()

    assert "ann@" not in stored()
    assert "ben@" in stored()
