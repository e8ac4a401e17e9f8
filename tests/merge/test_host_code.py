"""Models whose own code validates, derives, encrypts and writes to other rows."""

import json

import pytest
from django.contrib.postgres.search import SearchVectorField
from django.db import connection, models
from django.db.models.signals import post_delete, post_save

from crm_merge import UndoRefused, actions
from crm_merge.storage import codec
from tests.host import models as m
from tests.host.tools import column, dump, fresh, held, make, merged, receiving, refused


@pytest.fixture
def ann():
    return make(m.Donor, name="Ann")


@pytest.fixture
def bo(ann):
    return make(m.Donor, name="Bo")


def change(record, **values):
    type(record).objects.filter(pk=record.pk).update(**values)


def test_json_that_save_and_delete_change_in_place_comes_back(ann, bo):
    with merged(ann, bo):
        assert column(m.Donor, "log") == [{"saves": 2}] * 2


def test_a_value_that_save_puts_back_is_not_taken_for_a_later_edit(ann, bo):
    with merged(ann, bo, overrides={"initial": {"from": bo}}):
        assert fresh(ann).initial == "A"


def test_a_flagged_loser_gives_up_a_value_under_a_conditional_constraint(ann, bo):
    change(bo, email="bo@example.com")
    with merged(ann, bo):
        assert fresh(ann).email == "bo@example.com"


@pytest.mark.parametrize("name", ["iban", "tax_number"])
def test_an_encrypted_value_moves_and_comes_back(ann, bo, name):
    change(bo, **{name: "secret"})
    plan = actions.preview([ann, bo], survivor=ann)
    merge = actions.merge([ann, bo], survivor=ann, fingerprint=plan.fingerprint)
    assert getattr(fresh(ann), name) == "secret"
    actions.undo(merge)
    assert column(m.Donor, name) == ["", "secret"]


def test_what_a_childs_save_writes_to_its_parent_is_kept_and_undone(ann, bo):
    for donor in (ann, bo, bo):
        m.Gift(donor=donor).save()
    times = column(m.Gift, "updated_at")
    with merged(ann, bo):
        assert (fresh(ann).gift_count, column(m.Gift, "donor")) == (3, [ann.pk] * 3)
        assert column(m.Gift, "updated_at") == times


def test_a_save_that_rejects_the_row_holds_the_set(ann, bo):
    change(ann, email="not an address")
    refusal = refused(ann, bo)
    assert [(p.code, p.field) for p in refusal.problems] == [("invalid", "email")]
    assert actions.merge_many(m.Donor, [[ann.pk, bo.pk]]).held == 1


def test_a_save_that_rejects_the_row_refuses_the_undo(ann, bo):
    merge = actions.merge([ann, bo], survivor=ann)
    change(ann, email="not an address")
    with pytest.raises(UndoRefused, match="email"):
        actions.undo(merge)


def test_an_edited_survivor_is_saved_once_the_losers_are_back():
    mentor = make(m.Person)
    pupil = make(m.Person, mentor=mentor)
    merge = actions.merge([pupil, mentor], survivor=pupil)
    change(pupil, name="Edited")
    seen = []
    with receiving(post_save, lambda instance, **_: seen.append(instance.mentor), m.Person):
        actions.undo(merge)
    assert mentor in seen


def test_the_last_guard_knows_a_table_with_an_odd_name(ann, bo):
    m.Gift(donor=bo).save()
    with receiving(post_save, lambda **_: m.Gift.objects.all().delete(), m.Donor):
        assert refused(ann, bo).code == "guard"


def test_keep_latest_follows_every_part_of_get_latest_by(ann, bo):
    third = make(m.Donor)
    for donor, year, rank in ((bo, 2024, 1), (ann, 2024, 2), (third, 2023, 0)):
        make(m.Pledge, donor=donor, year=year, rank=rank)
    with merged(ann, bo, third, collisions={"pledge": "keep_latest"}):
        assert column(m.Pledge, "rank") == [1]


def test_a_generated_column_of_any_type_can_be_journalled():
    field = models.GeneratedField(
        expression=models.F("name"), output_field=SearchVectorField(), db_persist=True
    )
    stored = json.loads(codec.dumps(codec.encode(field, "'ann':1")))
    assert codec.decode(field, stored) == "'ann':1"


@pytest.mark.parametrize("sku", ["007", "9" * 20])
def test_an_integer_generic_key_names_no_text_key_that_it_cannot_hold(sku):
    first, second, other = (make(m.Product, sku=key) for key in ("1", sku, "7"))
    make(m.Comment, about=other)
    with merged(first, second):
        assert column(m.Comment, "object_id") == [7]


def test_undo_keeps_a_later_value_in_a_link_that_the_merge_cleared():
    loser, other = make(m.Place), make(m.Place)
    restaurant = make(m.Restaurant, twin=loser)
    merge = actions.merge([restaurant.place_ptr, loser], survivor=restaurant.pk)
    change(restaurant, twin=other)
    actions.undo(merge)
    assert fresh(restaurant).twin == other


def test_the_folded_children_of_a_row_that_stays_away_stay_away_too(a, b):
    club = make(m.Club)
    for customer in (a, b):
        make(m.Attendance, membership=make(m.Membership, club=club, customer=customer))
    merge = actions.merge([a, b], survivor=a)
    club.delete()
    actions.undo(merge)
    connection.check_constraints()
    assert (column(m.Customer, "pk"), column(m.Attendance, "pk")) == ([a.pk, b.pk], [])


def test_undo_leaves_no_later_child_without_a_parent(a, b):
    change(b, email="b@example.com")
    merge = actions.merge([a, b], survivor=a)
    make(m.Receipt, customer=fresh(a))
    before = dump()
    with pytest.raises(UndoRefused, match="Receipts added since"):
        actions.undo(merge)
    assert dump() == before


def test_a_row_that_would_be_folded_twice_holds_the_set(a, b):
    club = make(m.Club)
    for customer in (a, b):
        membership = make(m.Membership, club=club, customer=customer)
        make(m.Visit, customer=customer, membership=membership)
    assert held(a, b, collisions={"visit": "keep_survivor"}) == [("blocked", "visit")]


def test_a_record_may_link_to_a_folded_row_that_has_delete_hooks(a, b):
    kept = make(m.Alias, customer=a)
    change(b, main_alias=make(m.Alias, customer=b))
    with receiving(post_delete, lambda **_: None, m.Alias), merged(a, b):
        assert fresh(a).main_alias == kept


def test_a_replaced_row_with_delete_hooks_leaves_its_children_to_its_successor(a, b):
    for customer in (a, b):
        make(m.Visa, passport=make(m.Passport, customer=customer, number=customer.name))
    deleted = []
    with (
        receiving(post_delete, lambda instance, **_: deleted.append(instance.number), m.Passport),
        merged(a, b, collisions={"passport": {"keep": [b.pk]}}),
    ):
        assert (column(m.Visa, "passport"), deleted) == ([a.pk] * 2, ["Ann"])


def test_what_one_survivors_save_writes_to_another_in_the_batch_is_kept():
    ann, ann2, bo, bo2 = (make(m.Customer, name=name) for name in ("Ann", "Ann", "Bo", "Bo"))

    def tell_bo(instance, **_signal):
        if instance.pk == ann.pk:
            change(bo, name="Bo, told")

    with receiving(post_save, tell_bo, m.Customer):
        run = actions.merge_many(m.Customer, [[ann.pk, ann2.pk], [bo.pk, bo2.pk]])

    assert run.merged == 2
    assert fresh(bo).name == "Bo, told"
