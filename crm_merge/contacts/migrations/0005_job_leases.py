"""Uploads get the lease fields of every job."""

from datetime import timedelta
from typing import Any

from django.db import migrations, models
from django.db.models.functions import Greatest

from crm_merge.conf import setting


def convert_attempts(apps: Any, schema_editor: Any) -> None:
    """Keep the count of lost attempts, and the time that a running worker has left."""
    rows = apps.get_model("contacts", "Upload").objects.using(schema_editor.connection.alias)
    rows.filter(state="queued").update(lease="", expired_leases=models.F("attempts"))
    rows.filter(state="running").update(
        lease="migrated",
        lease_until=models.F("touched_at") + timedelta(seconds=setting("LEASE_SECONDS")),
        expired_leases=Greatest(models.F("attempts") - 1, 0),
    )
    rows.exclude(state__in=["queued", "running"]).update(lease="")


class Migration(migrations.Migration):
    dependencies = [("contacts", "0004_read_stored_rows")]

    operations = [
        migrations.AddField("upload", "lease_until", models.DateTimeField(blank=True, null=True)),
        migrations.AddField(
            "upload", "expired_leases", models.PositiveSmallIntegerField(default=0)
        ),
        migrations.AddField("upload", "nudges", models.PositiveIntegerField(default=0)),
        migrations.RunPython(convert_attempts, migrations.RunPython.noop),
        migrations.RemoveField("upload", "attempts"),
    ]
