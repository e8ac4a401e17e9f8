"""The way back into the system that a file came from."""

import pytest
from django.core.management import CommandError

from crm_merge import actions
from crm_merge.contacts.models import Contact, CustomField
from crm_merge.models import ImportedRow
from tests.exports.tools import cells, edit, merge

pytestmark = pytest.mark.sqlite_in_ci

SALESFORCE = ("changes", "--for", "salesforce")


def test_only_changed_survivors_and_columns_are_written_under_the_original_headers(load, export):
    load("ID,First Name,CITY", "a,Ann,", "b,Ann,Oslo", "c,Cy,Rome", "d,Cy,", "e,Eve,Bern")
    merge("a", "b")
    merge("c", "d")

    assert export("changes") == [{"ID": "a", "CITY": "Oslo"}]
    assert export("removals") == [
        {"ID": "b", "surviving_id": "a"},
        {"ID": "d", "surviving_id": "c"},
    ]


def test_an_undone_merge_changes_and_removes_nothing(load, export):
    load("id,city", "a,", "b,Oslo")
    actions.undo(merge("a", "b"))

    assert export("changes") == export("removals") == []


def test_a_chain_of_merges_leads_to_its_last_survivor(load, export):
    load("id,city", "a,", "b,", "c,Oslo")
    merge("b", "c")
    merge("a", "b")

    assert cells(export("changes")) == [["a", "Oslo"]]
    assert cells(export("removals")) == [["b", "a"], ["c", "a"]]


def test_each_source_keeps_one_record_of_a_person_whoever_survived(load, export):
    load("id,city,company", "a,Oslo,", source="crm")
    load("ID,Company,City", "x,Quill,", "y,,", source="shop")
    merge("a", "x", "y")

    assert export("changes", "--source=crm") == [{"id": "a", "company": "Quill"}]
    assert export("changes", "--source=shop") == [{"ID": "x", "City": "Oslo"}]
    assert export("removals", "--source=crm") == []
    assert cells(export("removals", "--source=shop")) == [["y", "x"]]
    with pytest.raises(CommandError, match=r"several sources. Give --source one of “crm”, “shop”"):
        export("changes")


def test_only_a_cleared_cell_is_blank_unless_the_loader_has_a_mark_for_it(load, export):
    load("id,city,company", "a,Oslo,Quill", "b,Rome,Quill")
    edit("a", city="")
    edit("b", company="Nib")

    assert cells(export("changes")) == [["a", "", "Quill"], ["b", "Rome", "Nib"]]
    assert "Values that were cleared: 1." in export.said
    assert cells(export(*SALESFORCE)) == [["a", "#N/A", ""], ["b", "", "Nib"]]


def test_data_loader_gets_its_own_spellings_and_no_apostrophes(load, export):
    load(
        "Id,Phone,Birthdate,DoNotCall,Seen__c,Vip__c,Colors__c",
        'a,,,false,2020-01-01T10:00:00Z,true,"[""red""]"',
    )
    custom = {"seen__c": "2024-01-31T12:30:00+02:00", "vip__c": None, "colors__c": ["red", "tan"]}
    names = dict(CustomField.objects.values_list("label", "name"))
    custom = {names[name.capitalize()]: value for name, value in custom.items()}
    edit("a", phone="+1 202 555 0101", birthdate="1981-04-09", do_not_call=True, custom=custom)

    assert cells(export(*SALESFORCE)) == [
        [
            "a",
            "+1 202 555 0101",
            "1981-04-09",
            "true",
            "2024-01-31T10:30:00.000Z",
            "false",
            "red;tan",
        ]
    ]
    assert "Ids that do not look like those of Salesforce Data Loader: 1." in export.said


def test_the_separators_of_lists_are_pointed_out(load, export):
    load("id,tags,Colors", "a,vip,", 'b,press,"[""red"", ""tan""]"')
    merge("a", "b")

    assert cells(export("changes")) == [["a", "vip|press", "red;tan"]]
    assert "Check that the loader splits “tags”, “Colors”" in export.said


def test_a_guard_that_a_loader_would_store_is_pointed_out(load, export):
    load("id,phone,notes", "a,,", "b,+1 202 555 0101,=1+1")
    merge("a", "b")

    assert cells(export("changes")) == [["a", "+1 202 555 0101", "'=1+1"]]
    assert "of “notes” start with an apostrophe" in export.said


@pytest.mark.parametrize(
    ("header", "value", "reason"),
    [
        ("Account.Name", "Quill", "it belongs to a related record"),
        ("Account Name", "Quill", "it belongs to a related record"),
        ("Contact Owner", "Ines", "it belongs to a related record"),
        ("Account__r.Tier__c", "Gold", "it belongs to a related record"),
        ("LastActivityDate", "2024-01-31", "Salesforce sets it"),
        ("CreatedById", "005A", "Salesforce sets it"),
        ("Name__c", "#N/A", "Data Loader would clear the field for this text"),
    ],
)
def test_what_data_loader_cannot_update_is_left_out_and_named(load, export, header, value, reason):
    load(f"Id,Email,Tier__c,{header}", "a,,,", f"b,,Gold,{value}")
    merge("a", "b")

    assert export(*SALESFORCE) == [{"Id": "a", "Tier__c": "Gold"}]
    assert f"“{header}” left out, as {reason}" in export.said
    assert [header, "", value, reason] in [
        r[2:] for r in cells(export("differences", *SALESFORCE[1:]))
    ]


def test_a_value_that_no_file_showed_us_is_never_overwritten(load, export):
    load("id,email,city", "b,b@example.com,Oslo")
    load("id,email", "a,a@example.com")
    merge("a", "b")

    assert export("changes") == []
    assert "“city” left out, as the imported file has no column for it" in export.said
    assert "“other_email” left out, as the imported file has no column for it" in export.said


def test_a_row_whose_values_were_erased_keeps_its_id_and_overwrites_nothing(load, export):
    load("id,city,company", "a,,Quill", "b,Oslo,")
    merge("a", "b")
    ImportedRow.objects.update(values={})

    assert export("changes") == []
    assert "as what was imported has been erased" in export.said
    assert cells(export("removals")) == [["b", "a"]]


def test_deleting_a_custom_field_here_clears_nothing_there(load, export):
    load("id,email,Tier", "a,,Gold")
    CustomField.objects.all().delete()
    Contact.objects.update(custom={})

    assert export(*SALESFORCE) == []


def test_another_spelling_of_the_same_value_is_no_change(load, export):
    load("id,notes,Rate,Seen,is_active", 'a,"x\ny",1.50,2024-01-31T10:00:00Z,')
    edit("a", notes="x\r\ny", custom={"rate": "1.5", "seen": "2024-01-31T12:00:00+02:00"})

    assert export("differences") == []


def test_whoever_reported_to_a_duplicate_is_pointed_at_its_survivor(load, export):
    load("id,reports_to", "a,", "b,", "c,b", "d,a")
    merge("a", "b")
    edit("d", reports_to=Contact.objects.create())

    assert cells(export(*SALESFORCE)) == [["c", "a"]]
    assert "the linked record has no id in this source" in export.said


def test_a_file_without_ids_can_only_go_back_whole(load, export):
    load("First Name,E-mail,Shoe Size", "Ann,a@example.com,", "Ann,b@example.com,38")
    actions.merge(Contact.objects.all(), survivor=Contact.objects.get(email="a@example.com"))

    with pytest.raises(CommandError, match="no id column"):
        export("changes")
    (row,) = export("as-imported")
    assert list(row) == ["First Name", "E-mail", "Shoe Size", "other_email"]
    assert list(row.values()) == ["Ann", "a@example.com", "38", "b@example.com"]


def test_notes_are_not_printed_among_the_rows(load, dedupe, capsys):
    load("id,city", "a,", "b,Oslo")
    merge("a", "b")

    assert dedupe("export", *SALESFORCE, "--out=-") == "id,city\r\na,Oslo\r\n"
    assert "Bulk API" in capsys.readouterr().err


def test_loaded_changes_end_with_the_next_import_and_an_undo_then_writes_them_back(load, export):
    load("id,city,company", "a,,Quill", "b,Oslo,Quill")
    merged = merge("a", "b")

    load("id,city,company", "a,Oslo,Quill")
    assert export("changes") == []

    actions.undo(merged)
    assert cells(export(*SALESFORCE)) == [["a", "#N/A"]]


def test_an_edit_in_the_source_after_the_merge_is_not_overwritten(load, export):
    load("id,company", "a,Quill", source="crm")
    load("id,company", "x,Quill", source="shop")
    merge("a", "x")
    load("id,company", "x,Nib", source="shop")

    assert export("changes", "--source=shop") == []
    assert export("changes", "--source=crm") == [{"id": "a", "company": "Nib"}]


def test_a_cell_with_several_values_is_not_replaced_by_one(load, export):
    load("Person - ID,Person - Email - Work", '1,"a@example.com, b@example.com"')
    edit("1", email="c@example.com")

    assert export("changes") == []
    assert "as its cell held more than this field does" in export.said


def test_changes_whose_blanks_mean_unchanged_are_not_imported(load, export, dedupe, tmp_path):
    ann, bo = "0035g00000AnnaA", "0035g00000BrunA"
    load("Id,Phone,Title", f"{ann},111,Buyer", f"{bo},222,Clerk")
    edit(ann, phone="333")
    edit(bo, title="Chief")
    export("changes", "--for=salesforce")

    with pytest.raises(CommandError, match="would clear them"):
        dedupe("import", tmp_path / "out.csv")
    assert "2 rows already" in load("Id,Phone,Title", f"{ann},333,Buyer", f"{bo},222,Chief")
