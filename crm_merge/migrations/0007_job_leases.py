"""Scans get the lease fields of every job, runs a link to their scan, and undos their notes."""

from datetime import timedelta
from typing import Any

from django.db import migrations, models
from django.db.models.functions import Greatest

from crm_merge.conf import setting


def convert_attempts(apps: Any, schema_editor: Any) -> None:
    """Keep the count of lost attempts, and the time that a running worker has left."""
    rows = apps.get_model("crm_merge", "Scan").objects.using(schema_editor.connection.alias)
    rows.filter(state="queued").update(lease="", expired_leases=models.F("attempts"))
    rows.filter(state="running").update(
        lease="migrated",
        lease_until=models.F("alive_at") + timedelta(seconds=setting("LEASE_SECONDS")),
        expired_leases=Greatest(models.F("attempts") - 1, 0),
    )


class Migration(migrations.Migration):
    dependencies = [("crm_merge", "0006_drop_rule_rows")]

    operations = [
        migrations.AddField(
            "run",
            "scan",
            models.ForeignKey(
                "crm_merge.scan",
                models.SET_NULL,
                blank=True,
                db_index=False,
                null=True,
                related_name="+",
            ),
        ),
        migrations.AddField("runundo", "notes", models.JSONField(blank=True, default=list)),
        migrations.AddField("scan", "lease", models.CharField(blank=True, max_length=32)),
        migrations.AddField("scan", "lease_until", models.DateTimeField(blank=True, null=True)),
        migrations.AddField("scan", "expired_leases", models.PositiveSmallIntegerField(default=0)),
        migrations.AddField("scan", "nudges", models.PositiveIntegerField(default=0)),
        migrations.RunPython(convert_attempts, migrations.RunPython.noop),
        migrations.RemoveField("scan", "attempts"),
        migrations.RemoveField("scan", "alive_at"),
    ]
