import pytest

from crm_merge import actions
from crm_merge.contacts.models import Contact, CustomField
from crm_merge.models import DuplicateSet
from tests.api.tools import ROOT, Api, everything, faults, pair, user_with
from tests.host.tools import fresh, make

ADA = {"first_name": "Ada", "last_name": "Okafor", "email": "ada@okafor.example"}
CONTACTS = {"model": "contacts.contact"}


@pytest.fixture(autouse=True)
def _custom_fields(db):
    for kind in CustomField.Type.values:
        CustomField.objects.create(name=f"a_{kind}", label=kind, type=kind)


def test_a_contact_is_added_changed_and_deleted(api):
    added = api.post("contacts/", 201, **ADA, birthdate="1990-02-03", latitude=6.5)
    path = f"contacts/{added['id']}/"

    changed = api.patch(path, **api.get(path) | {"title": "CTO"})

    assert changed == added | {"title": "CTO", "updated_at": changed["updated_at"]}
    api.call("delete", path, status=204)
    assert api.get(path, 404)["code"] == "not_found"


def test_custom_fields_are_stored_in_their_types(api):
    custom = {
        "a_text": "007",
        "a_integer": 0,
        "a_decimal": "1.50",
        "a_boolean": False,
        "a_date": "2024-01-31",
        "a_list": ["x", "y"],
    }

    added = api.post("contacts/", 201, custom=custom | {"a_datetime": "2024-01-31T10:00:00+01:00"})

    assert added["custom"] == custom | {"a_datetime": "2024-01-31T09:00:00+00:00"}
    assert Contact.objects.get().custom == added["custom"]


def test_custom_values_that_are_left_out_stay_and_null_removes_one(api):
    contact = make(Contact, custom={"a_text": "x", "a_integer": 1, "undescribed": {"k": 1}})

    api.patch(f"contacts/{contact.pk}/", custom={"a_text": None, "undescribed": {"k": 1}})

    assert fresh(contact).custom == {"a_integer": 1, "undescribed": {"k": 1}}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("a_text", 7),
        ("a_integer", "7"),
        ("a_integer", 1.5),
        ("a_integer", True),
        ("a_decimal", "NaN"),
        ("a_decimal", "1e999999999"),
        ("a_boolean", "yes"),
        ("a_date", "31/01/2024"),
        ("a_datetime", "0001-01-01T00:00:00+14:00"),
        ("a_list", "x"),
        ("a_list", [{}]),
        ("unknown", "x"),
    ],
)
def test_a_custom_value_of_another_type_is_refused_by_name(api, name, value):
    assert faults(api.post("contacts/", 400, custom={name: value})) == [
        (f"custom.{name}", "invalid")
    ]


def test_a_duplicate_is_refused_until_it_is_saved_anyway_and_then_reported(api):
    first = make(Contact, **ADA)

    refusal = api.post("contacts/", 409, **ADA)
    assert Contact.objects.count() == 1
    second = api.post("contacts/", 201, **ADA, save_anyway=True)

    assert refusal["code"] == "duplicate"
    assert [(m["id"], m["name"]) for m in refusal["duplicates"]] == [(str(first.pk), "Ada Okafor")]
    assert DuplicateSet.objects.get().member_pks() == [first.pk, second["id"]]


def test_a_blocked_duplicate_cannot_be_saved_anyway(api):
    make(Contact, **ADA)
    other, path = make(Contact), "match-rules/contacts.contact/"
    api.call("put", path, api.get(path) | {"on_save": "block"}, status=200)

    assert api.patch(f"contacts/{other.pk}/", 409, **ADA, save_anyway=True)["code"] == "duplicate"


def test_who_may_only_add_contacts_is_shown_no_duplicate(db):
    make(Contact, **ADA)

    Api(user_with("add_contact")).post("contacts/", 201, **ADA)

    assert DuplicateSet.objects.count() == 1


def test_an_old_id_leads_to_its_survivor_and_cannot_be_edited_or_listed(api):
    _, a, b = pair()
    merge, old = actions.merge([a, b], survivor=a), f"contacts/{b.pk}/"
    before = everything()

    moved = api.send("get", old)
    refusals = [api.patch(old, 409, title="CEO"), api.call("delete", old, status=409)]

    assert (moved.status_code, moved["Location"]) == (302, f"{ROOT}contacts/{a.pk}/")
    assert {(r["code"], r["survivor"]) for r in refusals} == {("merged_away", str(a.pk))}
    assert api.ids("contacts/") == [a.pk]
    assert everything() == before
    actions.undo(merge)
    assert api.get(old)["id"] == b.pk


def test_a_link_to_an_old_id_goes_to_its_survivor(api):
    _, a, b = pair()
    actions.merge([a, b], survivor=a)

    assert api.post("contacts/", 201, reports_to=b.pk)["reports_to"] == a.pk
    assert faults(api.patch(f"contacts/{a.pk}/", 400, reports_to=b.pk)) == [
        ("reports_to", "invalid")
    ]
    assert faults(api.post("contacts/", 400, reports_to=10**9)) == [("reports_to", "missing")]


def test_contacts_are_filtered(api):
    ada = make(Contact, **ADA, external_id="003A", source="crm")
    make(Contact, first_name="Cy", updated_at="2020-01-01T00:00:00Z")
    filters = {"q": "okaf", "email": "ADA@okafor.example", "external_id": "003A", "source": "crm"}

    for name, value in (filters | {"since": "2021-01-01T00:00:00Z"}).items():
        assert api.ids("contacts/", **{name: value}) == [ada.pk]


def test_the_check_finds_duplicates_of_new_stored_and_edited_records_and_writes_nothing(api):
    _, a, b = pair()
    other, before = make(Contact, first_name="Cy"), everything()

    def found(**asked):
        return sorted(int(m["id"]) for m in api.post("check/", **CONTACTS, **asked)["results"])

    assert found(values=ADA | {"a_integer": 3}) == [a.pk, b.pk]
    assert found(record=a.pk) == [b.pk]
    assert found(record=other.pk) == []
    assert found(record=other.pk, values=ADA) == [a.pk, b.pk]
    assert everything() == before


def test_the_model_lists_its_custom_fields_with_their_types(api):
    (model,) = Api(user_with("view_contact")).get("models/")["results"]

    custom = {f["name"]: f["type"] for f in model["fields"] if f["origin"] == "custom"}

    assert custom == {f"a_{kind}": kind for kind in CustomField.Type.values}
