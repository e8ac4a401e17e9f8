"""Undo after the host has changed its models, or with a snapshot from another release.

The models cannot change within a test, so each snapshot is rewritten to the names of the past.
"""

import json
import sys
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import models
from django.db.migrations.recorder import MigrationRecorder
from django.urls import reverse
from django.utils import timezone

from crm_merge import UndoRefused, actions
from crm_merge.models import Merge
from crm_merge.queries import runs
from crm_merge.queries.plans import merge_details
from crm_merge.storage import codec, renames
from tests.host import models as m
from tests.host.patients import _database, a, b  # noqa: F401
from tests.host.tools import fresh, make
from tests.host.topics.journal import Checkup, Cover, Patient, Surgery
from tests.undo.tools import rewrite_snapshot


@pytest.fixture
def migrate(tmp_path, settings, monkeypatch):
    """Gives the host app a migration with these operations, and records it as just applied."""

    def migrate(*operations, applied=True):
        folder = tmp_path / "later_migrations"
        folder.mkdir()
        (folder / "__init__.py").touch()
        (folder / "0002_change.py").write_text(
            "from django.db.migrations import *\n"
            f"class Migration(Migration):\n    operations = [{', '.join(operations)}]\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        settings.MIGRATION_MODULES = {"host": folder.name}
        renames._steps.cache_clear()
        if applied:
            MigrationRecorder.Migration.objects.create(app="host", name="0002_change")

    yield migrate
    renames._steps.cache_clear()
    for name in ("later_migrations", "later_migrations.0002_change"):
        sys.modules.pop(name, None)


def dump():
    """Decrypted, because a value is encrypted differently each time that it is written."""
    models = (Patient, Checkup, Cover, m.Customer.labels.through)
    return [list(model.objects.order_by("pk").values()) for model in models]


def as_it_was(merge, **names):
    def change(text):
        for today, then in names.items():
            assert today in text
            text = text.replace(today, f"<{then.upper()}>")
        for then in names.values():
            text = text.replace(f"<{then.upper()}>", then)
        return text

    rewrite_snapshot(merge, change)


def refusal_of(merge):
    before = dump()
    with pytest.raises(UndoRefused) as caught:
        actions.undo(merge)
    assert dump() == before
    return caught.value


@pytest.mark.parametrize("applied", [True, False], ids=["recorded", "not-recorded"])
def test_renamed_fields_links_and_models_are_followed(a, b, migrate, applied):
    Patient.objects.filter(pk=b.pk).update(surgery=make(Surgery))
    make(Checkup, patient=b)
    for record in (a, b):
        make(Cover, patient=record, sms_opt_in=record is a)
    before = dump()
    merge = actions.merge([a, b], survivor=a, collisions={"cover": "keep_survivor"})
    as_it_was(
        merge,
        title="job",
        surgery="clinic",
        checkup="exam",
        patient_id="client_id",
        sms_opt_in="sms",
    )
    migrate(
        'RenameField("patient", "job", "role"), RenameField("patient", "role", "title")',
        'RenameField("patient", "clinic", "surgery"), RenameField("exam", "client", "patient")',
        'RenameModel("Exam", "Checkup"), RenameField("cover", "client", "patient")',
        'SeparateDatabaseAndState([], [RenameField("cover", "sms", "sms_opt_in")])',
        applied=applied,
    )
    assert "title" in merge_details(merge).reasons
    assert actions.undo(merge).notes == []
    assert dump() == before


def test_a_many_to_many_table_is_followed_through_both_kinds_of_rename(migrate):
    a, b = make(m.Customer, name="Ann"), make(m.Customer, name="Annie")
    b.labels.add(make(m.Label))
    before = dump()
    merge = actions.merge([a, b], survivor=a)
    as_it_was(merge, customer_labels="client_tags", customer_id="client_id")
    migrate('RenameField("client", "tags", "labels"), RenameModel("Client", "Customer")')
    assert actions.undo(merge).notes == []
    assert dump() == before


def test_two_fields_that_swapped_names_get_their_own_values(a, b, migrate):
    before = dump()
    merge = actions.merge([a, b], survivor=a)
    as_it_was(merge, **{'"title"': '"name"', '"name"': '"title"'})
    migrate(
        'RenameField("patient", "name", "spare"), RenameField("patient", "title", "name")',
        'RenameField("patient", "spare", "title")',
    )
    actions.undo(merge)
    assert dump() == before


def test_a_rename_from_before_the_merge_is_not_applied_again(a, b, migrate):
    migrate('RenameField("patient", "name", "title")')
    before = dump()
    merge = actions.merge([a, b], survivor=a)
    Merge.objects.update(merged_at=timezone.now() - timedelta(days=1))
    actions.undo(merge)
    assert dump() == before


def test_a_field_that_may_have_been_renamed_stops_the_undo(a, b):
    merge = actions.merge([a, b], survivor=a)
    as_it_was(merge, title="job")
    refusal = refusal_of(merge)
    assert refusal.code == "model_changed"
    assert "“job”" in str(refusal)


def test_a_field_that_a_migration_removed_is_reported(a, b, migrate, capsys):
    run = actions.merge_many(Patient, [[a.pk, b.pk]])
    as_it_was(run.merges.get(), title="fax")
    migrate('RemoveField("patient", "fax")')
    (note,) = runs.notes_for_run(run)
    assert "“fax”" in note
    call_command("dedupe", "--model=host.Patient", "undo", "--last")
    assert note in capsys.readouterr().out
    assert fresh(b).name == "Annie Lee"


def test_rows_of_a_model_that_has_gone_are_reported(a, b):
    make(Checkup, patient=b)
    merge = actions.merge([a, b], survivor=a)
    as_it_was(merge, checkup="exam")
    assert "host.exam" in actions.undo(merge).notes[0]


@pytest.mark.parametrize(
    ("start", "code"), [('{"format":3,"rows":[]}', "newer_format"), ('{"form', "unreadable")]
)
def test_a_snapshot_that_this_release_cannot_read_is_refused(a, b, admin_client, start, code):
    merge = actions.merge([a, b], survivor=a)
    rewrite_snapshot(merge, lambda text: start)
    assert refusal_of(merge).code == code
    for page in ("merge", "undo"):
        assert admin_client.get(reverse(f"crm_merge:{page}", args=[merge.pk])).status_code == 200
    history = admin_client.get(reverse("crm_merge:history"), {"model": "host.Patient"})
    assert history.status_code == 200
    assert actions.erase(Patient, b.pk) == 1


def test_a_field_that_reads_json_text_gets_text_back():
    class BlocksField(models.Field):
        def get_internal_type(self):
            return "JSONField"

        def get_prep_value(self, value):
            return list(value)

        def from_db_value(self, value, expression, connection):
            return tuple(json.loads(value))

    field, value = BlocksField(), ({"type": "heading"},)
    assert codec.decode(field, json.loads(codec.dumps(codec.encode(field, value)))) == value
