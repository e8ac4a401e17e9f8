"""No export tells a CRM to remove a person's only live record, or to keep a dead one."""

import tempfile
from itertools import permutations
from pathlib import Path

import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crm_merge import actions
from crm_merge.actions import import_file
from crm_merge.contacts.models import Contact
from crm_merge.exports.to_source.source import Source, source_names
from crm_merge.imports.results import Options
from crm_merge.imports.source_ids import canonical
from crm_merge.models import ImportedRow
from crm_merge.registry import get_schema

pytestmark = pytest.mark.sqlite_in_ci

OLD, NEW = "003Hs00000OldAA", "003Hs00000NewAA"
OLD_18, LEAD = f"{OLD}IAZ", "00QHs00000LeadA"


def merge_everyone(survivor=None):
    contacts = list(Contact.objects.order_by("pk"))
    first = [contact for contact in contacts if contact.external_id == survivor]
    if len(contacts) > 1:
        actions.merge(contacts, survivor=first[0] if first else None)


def ids(rows):
    return [next(iter(row.values())) for row in rows]


def pairs(rows):
    return [tuple(row.values()) for row in rows]


SHARED_CASES = {
    ("ids-report", "ids-loader"): "0035g00000AbCdE",
    ("last-quarter", "this-quarter"): "0035g00000FernB",
    ("is-deleted",): "0035g00000FernB",
    ("contact", "converted-lead"): "0035g00000AnnaA",
    ("hubspot-before", "hubspot-after"): "903",
}


@pytest.mark.parametrize("source", [(), ("--source", "crm")], ids=["no source", "source"])
@pytest.mark.parametrize(
    ("names", "live"),
    [(order, live) for names, live in SHARED_CASES.items() for order in permutations(names)],
    ids=str,
)
def test_the_sample_faults_keep_the_live_record(shared, dedupe, export, names, live, source):
    for name in names:
        dedupe("import", shared / "faults" / "removals" / f"{name}.csv", *source)
        dedupe("scan")
        dedupe("merge", "--all")
    merge_everyone()

    assert export("removals") == []
    assert set(map(canonical, ids(export("changes")))) <= {live}
    assert list(map(canonical, ids(export("as-imported")))) == [live]
    assert {row["surviving_external_id"][:15] for row in export("merges")} <= {live}


@pytest.mark.parametrize(
    "spellings",
    [
        (OLD, OLD_18),
        (OLD_18.upper(), OLD),
        ("zcrm_5512003000000481001", "5512003000000481001"),
        ("{6F9619FF-8B86-D011-B42D-00C04FC964FF}", "6f9619ff-8b86-d011-b42d-00c04fc964ff"),
    ],
)
def test_one_id_in_two_spellings_is_one_contact(load, spellings):
    load("Id,Name,Title", f"{spellings[0]},Dora Vane,Clerk")
    load("Id,Name,Title", f"{spellings[1]},Dora Vane,Chair")

    assert Contact.objects.values_list("external_id", "title").get() == (spellings[0], "Chair")


def test_salesforce_ids_that_differ_in_case_are_two_records(load, export):
    load("Id,Name", f"{OLD},Dora Vane", f"{OLD[:-1]}a,Dora Vane")
    merge_everyone(OLD)

    assert pairs(export("removals")) == [(f"{OLD[:-1]}a", OLD)]


@pytest.mark.parametrize(
    ("header", "live", "dead"),
    [
        ("IsDeleted", "false", "true"),
        ("ISDELETED", "0", "1"),
        ("contact_is_deleted", "", "1"),
        ("Deleted At", "", "2024-01-31"),
        ("MasterRecordId", "", "b"),
        ("merge_to_id", "NULL", "b"),
        ("Is Converted", "No", "Yes"),
        ("Status", "Active", "Deleted"),
        ("Status", "Active", "Inactive"),
        ("archived", "", "true"),
        ("active_flag", "1", "0"),
    ],
)
def test_a_record_that_is_marked_as_gone_is_never_the_one_to_keep(load, export, header, live, dead):
    load(f"Id,Title,City,Opt Out,{header}", f"a,Clerk,Oslo,yes,{dead}", f"b,Chair,,no,{live}")
    merge_everyone("a")

    assert "b" not in ids(export("removals"))
    assert export("changes") == [{"Id": "b", "City": "Oslo", "Opt Out": "yes"}]
    assert "“Title” left out, as the new value is from a record that may no" in export.said
    (row,) = export("as-imported")
    assert (row["Id"], row["Title"]) == ("b", "Chair")
    assert row[header].lower() not in (dead.lower(), "false" if dead == "0" else "true")


def test_a_person_whose_records_are_all_gone_is_neither_updated_nor_removed(load, export):
    load("Id,City,IsDeleted", "a,,true", "b,Oslo,true")
    merge_everyone("a")

    assert export("changes") == export("removals") == []


def test_an_older_file_does_not_bring_a_deleted_record_back_but_a_later_edit_does(load):
    header = "Id,IsDeleted,LastModifiedDate"
    load(header, "a,true,2024-06-01")
    load(header, "a,false,2024-01-01")
    assert ImportedRow.objects.get().status == "deleted"

    load(header, "a,false,2024-07-01")
    assert ImportedRow.objects.get().status == "live"


def test_a_lead_and_a_contact_are_each_kept_and_both_get_the_refusal(load, export):
    load("Id,Opt Out", f"{LEAD},no", f"{OLD},no", f"{NEW},yes")
    merge_everyone(LEAD)

    assert pairs(export("removals")) == [(NEW, OLD)]
    assert pairs(export("changes")) == [(LEAD, "yes"), (OLD, "yes")]
    assert "both leads and contacts" in export.said


def test_records_that_were_never_in_one_file_wait_for_a_file_with_both(load, export):
    load("id,city", "a,")
    load("id,city", "b,Oslo")
    merge_everyone("a")
    assert export("removals") == []
    assert "import a new export that has both" in export.said

    load("id,city", "a,", "b,Oslo")
    assert pairs(export("removals")) == [("b", "a")]


def test_the_survivor_is_kept_if_an_edit_proves_its_file_the_newest(load, export):
    load("id,city,created,modified", "b,,2020-01-01,2020-01-01")
    load("id,city,created,modified", "b,Oslo,2020-01-01,2023-01-01", "a,,2024-01-01,2024-01-01")
    merge_everyone("a")

    assert pairs(export("removals")) == [("b", "a")]


def test_a_file_without_the_survivor_may_be_from_after_its_deletion(load, export):
    load("id,city,created", "b,,2020-01-01")
    load("id,city,created", "b,,2020-01-01", "a,Oslo,2024-01-01")
    merge_everyone("a")

    assert pairs(export("removals")) == [("a", "b")]
    assert pairs(export("changes")) == [("b", "Oslo")]


def test_our_own_export_does_not_count_as_news_from_the_source(load, export, dedupe, tmp_path):
    load("id,first_name", "a,Ann")
    load("id,first_name", "b,Ann")
    export("contacts")
    dedupe("import", tmp_path / "out.csv")
    merge_everyone("a")

    assert export("removals") == []


def test_a_second_phone_from_a_merge_goes_back_or_is_named(load, export):
    load("id,Phone,Other Phone", "a,111,", source="wide")
    load("id,Phone", "x,111", source="narrow")
    merge_everyone("a")
    Contact.objects.update(other_phone="222")

    assert export("changes", "--source=wide") == [{"id": "a", "Other Phone": "222"}]
    assert export("changes", "--source=narrow") == []
    assert "“other_phone” left out, as the imported file has no column" in export.said
    assert export("as-imported", "--source=narrow")[0]["other_phone"] == "222"


CREATED = {OLD: "2020-01-01", NEW: "2022-01-01", "003Hs00000MidAA": "2021-01-01"}


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_whatever_the_order_of_full_exports_a_live_record_is_left(db, data):
    """A CRM deletes some of one person's records between its exports."""
    live, exports = list(CREATED), [list(CREATED)]
    for _ in range(data.draw(st.integers(1, 2))):
        live = data.draw(st.lists(st.sampled_from(live), min_size=1, unique=True))
        exports.append(live)
    column, source = data.draw(st.sampled_from(["Created", "Note"])), data.draw(st.booleans())
    survivors = st.sampled_from(list(CREATED))
    with tempfile.TemporaryDirectory() as folder, transaction.atomic():
        for number, keys in enumerate(data.draw(st.permutations(exports))):
            path = Path(folder) / f"export{number}.csv"
            path.write_text("\n".join([f"Id,{column}", *(f"{k},{CREATED[k]}" for k in keys)]))
            import_file(path, options=Options(source="crm" if source else ""))
            if data.draw(st.booleans()):
                merge_everyone(data.draw(survivors))
        merge_everyone(data.draw(survivors))
        sources = [
            Source(get_schema(Contact), n, None) for n in source_names(get_schema(Contact), None)
        ]
        decisions = [one for source in sources for batch in source.batches() for one in batch]
        transaction.set_rollback(True)

    removed = {row.id for decision in decisions for row in decision.removed}
    assert set(live) - removed
    assert all(d.kept.id in live for d in decisions if {row.id for row in d.removed} & set(live))
