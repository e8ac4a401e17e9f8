"""Fill the new tables and fields from what release 0.1.0 stored."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import migrations
from django.db.models import F, OuterRef, Q, Subquery
from django.db.models.functions import Greatest
from django.utils import timezone


def add_first_versions(apps: Any, schema_editor: Any) -> None:
    """Make each model's saved match rules its version 1."""
    database = schema_editor.connection.alias
    setups = apps.get_model("crm_merge", "MatchSetup").objects.using(database)
    versions = apps.get_model("crm_merge", "MatchRuleVersion").objects.using(database)
    for setup in setups.filter(version=0).defer("statistics"):
        if setup.changed_at is None and setup.document is None:
            continue  # A scan made the row, and nobody has saved rules.
        versions.create(
            content_type_id=setup.content_type_id,
            number=1,
            document=setup.document,
            on_save=setup.on_save,
            on_save_confidence=setup.on_save_confidence,
            created_at=setup.changed_at or timezone.now(),
            created_by_id=setup.changed_by_id,
        )
        setups.filter(pk=setup.pk).update(version=1)


def convert_attempts(apps: Any, schema_editor: Any) -> None:
    """Keep the count of lost attempts, and the time that a running worker has left."""
    seconds = getattr(settings, "CRM_MERGE", {}).get("LEASE_SECONDS", 120)
    rows = apps.get_model("crm_merge", "Scan").objects.using(schema_editor.connection.alias)
    rows.filter(state="queued").update(lease="", expired_leases=F("attempts"))
    rows.filter(state="running").update(
        lease="migrated",
        lease_until=F("alive_at") + timedelta(seconds=seconds),
        expired_leases=Greatest(F("attempts") - 1, 0),
    )


def fill_decisions(apps: Any, schema_editor: Any) -> None:
    """Record who decided each set, and when."""
    database = schema_editor.connection.alias
    sets = apps.get_model("crm_merge", "DuplicateSet").objects.using(database)
    merges = apps.get_model("crm_merge", "Merge").objects.using(database)
    sets.filter(state__in=["open", "queued", "merging", "held"], fingerprint="").exclude(
        decided_by=None
    ).update(decided_by=None)
    sets.filter(Q(decided_by__isnull=False) | Q(state="dismissed")).update(
        decided_at=F("changed_at")
    )
    merge = merges.filter(pk=OuterRef("merge_id"))
    sets.filter(merge__in=merges.filter(run=None, user__isnull=False)).update(
        decided_by=Subquery(merge.values("user")), decided_at=Subquery(merge.values("merged_at"))
    )


class Migration(migrations.Migration):
    dependencies = [("crm_merge", "0002_new_tables_and_fields")]

    operations = [
        migrations.RunPython(add_first_versions, migrations.RunPython.noop),
        migrations.RunPython(convert_attempts, migrations.RunPython.noop),
        migrations.RunPython(fill_decisions, migrations.RunPython.noop),
    ]
