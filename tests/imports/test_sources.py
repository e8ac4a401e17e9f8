"""Recognising a source, remembering its mapping, and telling older files from newer ones."""

import pytest

from crm_merge import actions
from crm_merge.contacts.models import Account, Contact, CustomField
from crm_merge.imports.importer import FileImport
from crm_merge.imports.opening import open_file
from crm_merge.imports.results import Options
from crm_merge.models import ImportedRow, Source
from tests.imports.tools import as_file, contact, merge, sync

pytestmark = pytest.mark.django_db

HEADER, ANN, BEN = "Id,First Name,Last Name,Title", "1,Ann,Quill,Buyer", "2,Ben,Holt,Clerk"


def statuses():
    return dict(ImportedRow.objects.values_list("key", "status"))


def test_a_sources_name_has_no_letter_case_and_holds_several_models():
    sync(HEADER, ANN, source="Salesforce")
    sync("Id,Name", "1,Nib", model=Account, source="SALESFORCE")

    summary = sync(HEADER, ANN, BEN, source=" salesforce")

    assert (summary.created, summary.source, Source.objects.count()) == (1, "Salesforce", 1)


@pytest.mark.parametrize("name", ["contacts (1).csv", "Export 17.csv"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_a_source_is_recognised_from_its_rows_wherever_they_stand(name, has_ids):
    def lines(*rows):
        return [row if has_ids else row.partition(",")[2] for row in (HEADER, *rows)]

    sync(*lines(ANN, BEN), name="contacts.csv")
    new = [f"{n},New,Person{n}," for n in range(10, 130)]

    summary = sync(*lines(*new, BEN, ANN), name=name)

    assert (summary.source, summary.created, summary.unchanged) == ("contacts", 120, 2)


def test_other_people_with_the_same_ids_are_another_source():
    sync(HEADER, ANN, BEN, name="shop.csv")

    summary = sync(HEADER, "1,Cy,Marsh,", "2,Di,Vane,", name="events.csv")

    assert (summary.source, summary.source_is_new, summary.created) == ("events", True, 2)


def test_a_mapping_is_remembered_until_it_is_changed():
    header = "Nr,Kunde,Intern"
    sync(
        header,
        "1,Ann Quill,x",
        mapping={"Nr": "external_id", "Kunde": "full_name", "Intern": "skip"},
    )

    again = sync(header, "1,Ann Quill,q", "2,Ben Holt,z", name="other name.csv")

    assert (again.created, again.unchanged, CustomField.objects.count()) == (1, 1, 0)
    sync(header, "1,Ann Quill,q", mapping={"Intern": "custom"})
    sync(header, "1,Ann Quill,w")
    assert contact("1").custom == {"intern": "w"}


def test_only_a_complete_file_says_that_rows_have_gone_and_they_can_return():
    sync(HEADER, ANN, BEN)

    partial = sync(HEADER, ANN)
    assert (partial.missing, statuses()["2"]) == (1, "live")
    assert [one.who for one in partial.samples["missing"]] == ["Ben Holt"]
    sync(HEADER, ANN, complete=True)
    assert (statuses()["2"], Contact.objects.count()) == ("missing", 2)
    sync(HEADER, ANN, BEN)  # The first file again.
    assert statuses()["2"] == "missing"
    sync(HEADER, BEN, ANN)
    assert statuses()["2"] == "live"


def test_a_file_with_an_unreadable_row_is_not_complete():
    sync(HEADER, ANN, BEN)

    summary = sync(HEADER, ANN, f"{BEN},extra", complete=True, on_error="skip")

    assert (summary.skipped, statuses()["2"]) == (1, "live")


def test_a_file_without_dates_is_older_if_it_was_imported_before_a_later_one():
    first, second = [(f"{HEADER},Opt Out", f"1,Ann,Quill,{x}") for x in ("Buyer,no", "Chair,yes")]
    sync(*first)
    sync(*second)

    assert sync(*first).is_older
    assert (contact("1").title, contact("1").email_opt_out) == ("Chair", True)
    sync(*first, newest=True)
    assert contact("1").title == "Buyer"


def test_a_reports_day_is_not_older_than_a_time_on_that_day():
    sync(f"{HEADER},Last Modified", f"{ANN},2026-03-14T15:30:20Z")

    sync(f"{HEADER},Last Modified", "1,Ann,Quill,Chair,2026-03-14")

    assert contact("1").title == "Chair"


def test_a_row_keeps_each_cell_as_it_came():
    cells = ["7", "Dr. Ann Quill", "a;b", "Yes", "25/03/1980", "x"]
    file = sync("Id,Name,Tags,Opt Out,Birthday,Tier", ",".join(cells)).file

    row = ImportedRow.objects.get()
    columns = zip(file.labels, file.columns, strict=True)
    assert [row.cells.get(label, row.values.get(name, "")) for label, (_, name) in columns] == cells


def test_rules_can_count_a_contacts_rows():
    sync(HEADER, ANN, BEN, "3,Cy,Marsh,")
    merge("2", "3")
    rules = {"survivor": [{"by": "highest", "field": "imported_rows_count"}]}

    plan = actions.preview([contact("1"), contact("2")], rules=rules)

    assert (plan.survivor, contact("2").imported_rows.count()) == (contact("2").pk, 2)


def test_two_imports_of_the_same_people_at_once_do_not_double_them():
    lines = (f"{HEADER},Tier", f"{ANN},Gold")
    waiting = FileImport(open_file("theirs.csv", as_file(*lines), Options(), None, None))
    sync(*lines, f"{BEN},Gold", name="ours.csv")

    summary = waiting.store()

    assert (summary.source, Contact.objects.count()) == ("ours", 2)
