"""Importing again applies the cells that changed since that row's last import, and no others."""

import pytest

from crm_merge import actions
from crm_merge.contacts.models import Contact
from crm_merge.models import ImportedRow

BEFORE = {
    "a": {"first_name": "Ann", "title": "Buyer", "city": "York"},
    "b": {"first_name": "Anne", "company": "Halden", "title": "Clerk"},
}
FIELDS = ("first_name", "title", "company", "mobile", "street", "city", "email_opt_out", "Tier")


@pytest.fixture
def again(load):
    """Import the two rows with these cells changed. They have been imported as they were."""

    def again(newest=False, **changes):
        rows = {key: row | changes.get(key, {}) for key, row in BEFORE.items()}
        lines = [[key, *(row.get(name, "") for name in FIELDS)] for key, row in rows.items()]
        text = "\n".join(map(",".join, [["external_id", *FIELDS], *lines]))
        return load(text, source="crm", newest=newest)

    again()
    return again


@pytest.fixture
def merge(again):
    return actions.merge([contact("a"), contact("b")], survivor=contact("a"))


def contact(key):
    return Contact.objects.get(external_id=key)


def test_a_changed_cell_is_applied_and_an_edit_made_here_stays(again):
    Contact.objects.filter(external_id="a").update(first_name="Annie")

    summary = again(a={"title": "Director", "city": "", "Tier": "Gold"})

    ann = contact("a")
    assert (ann.first_name, ann.title, ann.city) == ("Annie", "Director", "")
    assert ann.custom == {"tier": "Gold"}
    assert (summary.created, summary.known, summary.updated) == (0, 2, 1)


def test_a_column_that_the_file_lacks_clears_nothing(again, load):
    load("external_id,mobile\na,555\n", source="crm")

    assert (contact("a").title, contact("a").mobile) == ("Buyer", "555")


def test_a_survivors_change_does_not_take_back_what_the_merge_filled(merge, again):
    again(a={"title": "Director"})

    assert (contact("a").title, contact("a").company) == ("Director", "Halden")


def test_a_merged_away_row_brings_its_edits_and_its_whole_address(merge, again):
    again(b={"title": "Chief", "mobile": "555", "street": "4 Mill Lane", "email_opt_out": "yes"})

    ann = Contact.objects.get()
    assert (ann.title, ann.mobile, ann.email_opt_out) == ("Chief", "555", True)
    assert (ann.street, ann.city) == ("4 Mill Lane", "")


def test_an_undo_gives_the_restored_contact_what_changed_meanwhile(merge, again):
    again(b={"title": "Chief"})

    actions.undo(merge)

    assert (contact("a").title, contact("b").title) == ("Buyer", "Chief")


def test_one_row_lifts_its_own_opt_out_but_not_a_merged_contacts(again):
    again(a={"email_opt_out": "yes"})
    again(a={"email_opt_out": "false"}, newest=True)
    assert not contact("a").email_opt_out
    again(a={"email_opt_out": "yes"}, b={"email_opt_out": "yes"})
    actions.merge([contact("a"), contact("b")], survivor=contact("a"))

    summary = again(a={"email_opt_out": "no"}, b={"email_opt_out": "yes"})

    assert contact("a").email_opt_out
    assert "another record merged into this one" in summary.not_applied.rows[0].cause


def test_an_erased_person_does_not_come_back_with_the_file(merge, again):
    actions.erase(Contact, merge.survivor)
    assert [row.values for row in ImportedRow.objects.all()] == [{}, {}]

    summary = again(b={"mobile": "555", "email_opt_out": "yes"})

    assert Contact.objects.values_list("mobile", "email_opt_out").get() == ("", True)
    assert "this row was erased" in summary.not_applied.rows[0].cause


def test_another_systems_file_of_the_same_name_does_not_overwrite_strangers(load, refusal):
    load("id,first_name,last_name\n1,Ann,Quill\n2,Ben,Holt\n")

    message = refusal("id,first_name,last_name\n1,Cy,Marsh\n2,Di,Vane\n")

    assert "give it a new name with --source" in message
    assert contact("1").first_name == "Ann"
