"""A form or an instance from before a merge or an undo does not overwrite what that wrote."""

import pickle

import pytest
from django.urls import reverse

from crm_merge import actions
from crm_merge.contacts.models import Contact
from crm_merge.guards.admin_forms import FIELD
from tests.host.patients import _database, a, b  # noqa: F401
from tests.host.tools import fresh, make
from tests.host.topics.journal import Patient, Surgery
from tests.undo.tools import form_data

pytestmark = pytest.mark.urls("tests.guards.admin_urls")

MERGED = ("Chair", True)


def values(record):
    return fresh(record).title, fresh(record).do_not_email


def change_page(record):
    return reverse(f"clinic:host_{record._meta.model_name}_change", args=[record.pk])


def was_refused(response):
    return response.status_code == 200 and b"Nothing was saved" in response.content


class TestAdminForms:
    def test_a_stale_form_is_refused_until_it_is_opened_again(self, admin_client, a, b):
        url, typed = change_page(a), {"email": "typed@example.org"}
        stale = form_data(admin_client.get(url)) | typed
        actions.merge([a, b], survivor=a)

        response = admin_client.post(url, stale)
        assert was_refused(response)
        assert form_data(response)["email"] == "typed@example.org"
        assert was_refused(admin_client.post(url, form_data(response)))
        assert (*values(a), fresh(a).email) == (*MERGED, "")

        assert admin_client.post(url, form_data(admin_client.get(url)) | typed).status_code == 302
        assert (*values(a), fresh(a).email) == (*MERGED, "typed@example.org")

    def test_a_form_with_errors_stays_as_old_as_it_was(self, admin_client, a, b):
        url = change_page(a)
        invalid = admin_client.post(url, form_data(admin_client.get(url)) | {"email": "?"})
        actions.merge([a, b], survivor=a)
        assert was_refused(admin_client.post(url, form_data(invalid) | {"email": ""}))

    def test_a_form_from_before_an_undo_is_refused(self, admin_client, a, b):
        merge = actions.merge([a, b], survivor=a)
        stale = form_data(admin_client.get(change_page(a)))
        actions.undo(merge)
        assert was_refused(admin_client.post(change_page(a), stale))
        assert values(a) == ("", False)

    def test_a_merge_of_other_records_changes_nothing(self, admin_client, a, b):
        other = make(Patient, name="Cy")
        opened = form_data(admin_client.get(change_page(other))) | {"title": "Clerk"}
        actions.merge([a, b])
        assert admin_client.post(change_page(other), opened).status_code == 302
        assert fresh(other).title == "Clerk"

    def test_an_altered_token_is_refused(self, admin_client, a):
        opened = form_data(admin_client.get(change_page(a)))
        assert was_refused(admin_client.post(change_page(a), opened | {FIELD: "x"}))

    def test_an_inline_of_an_unregistered_model_is_covered(self, admin_client, a, b):
        surgery = make(Surgery)
        Patient.objects.filter(pk=a.pk).update(surgery=surgery)
        stale = form_data(admin_client.get(change_page(surgery)))
        actions.merge([a, b], survivor=a)
        assert was_refused(admin_client.post(change_page(surgery), stale))
        assert values(a) == MERGED

    def test_an_editable_list_is_covered(self, admin_client, a, b):
        url = reverse("clinic:host_patient_changelist") + "?name=Ann+Lee"
        stale = form_data(admin_client.get(url))
        actions.merge([a, b], survivor=a)
        assert was_refused(admin_client.post(url, stale))
        assert values(a) == MERGED
        opened = form_data(admin_client.get(url)) | {"form-0-title": "Clerk"}
        assert admin_client.post(url, opened).status_code == 302

    def test_a_page_without_a_registered_record_is_left_alone(self, admin_client):
        assert FIELD not in form_data(admin_client.get(change_page(make(Surgery))))

    def test_the_contacts_admin_is_covered(self, admin_client):
        a, b = make(Contact, last_name="Lee"), make(Contact, last_name="Lee", email_opt_out=True)
        url = reverse("admin:contacts_contact_change", args=[a.pk])
        stale = form_data(admin_client.get(url))
        actions.merge([a, b], survivor=a)
        assert was_refused(admin_client.post(url, stale))
        assert fresh(a).email_opt_out


class TestInstances:
    @pytest.mark.parametrize("load", [lambda a: a, fresh, lambda a: pickle.loads(pickle.dumps(a))])
    def test_a_save_writes_its_own_edits_and_keeps_the_merged_values(self, a, b, load):
        Patient.objects.filter(pk=b.pk).update(extra={"no_post": True})
        stale = load(a)
        actions.merge([a, b], survivor=a)
        stale.email, stale.extra["ward"] = "ann@example.org", "East"
        for _again in range(2):
            stale.save()
            assert (*values(a), fresh(a).email) == (*MERGED, "ann@example.org")
            assert fresh(a).extra == {"no_post": True, "ward": "East"}

    def test_an_edit_of_a_merged_field_wins(self, a, b):
        actions.merge([a, b], survivor=a)
        a.title = "Clerk"
        a.save()
        assert values(a) == ("Clerk", True)

    def test_a_save_does_not_bring_back_what_an_undo_took_away(self, a, b):
        merge = actions.merge([a, b], survivor=a)
        stale = fresh(a)
        actions.undo(merge)
        stale.save()
        assert values(a) == ("", False)

    @pytest.mark.parametrize("fields", [None, ["title"]])
    def test_an_earlier_value_can_be_put_back_after_a_refresh(self, a, b, fields):
        actions.merge([a, b], survivor=a)
        a.refresh_from_db(fields=fields)
        a.title = ""
        a.save()
        assert values(a) == ("", True)

    def test_update_fields_is_taken_at_its_word(self, a, b):
        actions.merge([a, b], survivor=a)
        a.save(update_fields=["title"])
        assert values(a) == ("", True)

    def test_an_ordinary_save_asks_the_journal_within_its_update(
        self, a, django_assert_max_num_queries
    ):
        with django_assert_max_num_queries(20) as queries:
            a.save()
        (statement,) = [
            query["sql"]
            for query in queries
            if "crm_merge_merge " in query["sql"].replace('"', " ")
        ]
        assert statement.startswith('UPDATE "host_patient"')
