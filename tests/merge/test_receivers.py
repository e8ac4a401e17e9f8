"""Receivers in a batch of merges get what `save()` and `delete()` would give them."""

from contextlib import ExitStack, contextmanager
from datetime import date

import pytest
from django.db import connection
from django.db.models import Value
from django.db.models.functions import Concat
from django.db.models.signals import post_delete, post_save, pre_delete, pre_save
from django.test.utils import CaptureQueriesContext

from crm_merge import actions
from crm_merge.schema.tables import table_of
from crm_merge.storage import model_code, reads, single_rows
from tests.host import models as m
from tests.host.tools import column, dump, fresh, make, receiving

SIGNALS = (pre_save, post_save, pre_delete, post_delete)


def change(record, **values):
    type(record).objects.filter(pk=record.pk).update(**values)


def values_of(record):
    return record and {f.attname: getattr(record, f.attname) for f in record._meta.concrete_fields}


@contextmanager
def listening(receiver, *models):
    with ExitStack() as stack:
        for model in models:
            for signal in SIGNALS:
                stack.enter_context(receiving(signal, receiver, model))
        yield


def products(count):
    """Sets of a survivor without a name, and a loser with a name and stock."""
    sets = [
        [make(m.Product, sku=f"{count}-{n}a"), make(m.Product, sku=f"{count}-{n}b", name="Loom")]
        for n in range(count)
    ]
    for _survivor, loser in sets:
        make(m.Stock, product=loser)
    return sets


def devices():
    sets = [[make(m.Device, owner=owner) for owner in ("", "ann")] for _set in range(2)]
    for record in m.Device.objects.all():
        make(m.Reading, device=record)
    return sets


def accounts():
    tenant = make(m.Tenant)
    sets = [[make(m.Account, tenant=tenant, extra={key: [1]}) for key in "xy"] for _set in range(2)]
    make(m.Account, tenant=tenant, parent=sets[0][1])
    return sets


def slots():
    return [[make(m.Slot, room=r, hour=h, name=r * h) for h in (0, 1)] for r in "ab"]


def holidays():
    return [
        [make(m.Holiday, day=date(y, 1, d), name="x" * d) for d in (1, 2)] for y in (2001, 2002)
    ]


@pytest.mark.parametrize("make_sets", [lambda: products(2), devices, accounts, slots, holidays])
def test_they_see_the_same_as_from_djangos_own_methods(make_sets, monkeypatch):
    sets = make_sets()
    model = type(sets[0][0])
    assert model_code.saves_plainly(table_of(model))
    assert model_code.deletes_plainly(table_of(model))

    def merge():
        calls, deleted = [], []

        def note(signal, sender, instance, origin=None, **arguments):
            stored = sender.objects.filter(pk=instance.pk).first()
            state = instance._state.adding, instance._state.db, origin is instance
            calls.append((signal, values_of(instance), values_of(stored), state, arguments))
            deleted.extend([instance] if signal is post_delete else [])

        with listening(note, model, m.Stock, m.Reading):
            run = actions.merge_many(model, sets)
        after = dump()
        assert (run.merged, len(deleted)) == (2, 2)
        actions.undo(run)
        return calls, list(map(values_of, deleted)), after

    direct = merge()
    monkeypatch.setattr(model_code, "saves_plainly", lambda table: False)
    monkeypatch.setattr(model_code, "deletes_plainly", lambda table: False)
    assert direct == merge()


def test_each_row_costs_one_statement_and_each_survivor_one_more():
    def queries(count):
        sets = products(count)
        with (
            listening(lambda **_: None, m.Product, m.Stock),
            CaptureQueriesContext(connection) as captured,
        ):
            assert actions.merge_many(m.Product, sets).merged == count
        return sum('"host_' in query["sql"][:200] for query in captured)

    queries(1)
    assert queries(7) - queries(2) == 5 * 4


@pytest.mark.parametrize("name", ["Typed", Concat(Value("Typ"), Value("ed"))])
def test_a_pre_save_receiver_may_change_the_instance(name):
    sets, before = products(2), dump()
    with receiving(pre_save, lambda instance, **_: setattr(instance, "name", name), m.Product):
        run = actions.merge_many(m.Product, sets)
    assert column(m.Product, "name") == ["Typed"] * 2
    actions.undo(run)
    assert dump() == before


@pytest.mark.parametrize("past_django", [False, True])
def test_a_write_to_a_later_survivor_is_seen_kept_and_undone(past_django):
    sets, before, seen = products(2), dump(), []

    def number_the_next(instance, **_signal):
        seen.append(instance.id)
        with connection.cursor() as cursor:
            (cursor.cursor if past_django else cursor).execute(
                "UPDATE host_product SET id = 7 WHERE sku = '2-1a'"
            )

    with receiving(post_save, number_the_next, m.Product):
        run = actions.merge_many(m.Product, sets)
    assert seen == column(m.Product, "id") == [None, 7]
    actions.undo(run)
    assert dump() == before


def test_a_later_set_is_planned_again_if_a_receiver_writes_a_value_that_it_would_change():
    sets = products(2)

    def name_the_next(instance, **_signal):
        if instance == sets[0][0]:
            change(sets[1][0], name="Told")

    with receiving(post_save, name_the_next, m.Product):
        assert actions.merge_many(m.Product, sets).merged == 2
    assert column(m.Product, "name") == ["Loom", "Told"]


def test_a_loser_has_what_earlier_receivers_wrote_to_it():
    sets, seen = products(2), []

    def from_stock(instance, **_signal):
        seen.append(instance.product_id)
        change(sets[0][1], id=1)

    def from_loser(instance, **_signal):
        seen.append(instance.id)
        change(sets[1][1], id=2)

    with receiving(post_save, from_stock, m.Stock), receiving(pre_delete, from_loser, m.Product):
        actions.merge_many(m.Product, sets)
    assert seen == ["2-0a", "2-1a", 1, 2]


@pytest.mark.parametrize("signal", [pre_delete, post_delete])
def test_only_the_set_whose_receiver_deletes_another_row_is_held(signal):
    sets = products(3)
    other = make(m.Device)

    def delete_other(instance, **_signal):
        if instance == sets[1][1]:
            m.Device.objects.all().delete()

    with receiving(signal, delete_other, m.Product):
        run = actions.merge_many(m.Product, sets)
    assert (run.merged, run.held, fresh(other)) == (2, 1, other)
    assert column(m.Product, "sku") == ["3-0a", "3-1a", "3-1b", "3-2a"]


def test_a_child_that_a_receiver_gives_to_a_later_loser_is_not_lost():
    sets = [[make(m.Customer) for _record in range(2)] for _set in range(2)]

    def comment(instance, **_signal):
        if instance == sets[0][1]:
            make(m.Comment, about=sets[1][1])

    with receiving(post_delete, comment, m.Customer):
        assert actions.merge_many(m.Customer, sets).merged == 2
    assert m.Comment.objects.get().about == sets[1][0]


@pytest.mark.parametrize("model", [m.Customer, m.Restaurant, m.Donor])
def test_a_row_that_is_read_alone_is_the_same_as_in_bulk(model):
    table, record = table_of(model), make(model, name="Ann")
    if model is m.Customer:
        change(record, data=Value(None, model._meta.get_field("data")), starts=date(2001, 2, 3))
    (row,) = reads.rows_by_pk(table, [record.pk]).values()
    with single_rows.of(table) as rows:
        first, second = (rows.current(row, always_read=True) for _turn in range(2))
    assert second == first
    assert second is not row
