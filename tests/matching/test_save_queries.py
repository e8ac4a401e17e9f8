"""The queries that `register()` adds to a host's `save()`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from crm_merge import actions, signals
from crm_merge.actions.match_rules import save_match_rules
from crm_merge.actions.rules import save_rules
from crm_merge.contacts.models import Account, Contact, CustomField, Lead
from crm_merge.matching import index, saved_records
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.models import MatchEntry, MatchKey, SetEdit
from crm_merge.registry import get_schema
from crm_merge.sets import search_text
from crm_merge.storage import match_keys
from merge_rules.matching import RecordTable
from tests.host import models as host
from tests.host.topics.linked import Buyer, Firm
from tests.matching.tools import MIRA, TOM

pytestmark = pytest.mark.django_db


def added(save):
    """How many queries a save makes besides its own INSERT or UPDATE."""
    with CaptureQueriesContext(connection) as queries:
        save()
    return len(queries) - 1


def stored_keys(record):
    entries = match_keys.entries(get_schema(type(record))).filter(key=record.pk)
    return set(MatchKey.objects.filter(digest__in=entries).values_list("value", flat=True))


def expected_keys(record):
    """The keys that a scan would give the record under today's rules."""
    config = MatchConfig(get_schema(type(record)))
    rows = MatchRecords(config).read([str(record.pk)])
    return set(index.key_values(config, RecordTable(config.rules, rows.values())).flat) - {0}


def assert_entries_list_all_keys():
    listed = {
        (value, entry.digest)
        for entry in MatchEntry.objects.all()
        for value in np.frombuffer(entry.packed, "<i8").tolist()
    }
    assert set(MatchKey.objects.values_list("value", "digest")) == listed


def derive_domain(source):
    derived = {"domain": {"from": source, "steps": ["domain"]}}
    save_rules(Contact, {"derived": derived}, name="Domains")


def cases():
    """Yield a model, values for a record, a matched field's new value, and another field's."""
    email = {"email": "tom@b.example"}
    yield Contact, MIRA, email, {"lead_source": "Fair"}
    yield Lead, MIRA, email, {"lead_source": "Fair"}
    yield Account, {"name": "Birch Ltd"}, {"name": "Alder Ltd"}, {"source": "Fair"}
    yield host.Member, {"name": "Mira Voss", "email": "mira@a.example"}, email, {"deleted": False}
    birch, alder = (Firm.objects.create(name=name) for name in ("Birch", "Alder"))
    names = {"first_name": "Mira", "last_name": "Voss"}
    yield Buyer, names | {"account": birch}, {"account": alder}, {"last_name": "Voss"}
    north, south = (host.Tenant.objects.create(name=name) for name in ("north", "south"))
    save_match_rules(host.Account, {"exact": [{"fields": ["seats"]}]})
    seats = {"tenant": north, "extra": {"seats": 17}}
    yield host.Account, seats, {"tenant": south}, {"paid": 3}
    yield host.Account, seats, {"extra": {"seats": 18}}, {"extra": {"seats": 17, "other": 1}}
    CustomField.objects.create(name="badge", label="Badge")
    derive_domain("email")
    save_match_rules(Contact, {"exact": [{"fields": ["domain"]}, {"fields": ["badge"]}]})
    yield Contact, MIRA, email, {"first_name": "Myra"}
    yield Contact, MIRA, {"custom": {"badge": "B-72"}}, {"title": "Buyer"}


def edit(record, values, named):
    for name, value in values.items():
        setattr(record, name, value)
    return added(lambda: record.save(update_fields=list(values) if named else None))


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("around", [nullcontext, transaction.atomic])
def test_a_save_adds_one_query_or_four_if_a_matched_field_changed(around):
    with around():
        for model, values, matched, other in cases():
            model.objects.create(**values)  # A process's first save reads the rules.
            for named in (False, True):
                model._base_manager.all().delete()
                record = model(**values)
                assert added(record.save) <= 4, model
                before = stored_keys(record)
                assert added(model.objects.get().save) == 1, model
                assert edit(record, other, named) == 1, model
                assert edit(record, matched, named) <= 4, model
                assert before != stored_keys(record) == expected_keys(record), model
    assert_entries_list_all_keys()


def test_a_scanned_record_that_is_saved_unchanged_keeps_its_entry():
    mira = Contact.objects.create(**MIRA)
    actions.scan(Contact)
    entry = MatchEntry.objects.get()

    assert added(mira.save) == 1
    assert MatchEntry.objects.get() == entry


def test_noting_an_edit_for_a_large_queue_costs_a_query_only_on_sqlite(monkeypatch):
    monkeypatch.setattr(search_text, "SMALL_QUEUE", 0)
    mira, copy, tom = (Contact.objects.create(**values) for values in (MIRA, MIRA, TOM))
    actions.create_set([mira, copy])
    search_text.prepare(get_schema(Contact))

    assert edit(tom, {"source": "Fair"}, named=False) == 1
    assert edit(mira, {"behavior_score": 3}, named=True) == 1
    assert not SetEdit.objects.exists()
    assert edit(mira, {"source": "Fair"}, named=False) == 1 + (connection.vendor == "sqlite")
    assert SetEdit.objects.count() == 1


def test_what_a_merge_or_its_receivers_write_is_indexed(
    monkeypatch, django_capture_on_commit_callbacks
):
    monkeypatch.setattr(search_text, "SMALL_QUEUE", 0)
    mira, copy, tom, twin = (Contact.objects.create(**values) for values in (MIRA, MIRA, TOM, TOM))
    waiting = actions.create_set([tom, twin])
    search_text.prepare(get_schema(Contact))
    lead = Lead.objects.create(**MIRA, mobile="+44 7700 900417")

    def rename_tom(**kwargs):
        tom.last_name += "son"
        tom.save()

    typed = {"email": {"value": "mira@typed.example"}}
    signals.post_merge.connect(rename_tom, sender=Contact)
    try:
        for change in (
            lambda: actions.merge([mira, copy], survivor=mira, overrides=typed),
            lambda: actions.convert(lead, mira),
        ):
            before = stored_keys(mira)
            with django_capture_on_commit_callbacks(execute=True):
                change()
            assert before != stored_keys(mira) == expected_keys(mira)
            assert stored_keys(tom) == expected_keys(tom)
    finally:
        signals.post_merge.disconnect(rename_tom, sender=Contact)
    assert set(SetEdit.objects.values_list("set_id", flat=True)) == {waiting.pk}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("step", ["index.index_records", "across_models.upkeep.rows_of"])
def test_a_merge_stands_although_the_upkeep_after_its_commit_fails(monkeypatch, caplog, step):
    def fail(*arguments):
        raise RuntimeError("The disk is full.")

    mira, copy = (Contact.objects.create(**MIRA) for _ in range(2))
    monkeypatch.setattr(f"crm_merge.matching.{step}", fail)
    actions.merge([mira, copy], survivor=mira, overrides={"city": {"value": "Leeds"}})
    assert Contact.objects.get().city == "Leeds"
    assert "The disk is full." in caplog.text


def test_a_save_follows_rules_that_were_stored_since_the_last_one(monkeypatch):
    mira = Contact.objects.create(**MIRA, other_email="m@b.example", external_id="A-7")
    derive_domain("email")
    changes = [
        lambda: save_match_rules(Contact, {"exact": [{"fields": ["external_id"]}]}),
        lambda: save_match_rules(Contact, {"exact": [{"fields": ["domain"]}]}),
        lambda: derive_domain("other_email"),
        lambda: save_match_rules(Contact, None),
        lambda: CustomField.objects.create(name="gender", label="Gender") and actions.scan(Contact),
    ]
    for number, change in enumerate(changes):
        with monkeypatch.context() as other_process:
            other_process.setattr(saved_records, "_kept", {})
            change()
        mira.last_name = f"Voss{'e' * number}"
        mira.save()

        config = MatchConfig(get_schema(Contact))
        reader = MatchRecords(config)
        digest = reader.digests(reader.read([str(mira.pk)]), scanned=False).item()
        assert (MatchEntry.objects.get().digest, stored_keys(mira)) == (digest, expected_keys(mira))
        assert added(mira.save) == 1


def test_a_save_that_lost_a_race_for_the_entry_is_indexed_too():
    mira = Contact.objects.create(**MIRA)
    schema, key = get_schema(Contact), str(mira.pk)
    seen = {entry.digest: bytes(entry.packed) for entry in MatchEntry.objects.all()}

    for digest in (1, 1, 2):
        match_keys.replace(schema, key, seen, digest, np.array([7, 0, digest + 10]))

    assert stored_keys(mira) == {7, 11, 12}
    mira.save()
    assert stored_keys(mira) == expected_keys(mira)
    assert_entries_list_all_keys()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_saves_of_one_record_at_once_all_succeed():
    pk, together = Contact.objects.create(**MIRA).pk, threading.Barrier(4, timeout=30)

    def keep_saving(number):
        try:
            mira = Contact.objects.get(pk=pk)
            for turn in range(10):
                mira.email = f"mira{(turn + number // 2) % 3}@a.example"
                together.wait()
                with transaction.atomic() if number % 2 else nullcontext():
                    mira.save()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(keep_saving, range(4)))

    assert_entries_list_all_keys()
