from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def tune_storage(apps: Any, schema_editor: Any) -> None:
    """Two choices that a model cannot express. Neither changes what a query returns."""
    if schema_editor.connection.vendor == "postgresql":
        # Pieces are mostly hashes, which take longer to compress than to write.
        schema_editor.execute("ALTER TABLE crm_merge_scanpiece ALTER data SET STORAGE EXTERNAL")
    elif schema_editor.connection.vendor == "sqlite":
        # The primary key is the whole row, which would otherwise be stored twice.
        schema_editor.execute("ALTER TABLE crm_merge_matchkey RENAME TO crm_merge_matchkey_old")
        schema_editor.execute(
            'CREATE TABLE "crm_merge_matchkey" ("value" bigint NOT NULL, "digest" bigint NOT NULL,'
            ' PRIMARY KEY ("value", "digest")) WITHOUT ROWID'
        )
        schema_editor.execute(
            "INSERT INTO crm_merge_matchkey"
            " SELECT value, digest FROM crm_merge_matchkey_old ORDER BY value, digest"
        )
        schema_editor.execute("DROP TABLE crm_merge_matchkey_old")


class Migration(migrations.Migration):
    dependencies = [
        ("crm_merge", "0006_compress_snapshots_with_lz4"),
    ]

    operations = [
        migrations.AddField(
            model_name="scan",
            name="plan",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="scan",
            name="restarts",
            field=models.PositiveSmallIntegerField(db_default=0, default=0),
        ),
        migrations.CreateModel(
            name="ScanPart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("expired_leases", models.PositiveSmallIntegerField(default=0)),
                ("nudges", models.PositiveIntegerField(default=0)),
                ("phase", models.CharField(max_length=20)),
                ("number", models.PositiveIntegerField()),
                ("result", models.PositiveBigIntegerField(default=0)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "scan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="crm_merge.scan",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scan", "phase", "number"), name="crm_merge_scan_part"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ScanPiece",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=20)),
                ("receiver", models.PositiveIntegerField()),
                ("sender", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
                (
                    "scan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pieces",
                        to="crm_merge.scan",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scan", "name", "receiver", "sender"), name="crm_merge_scan_piece"
                    )
                ],
            },
        ),
        migrations.RunPython(tune_storage, migrations.RunPython.noop),
    ]
