import pytest
from django.core.management import CommandError

from crm_merge import actions
from crm_merge.contacts.models import Contact


def test_an_old_key_erases_the_persons_merges(dedupe):
    pair = [Contact.objects.create(first_name=name) for name in ("Ann", "Annie")]
    merge = actions.merge(pair)
    assert dedupe("erase", pair[1].pk) == "Erased the data of 1 merge.\n"
    merge.refresh_from_db()
    assert merge.snapshot == ""


def test_an_unknown_key_is_an_error(dedupe):
    with pytest.raises(CommandError, match="No contact has or had the key x"):
        dedupe("erase", "x")
