"""A whole import can be undone, and what happened since stays."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from crm_merge import UndoRefused, actions
from crm_merge.contacts.models import Account, Activity, Contact
from crm_merge.imports.undo import undo_import
from crm_merge.models import ImportChange, ImportedFile, ImportedRow
from crm_merge.sweep import periodic
from tests.host.tools import make_user
from tests.imports.tools import contact, everything, merge, sync

pytestmark = pytest.mark.django_db

HEADER = "Id,First Name,Title,Opt Out,ReportsToId"
FIRST = (HEADER, "1,Ann,Buyer,no,2", "2,Ben,Clerk,no,")
SECOND = (f"{HEADER},Tier", "1,Ann,Chair,yes,3,Gold", "3,Cy,,no,1,")


def undo(file, user=None):
    """Undo an import, having checked that the preview changes nothing and says the same."""
    before, preview = state(), undo_import(file, user, dry_run=True)
    assert state() == before
    result = actions.undo_import(file, user=user)
    assert result == preview
    return result


def state():
    return everything("contacts"), list(ImportedRow.objects.order_by("pk").values())


def test_records_rows_fields_and_the_mapping_come_back_exactly():
    empty = state()
    first = sync(*FIRST).file
    before = state()
    second = sync(*SECOND, complete=True, mapping={"Title": "notes"}).file

    result = undo(second)

    assert state() == before
    assert (result.removed, result.restored, result.opt_outs_lifted) == (1, 1, 1)
    assert sync(*FIRST).unchanged == 2
    undo(first)
    assert state() == empty


def test_an_undone_file_can_be_imported_again():
    sync(*FIRST)
    undo(sync(*SECOND).file)

    assert sync(*SECOND).counts.items() >= {"created": 1, "updated": 1}.items()


def test_a_later_edit_stays():
    sync(*FIRST)
    second = sync(*SECOND).file
    Contact.objects.filter(external_id="1").update(title="Dean")
    Contact.objects.filter(external_id="3").update(city="York")

    result = undo(second)

    assert (contact("1").title, contact("1").email_opt_out, contact("3").city) == (
        "Dean",
        False,
        "York",
    )
    assert [row.who for row in result.kept.rows] == ["Ann", "Cy"]


def test_a_record_with_related_rows_stays_and_so_does_its_manager():
    file = sync(*FIRST, "3,Cy,,,").file
    sync(HEADER, "4,Di,,,1")
    Activity.objects.create(contact=contact("2"))

    undo(file)

    assert sorted(Contact.objects.values_list("external_id", flat=True)) == ["1", "2", "4"]
    assert contact("1").reports_to == contact("2")


def test_merged_records_stay_until_their_merge_is_undone():
    file = sync(HEADER, "1,Ann,,,", "2,Ann,Clerk,,", "3,Cy,,,").file
    merged = merge("1", "2")

    assert (undo(file).kept.count, Contact.objects.count()) == (2, 1)
    actions.undo(merged)
    assert (undo(file).removed, Contact.objects.count()) == (2, 0)


def test_links_that_it_filled_wait_again():
    sync("Id,First Name,AccountId", "1,Ann,7", source="crm")
    before = state()

    undo(sync("Id,Name", "7,Nib", model=Account, source="crm").file)

    assert state() == before


def test_a_later_import_of_the_same_rows_is_undone_first():
    first, second = sync(*FIRST).file, sync(*SECOND).file

    with pytest.raises(UndoRefused, match=f"Undo import {second.pk} first"):
        undo(first)


def test_it_needs_the_import_permission():
    with pytest.raises(PermissionDenied):
        undo(sync(*FIRST).file, user=make_user("ana", "undo"))


def test_its_changes_expire_and_are_erased():
    sync(*FIRST)
    second = sync(*SECOND).file

    actions.erase(Contact, contact("1").pk)
    assert "Buyer" not in str(list(ImportChange.objects.values()))
    ImportedFile.objects.update(imported_at=timezone.now() - timedelta(days=4000))
    periodic.sweep()

    assert not ImportChange.objects.exists()
    with pytest.raises(UndoRefused, match="too old"):
        undo(second)
