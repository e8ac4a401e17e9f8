import pytest
from django import forms
from django.contrib.auth.models import AnonymousUser, Permission
from rest_framework import serializers

from crm_merge import actions
from crm_merge.actions.match_rules import save_match_rules
from crm_merge.contacts.models import Contact
from crm_merge.mixins import DuplicateCheckFormMixin, DuplicateCheckSerializerMixin
from crm_merge.models import MatchEntry, MatchKey
from tests.host.models import Account, Bar, Place, Tenant
from tests.host.tools import make_user
from tests.matching.tools import MIRA, TOM, add, crowd, live, live_members, pks
from tests.merge_rules.matching.people import RULES, person, strangers

pytestmark = pytest.mark.django_db


class ContactForm(DuplicateCheckFormMixin, forms.ModelForm):
    class Meta:
        model = Contact
        fields = ["first_name", "last_name", "email", "title"]


class AccountForm(DuplicateCheckFormMixin, forms.ModelForm):
    class Meta:
        model = Account
        fields = ["tenant", "name", "email"]


class ContactSerializer(DuplicateCheckSerializerMixin, serializers.ModelSerializer):
    class Meta:
        model = Contact
        fields = ContactForm.Meta.fields


@pytest.fixture
def scanned():
    """With a scan behind it, the check goes through the key table."""
    crowd()
    actions.scan(Contact)


@pytest.fixture
def mira(scanned):
    return Contact.objects.create(**MIRA)


@pytest.fixture
def context(rf, admin_user):
    request = rf.post("/")
    request.user = admin_user
    return {"request": request}


def on_save(mode, **more):
    save_match_rules(Contact, {**RULES.to_dict(), "on_save": mode, **more})


def found(record, **options):
    return [match.record for match in actions.find_duplicates(record, **options)]


def test_an_unsaved_record_finds_one_saved_since_the_scan(mira):
    (match,) = actions.find_duplicates(Contact(**MIRA))

    assert (match.record, match.confidence) == (mira, "certain")
    assert "Email: the same" in map(str, match.reasons)


def test_a_saved_record_does_not_find_itself(mira):
    assert found(mira) == []


def test_a_small_table_is_checked_before_its_first_scan():
    records = add(MIRA)

    assert found(Contact(**MIRA)) == records


def test_the_best_match_comes_first_and_weak_ones_can_be_left_out(mira):
    namesake = Contact.objects.create(**person("Mira Voss"))

    assert found(Contact(**MIRA)) == [mira, namesake]
    assert found(Contact(**MIRA), confidence="certain") == [mira]


def test_the_check_scores_as_the_scan_did():
    people = strangers(200, city="Dunmore")
    *_, copy = add(*people, {**people[0], "email": ""})
    actions.scan(Contact)

    (match,) = actions.find_duplicates(copy)

    assert (match.score, match.confidence) == (live().get().score, live().get().confidence)


def test_an_edit_files_the_record_under_its_new_values_only(mira):
    for name, value in (TOM | {"email": ""}).items():
        setattr(mira, name, value)
    mira.save()

    assert (found(Contact(**TOM)), found(Contact(**MIRA))) == ([mira], [])
    assert MatchEntry.objects.filter(key=mira.pk).count() == 1


def test_what_a_survivor_took_from_a_loser_finds_the_survivor(mira):
    loser = Contact.objects.create(email="m@b.example")
    actions.merge([mira, loser], survivor=mira)

    assert found(Contact(email="m@b.example")) == [mira]


def test_a_dismissed_match_is_not_shown_again(mira):
    copy = Contact.objects.create(**MIRA)
    actions.dismiss(actions.create_set([mira, copy]))

    assert found(copy) == []


def test_deleting_a_record_removes_its_keys():
    Contact.objects.create(**MIRA).delete()

    assert (MatchEntry.objects.count(), MatchKey.objects.count()) == (0, 0)


def test_the_queries_do_not_grow_with_a_shared_value(django_assert_max_num_queries):
    first, *_ = add(*strangers(1000, phone="202-555-0143"))
    actions.scan(Contact)
    copy = Contact(first_name=first.first_name, last_name=first.last_name, phone=first.phone)

    with django_assert_max_num_queries(7):
        assert found(copy) == [first]


def test_a_user_needs_a_permission_to_see_matches(mira):
    reader = make_user("reader")
    reader.user_permissions.add(Permission.objects.get(codename="view_contact"))

    assert found(Contact(**MIRA), user=reader) == [mira]
    assert found(Contact(**MIRA), user=make_user("nobody")) == []
    assert found(Contact(**MIRA), user=AnonymousUser()) == []


def test_a_child_model_is_indexed_and_checked_as_its_registered_parent():
    bar = Bar.objects.create(name="Harbour View", city="Dunmore")

    assert MatchEntry.objects.filter(key=bar.pk).exists()
    assert found(Bar(name="Harbour View", city="Dunmore")) == [Place.objects.get()]
    assert found(bar) == []


def test_another_scope_is_never_matched():
    north, south = (Tenant.objects.create(name=name) for name in ("north", "south"))
    values = {"name": "Mira Voss", "email": "mira@a.example"}
    account = Account.objects.create(tenant=north, **values)
    actions.scan(Account)

    assert found(Account(tenant=north, **values)) == [account]
    assert found(Account(tenant=south, **values)) == []


def test_a_hidden_match_neither_shows_nor_blocks_but_is_reported():
    values = {"name": "Mira Voss", "email": "mira@a.example"}
    north = Tenant.objects.create(name="north")
    hidden = Account.objects.create(tenant=north, owner="private", **values)
    save_match_rules(Account, {"exact": [{"fields": ["email"]}], "on_save": "block"})
    user = make_user("ana", tenants=["north"])

    saved = AccountForm({"tenant": north.pk, **values}, user=user).save()

    assert live_members() == [pks(hidden, saved)]


def test_alert_shows_the_match_as_text(scanned, admin_user):
    Contact.objects.create(**MIRA | {"last_name": "Voss <i>"})

    form = ContactForm(MIRA, user=admin_user)

    assert form.has_error("__all__", "duplicate")
    assert "Voss &lt;i&gt;" in str(form.non_field_errors())
    assert '<input type="checkbox" name="save_anyway">' in str(form.non_field_errors())


def test_saving_anyway_makes_a_set(mira, admin_user):
    saved = ContactForm(MIRA | {"save_anyway": "on"}, user=admin_user).save()

    assert (live_members(), live().get().origin) == ([pks(mira, saved)], "save")


def test_block_cannot_be_overridden(mira, admin_user):
    on_save("block")

    form = ContactForm(MIRA | {"save_anyway": "on"}, user=admin_user)

    assert not form.is_valid()
    assert "checkbox" not in str(form.non_field_errors())


def test_block_lets_a_weaker_match_through(mira, admin_user):
    on_save("block", on_save_confidence="certain")

    assert ContactForm(person("Mira Voss"), user=admin_user).is_valid()


def test_block_leaves_a_known_duplicate_editable(mira, admin_user):
    on_save("block")
    copy = Contact.objects.create(**MIRA)

    assert ContactForm(MIRA | {"title": "Buyer"}, instance=copy, user=admin_user).is_valid()


def test_an_edit_that_makes_a_duplicate_is_caught(mira, admin_user):
    tom = Contact.objects.create(**TOM)

    assert not ContactForm(MIRA, instance=tom, user=admin_user).is_valid()


def test_report_saves_and_grows_one_set(mira, admin_user):
    on_save("report")

    saved = [ContactForm(MIRA, user=admin_user).save() for _ in range(2)]

    assert live_members() == [pks(mira, *saved)]


def test_off_does_nothing(mira, admin_user):
    on_save("off")

    saved = ContactForm(MIRA, user=admin_user).save()

    assert live_members() == []
    assert not MatchEntry.objects.filter(key=saved.pk).exists()


def test_a_form_without_a_user_shows_nothing(mira):
    assert ContactForm(MIRA).is_valid()


def test_the_serializer_alerts_with_the_matches(mira, context):
    serializer = ContactSerializer(data=MIRA, context=context)

    assert not serializer.is_valid()
    assert serializer.errors["non_field_errors"][0].code == "duplicate"
    assert [match["id"] for match in serializer.errors["duplicates"]] == [str(mira.pk)]


@pytest.mark.parametrize("many", [False, True])
def test_the_serializer_saves_anyway_and_reports(mira, context, many):
    data = MIRA | {"save_anyway": True}
    serializer = ContactSerializer(data=[data] if many else data, many=many, context=context)

    serializer.is_valid(raise_exception=True)
    serializer.save()

    assert live().get().size == 2


def test_the_serializer_blocks_a_partial_update_and_leaves_the_instance_alone(mira, context):
    on_save("block")
    other = Contact.objects.create(**person("Tom Voss"))
    data = {"first_name": "Mira", "email": MIRA["email"], "save_anyway": True}

    assert not ContactSerializer(other, data, partial=True, context=context).is_valid()
    assert other.first_name == "Tom"
