"""The demo's invented contacts."""

import re

import pytest

from crm_merge import actions
from crm_merge.contacts.models import Contact
from crm_merge.models import DuplicateSet
from crm_merge.standalone.demo import sample, showcase
from merge_rules.survivorship.vocabulary import STRATEGIES


@pytest.fixture
def scanned(dedupe):
    sample.load()
    dedupe("scan")
    sample.hold_colliding_set()


def test_no_invented_address_or_number_can_reach_a_real_person(db):
    sample.load()

    for email, phone in Contact.objects.values_list("email", "phone"):
        assert re.search(r"[@.]example\.(com|org|net)$", email, re.IGNORECASE)
        assert re.search(r"55501\d\d$", re.sub(r"\D", "", phone))


def test_the_scanned_sets_put_every_strategy_to_work(scanned):
    plans = [actions.preview_set(found) for found in DuplicateSet.objects.all()]
    differing = {
        name
        for plan in plans
        for name in plan.values
        if len({str(record.get(name)) for record in plan.records.values()}) > 1
    }

    used = {rule["strategy"] for rule in showcase.RULES["rules"] if differing & {*rule["fields"]}}
    assert plans[0].rule_version.name == "Demo rules"
    assert used == set(STRATEGIES)


def test_one_set_is_held_and_all_the_others_can_merge(scanned):
    (held,) = DuplicateSet.objects.filter(state="held")

    run = actions.merge_all(Contact, confidence="possible")

    assert [entry.duplicate_set for entry in run.entries.all()] == [held]
    assert run.merged > 40
