"""Leads against contacts and accounts, in scans and on save."""

import pytest
from django import forms
from django.core.exceptions import PermissionDenied
from rest_framework import serializers

from crm_merge import MergeRefused, actions, matching
from crm_merge.contacts.models import Account, Contact, Lead
from crm_merge.matching.across_models import rescore
from crm_merge.matching.across_models.convert_matcher import ConvertMatcher
from crm_merge.matching.across_models.scan import scan_across
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.scan_phases import planning
from crm_merge.mixins import DuplicateCheckFormMixin, DuplicateCheckSerializerMixin
from crm_merge.models import CrossMatch
from crm_merge.queries.cross_matches import all_current_matches
from crm_merge.registry import get_schema, model_matches
from merge_rules.matching import directory
from tests.host.tools import fresh, make, make_user
from tests.host.topics.prospects import Business, Enquirer, Patron, Region
from tests.matching.tools import crowd

pytestmark = pytest.mark.django_db

INES = {"first_name": "Ines", "last_name": "Varga", "email": "ines.varga@norvik.example"}
OTTO = {"first_name": "Otto", "last_name": "Lindqvist", "email": "otto.lindqvist@gmail.com"}


def waiting():
    """Each waiting match's confidence, by its two records."""
    return {
        (m.schema.model.objects.get(pk=m.key), m.match_schema.model.objects.get(pk=m.match_key)): (
            m.confidence
        )
        for m in CrossMatch.objects.filter(state__in=CrossMatch.LIVE)
    }


def match_of(record, other):
    types = get_schema(type(record)).match_with(get_schema(type(other))).content_types
    return CrossMatch.objects.get(key=record.pk, match_key=other.pk, **types)


@pytest.fixture
def committed(django_capture_on_commit_callbacks):
    return lambda: django_capture_on_commit_callbacks(execute=True)


@pytest.fixture
def ines():
    """A lead, and the contact that she already is."""
    lead, contact = make(Lead, **INES), make(Contact, **INES)
    actions.scan(Lead)
    return lead, contact


@pytest.mark.parametrize("model", [Lead, Contact])
def test_a_scan_of_either_model_finds_a_lead_that_is_a_contact(model):
    make(Lead, **OTTO)
    lead, contact = make(Lead, **INES), make(Contact, **INES)

    first, second = actions.scan(model), actions.scan(model)

    assert waiting() == {(lead, contact): "certain"}
    assert (first.matches_opened, second.matches_opened, second.matches_closed) == (1, 0, 0)


def test_relatives_and_colleagues_are_never_certain():
    home = {"last_name": "Brandt", "phone": "+1 415 555 2671", "street": "12 Alder Road"}
    office = {"company": "Norvik", "phone": "+44 20 7946 0321", "email": "info@norvik.example"}
    make(Contact, first_name="Karl", suffix="Sr", **home)
    make(Lead, first_name="Karl", suffix="Jr", **home)
    make(Lead, first_name="Karl", **home)
    make(Lead, first_name="Karla", **home)
    make(Contact, first_name="Priya", last_name="Nair", **office)
    make(Lead, first_name="Pavel", last_name="Novak", **office)

    actions.scan(Lead)

    assert waiting()
    assert "certain" not in waiting().values()


def test_a_lead_that_fits_two_contacts_is_certain_only_once_one_is_dismissed():
    lead, one, two = make(Lead, **INES), make(Contact, **INES), make(Contact, **INES)
    actions.scan(Lead)
    assert waiting() == {(lead, one): "likely", (lead, two): "likely"}
    model_match = match_of(lead, one).model_match
    assert rescore.confidences(model_match, [(lead.pk, one.pk)]) == {(lead.pk, one.pk): "likely"}
    assert "more than one record" in matching.explain_match(model_match, lead.pk, one.pk).reason

    actions.dismiss_match(match_of(lead, two))

    assert waiting() == {(lead, one): "certain"}


def test_a_lead_is_not_certain_for_one_of_very_many_copies():
    Contact.objects.bulk_create(Contact(**INES) for _ in range(40))
    make(Lead, **INES)

    actions.scan(Lead)

    assert set(waiting().values()) == {"likely"}


def test_an_undone_conversion_waits_for_a_person_and_brings_back_the_leads_account(committed):
    lead, contact = make(Lead, **INES), make(Contact, **INES)
    account = make(Account, website="norvik.example")
    actions.scan(Lead)
    conversion = actions.convert(lead, contact)
    assert not waiting()

    with committed():
        actions.undo(conversion)
    assert waiting() == {(lead, account): "certain"}
    actions.scan(Lead)
    assert match_of(lead, contact).state == "undone"

    assert actions.reopen_match(match_of(lead, contact)).confidence == "likely"


def test_two_leads_that_are_different_people_do_not_both_become_one_contact():
    make(Contact, **INES)
    make(Lead, **INES, birthdate="1961-03-04")
    make(Lead, **INES, birthdate="1990-07-21")

    actions.scan(Lead)

    assert list(waiting().values()) == ["likely", "likely"]


def test_leads_and_contacts_without_an_account_are_matched_to_one():
    norvik = make(Account, name="Norvik Shipping AS", website="https://www.norvik.example/en")
    make(Account, name="Google", website="gmail.com")
    lead, contact = make(Lead, **INES, company="Norvik"), make(Contact, email="bo@norvik.example")
    make(Lead, **OTTO)
    make(Contact, email="ulla@norvik.example", account=make(Account, name="Halden Steel"))

    actions.scan(Account)

    assert waiting() == {(lead, norvik): "certain", (contact, norvik): "certain"}
    Lead.objects.update(account=norvik)
    assert list(all_current_matches(None)) == [match_of(contact, norvik)]
    assert actions.scan(Lead).matches_closed == 1


@pytest.mark.parametrize("scanned", [Lead, Contact])
def test_an_incremental_scan_sees_changes_on_both_sides(scanned, monkeypatch):
    crowd()
    Lead.objects.bulk_create(Lead(last_name=f"Lead {number}") for number in range(30))
    edited, contact = make(Lead, **INES), make(Contact, **INES)
    lead = make(Lead, **OTTO)
    for model in (Lead, Contact):
        actions.scan(model)
    (new,) = Contact.objects.bulk_create([Contact(**OTTO)])
    Lead.objects.filter(pk=edited.pk).update(first_name="Bo", last_name="Ek", email="")
    monkeypatch.delattr("crm_merge.matching.across_models.convert_matcher.in_parts")

    assert actions.scan(scanned, incremental=True).incremental

    assert waiting() == {(lead, new): "certain"}
    assert match_of(edited, contact).state == "closed"


def test_a_match_follows_a_merge_and_its_undo(ines, committed):
    lead, contact = ines
    survivor = make(Contact, first_name="Ines", last_name="Varga")

    with committed():
        merge = actions.merge([survivor, contact], survivor=survivor)
    assert waiting() == {(lead, survivor): "certain"}

    with committed():
        actions.undo(merge)
    assert (lead, contact) in waiting()


def test_a_dismissal_lasts_through_scans_and_merges_of_both_sides(ines):
    lead, contact = ines
    actions.dismiss_match(match_of(lead, contact))
    actions.scan(Lead)
    assert not waiting()
    assert not actions.find_duplicates(lead)

    for record in ines:
        survivor = make(type(record), **INES)
        actions.merge([survivor, record], survivor=survivor)
    actions.scan(Lead)
    assert not waiting()
    assert not actions.find_duplicates(Lead.objects.get())

    actions.reopen_match(match_of(lead, contact))
    assert waiting() == {(Lead.objects.get(), Contact.objects.get()): "certain"}


def test_the_first_decision_on_a_match_stands(ines):
    match, ana, ben = match_of(*ines), make_user("ana", "review"), make_user("ben", "review")
    with pytest.raises(PermissionDenied):
        actions.dismiss_match(match, user=make_user("guest"))

    actions.dismiss_match(match, user=ana)
    actions.dismiss_match(match, user=ana)

    with pytest.raises(MergeRefused):
        actions.dismiss_match(match, user=ben)
    assert fresh(match).decided_by == ana


@pytest.mark.parametrize("side", [0, 1])
def test_deleting_either_record_deletes_the_match(ines, side):
    actions.dismiss_match(match_of(*ines))
    actions.erase(type(ines[side]), ines[side].pk)
    assert match_of(*ines).state == "dismissed"

    ines[side].delete()

    assert not CrossMatch.objects.exists()


class LeadForm(DuplicateCheckFormMixin, forms.ModelForm):
    class Meta:
        model = Lead
        fields = list(INES)


class ContactForm(DuplicateCheckFormMixin, forms.ModelForm):
    class Meta:
        model = Contact
        fields = list(INES)


class LeadSerializer(DuplicateCheckSerializerMixin, serializers.ModelSerializer):
    class Meta:
        model = Lead
        fields = list(INES)


def test_saving_a_lead_warns_that_it_is_already_a_contact(rf):
    contact, account = make(Contact, **INES), make(Account, website="norvik.example")
    request = rf.post("/")
    request.user = user = make_user("ana", "review")

    serializer = LeadSerializer(data=INES, context={"request": request})
    assert not serializer.is_valid()
    assert serializer.errors["duplicates"][0]["model"] == "contacts.contact"
    assert "This person is already a contact" in str(LeadForm(INES, user=user).errors)
    assert LeadForm(INES, user=make_user("guest")).is_valid()
    assert [match.record for match in actions.find_links(Lead(**INES))] == [account]

    lead = LeadForm(INES | {"save_anyway": "on"}, user=user).save()
    assert waiting() == {(lead, contact): "certain", (lead, account): "certain"}
    assert LeadForm(INES, instance=lead, user=user).is_valid()


def test_saving_a_contact_does_not_warn_about_its_lead_but_queues_it():
    lead = make(Lead, **INES)

    contact = ContactForm(INES, user=make_user("ana", "review")).save()

    assert waiting() == {(lead, contact): "certain"}


def test_a_hosts_models_match_by_role_and_within_their_scope():
    north, south = make(Region), make(Region)
    details = {"given_name": "Ines", "surname": "Varga", "email_address": INES["email"]}
    patron, _elsewhere = (make(Patron, region=region, **details) for region in (north, south))
    business, _branch = (
        make(Business, region=region, name="Norvik", homepage="norvik.example")
        for region in (north, south)
    )
    enquirer = make(Enquirer, region=north, full_name="Varga, Ines", email=INES["email"])

    actions.scan(Enquirer)

    assert waiting() == {(enquirer, patron): "certain", (enquirer, business): "certain"}
    assert match_of(enquirer, patron).model_match.field_map() == {
        "email": "email_address",
        "phone": "telephone",
        "email_opt_out": "do_not_email",
    }
    user = make_user("ana", "review")
    assert [match.record for match in actions.find_duplicates(enquirer, user=user)] == [patron]

    Patron.objects.update(owner="private")
    assert not actions.find_duplicates(enquirer, user=user)
    assert list(all_current_matches(user)) == [match_of(enquirer, business)]
    with pytest.raises(PermissionDenied):
        actions.dismiss_match(match_of(enquirer, patron), user=user)


@pytest.mark.sqlite_in_ci
def test_a_scan_in_many_parts_finds_the_same_matches(monkeypatch):
    contacts = crowd(24)
    for contact in contacts[::2]:
        make(Lead, first_name=contact.first_name, last_name=contact.last_name, email=contact.email)
    make(Account, name="Norvik", website="norvik.example")
    for model in (Lead, Contact, Contact):
        make(model, **INES)
    actions.scan(Lead)
    whole = set(CrossMatch.objects.values_list("action", "key", "match_key", "confidence", "score"))
    CrossMatch.objects.all().delete()
    monkeypatch.setattr(planning, "RECORDS_PER_PART", 15)
    monkeypatch.setattr(directory, "_MOST_RECENT", 0)

    for match in model_matches(get_schema(Lead)):
        scan_across(match, MatchConfig(match.source), None, [])

    parts = set(CrossMatch.objects.values_list("action", "key", "match_key", "confidence", "score"))
    assert len(whole) >= 15
    assert parts == whole


def test_a_scan_closes_the_match_of_a_lead_that_sql_has_changed(ines):
    Lead.objects.update(**OTTO)

    assert actions.scan(Contact).matches_closed == 1
    assert waiting() == {}


def test_a_scan_keeps_a_match_that_was_stored_after_it_read_the_records(ines, monkeypatch):
    CrossMatch.objects.all().delete()

    def save_meanwhile(matcher):
        rescore.refresh(matcher, [str(ines[0].pk)])
        return []

    monkeypatch.setattr(ConvertMatcher, "scan", save_meanwhile)
    actions.scan(Lead)

    assert waiting() == {ines: "certain"}
