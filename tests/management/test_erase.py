import pytest
from django.core.management import CommandError

from crm_merge import actions
from crm_merge.contacts.models import Contact, Lead


def test_an_old_key_erases_the_persons_merges(dedupe):
    pair = [Contact.objects.create(first_name=name) for name in ("Ann", "Annie")]
    merge = actions.merge(pair)
    assert dedupe("erase", pair[1].pk) == "Erased the data of 1 merge.\n"
    merge.refresh_from_db()
    assert merge.snapshot == ""


def test_an_unknown_key_is_an_error(dedupe):
    with pytest.raises(CommandError, match="No contact has or had the key x"):
        dedupe("erase", "x")


def test_the_key_of_a_converted_lead_erases_its_conversion(dedupe):
    lead = Lead.objects.create(first_name="Ann")
    key, conversion = lead.pk, actions.convert(lead, Contact.objects.create(first_name="Ann"))

    assert dedupe("erase", key, "--model", "contacts.Lead") == "Erased the data of 1 merge.\n"

    conversion.refresh_from_db()
    assert conversion.snapshot == ""
