"""Match rules that follow a link, records linked as branches, and what `name` is taken for."""

import pytest

from crm_merge import actions, matching
from crm_merge.actions.match_rules import match_rules, save_match_rules
from crm_merge.contacts.models import Contact, CustomField
from crm_merge.errors import Refused
from crm_merge.matching import branch_offices, default_rules
from crm_merge.registry import get_schema
from tests.host.tools import make_user
from tests.host.topics.linked import Buyer, Firm
from tests.matching.tools import MIRA, add, live, live_members, pks
from tests.merge_rules.matching.people import person, strangers

pytestmark = pytest.mark.django_db

ACME = {"name": "Acme Tools Ltd", "phone": "+44 113 496 0111", "street": "4 Mill Lane"}
FIRMS = ["Acme Tools Ltd", "Birch Logistics GmbH", "Harbour Dental Group", "Globex Corporation"]
PEOPLE = ["Maria Garcia", "Tom Alder", "Anna Schmidt", "James O'Neill"]


def kinds(model):
    return {entry["field"]: entry["kind"] for entry in match_rules(model)["fields"]}


def buyer(firm, **more):
    return Buyer.objects.create(**person("Mira Voss"), account=firm, **more)


def found(record, **options):
    return [match.record for match in actions.find_duplicates(record, **options)]


@pytest.fixture
def same_account_only():
    document = match_rules(Buyer)
    for entry in document["fields"]:
        if entry["field"] == "account.name":
            entry["must"] = "agree"
    save_match_rules(Buyer, document)


def test_a_persons_account_is_proposed_as_their_company():
    assert kinds(Buyer)["account.name"] == "company"


def test_an_incremental_scan_follows_a_change_of_the_linked_record(same_account_only):
    Buyer.objects.bulk_create(Buyer(**record) for record in strangers(20))
    acme, birch = (Firm.objects.create(name=name) for name in FIRMS[:2])
    pair = buyer(acme), buyer(birch)
    actions.scan(Buyer)
    assert live_members() == []

    Firm.objects.filter(pk=birch.pk).update(name="ACME Tools Limited")

    assert actions.scan(Buyer, incremental=True).changed == 1
    assert live_members() == [pks(*pair)]


def test_the_check_on_save_follows_the_link(same_account_only):
    acme, copy, birch = (Firm.objects.create(name=name) for name in [FIRMS[0], *FIRMS[:2]])
    stored = buyer(acme)
    actions.scan(Buyer)

    assert found(Buyer(**person("Mira Voss"), account_id=copy.pk)) == [stored]
    for account_id in (birch.pk, None, 10**6):
        assert found(Buyer(**person("Mira Voss"), account_id=account_id)) == []


@pytest.mark.parametrize("name", ["account.password", "account.margin", "account.parent.name"])
def test_a_secret_excluded_or_distant_field_cannot_be_named(name):
    with pytest.raises(Refused, match="cannot match on"):
        save_match_rules(Buyer, {"exact": [{"fields": [name]}]})


def test_the_admin_offers_linked_fields(admin_client):
    page = admin_client.get("/admin/crm_merge/matchsetup/host.buyer/").text

    assert '<option value="account.phone">Account → Phone</option>' in page
    assert "account.password" not in page


@pytest.mark.parametrize(("owner", "told"), [("", True), ("private", False)])
def test_only_who_may_see_a_linked_record_is_told_how_it_compared(owner, told):
    firms = [Firm.objects.create(name=FIRMS[0], owner=who) for who in ("", owner)]
    one, two = (buyer(firm, email="mira@a.example") for firm in firms)
    actions.scan(Buyer)
    user, schema = make_user("ana", "review"), get_schema(Buyer)

    (link,) = matching.explain(schema, [one.pk, two.pk], user)
    matches = [actions.find_duplicates(record, user=user)[0] for record in (one, two)]
    sentences = [matching.describe(schema, [live().get()], user)[live().get().pk]]

    for each in (link, *matches):
        assert ("Account → Name: the same" in map(str, each.reasons)) == told
        assert each.score == live().get().score
    assert {"company" in text for text in (*sentences, matches[0].reason)} == {told}


def firms(*names):
    return Firm.objects.bulk_create(Firm(name=name) for name in names)


@pytest.mark.parametrize(("names", "kind"), [(FIRMS, "company"), (PEOPLE, "full_name")])
def test_the_values_of_a_plain_name_decide_what_it_is(names, kind):
    firms(*names)

    assert kinds(Firm)["name"] == kind


def test_the_proposal_changes_only_at_a_scan_and_is_then_final(monkeypatch):
    monkeypatch.setattr(default_rules, "SAMPLE_SIZE", 4)
    firms(*PEOPLE[:2])
    actions.scan(Firm)

    Firm.objects.all().delete()
    firms(*FIRMS)
    assert kinds(Firm)["name"] == "full_name"
    actions.scan(Firm)
    assert kinds(Firm)["name"] == "company"

    Firm.objects.all().delete()
    firms(*PEOPLE)
    actions.scan(Firm)
    assert kinds(Firm)["name"] == "company"


@pytest.mark.parametrize("saved", [False, True])
def test_a_custom_gender_keeps_a_pair_from_certain(saved):
    if saved:
        save_match_rules(Contact, match_rules(Contact))
    CustomField.objects.create(name="gender", type="text")
    CustomField.objects.create(name="tax_number", type="text")
    add(MIRA | {"custom": {"gender": "F"}}, MIRA | {"custom": {"gender": "M"}})

    actions.scan(Contact)

    assert live().get().confidence != "certain"
    assert "tax_number" not in kinds(Contact)


@pytest.mark.parametrize("most", [0, 100], ids=["read whole", "looked up"])
def test_a_branch_is_in_no_set_with_its_ancestors(most, monkeypatch):
    monkeypatch.setattr(branch_offices, "_MOST_LOOKED_UP", most)
    parent, copy = (Firm.objects.create(**ACME) for _ in range(2))
    division = Firm.objects.create(name="Northern Division Ltd", parent=parent)
    Firm.objects.create(**ACME, parent=division)

    actions.scan(Firm)

    assert (live_members(), live().get().confidence) == ([pks(parent, copy)], "certain")


def test_a_new_branch_link_ends_a_set_at_once():
    firms(*(f"{record['last_name']} Ltd" for record in strangers(20)))
    parent, branch = (Firm.objects.create(**ACME) for _ in range(2))
    actions.scan(Firm)
    Firm.objects.filter(pk=branch.pk).update(parent=parent)

    assert actions.merge_all(Firm, dry_run=True).merged == 0
    assert actions.scan(Firm, incremental=True).changed == 1
    assert live_members() == []


def test_the_check_on_save_passes_over_parents_and_branches():
    parent = Firm.objects.create(**ACME)
    assert found(Firm(**ACME)) == [parent]
    assert found(Firm(**ACME, parent=parent)) == []

    branch = Firm.objects.create(**ACME, parent=parent)
    Firm.objects.filter(pk=parent.pk).update(parent=branch)  # A loop is still no match.

    assert (found(parent), found(branch)) == ([], [])


def test_a_parent_can_be_named_by_its_external_id():
    CustomField.objects.create(name="parent_id", type="text")
    add(MIRA | {"external_id": "P1"}, MIRA | {"custom": {"parent_id": "P1"}})

    actions.scan(Contact)

    assert live_members() == []
