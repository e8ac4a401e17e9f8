from typing import Any

from django.db import migrations

HAS_LZ4 = """
    SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)
"""


def compress_with_lz4(apps: Any, schema_editor: Any) -> None:
    """PostgreSQL's default method takes several times as long. Stored rows are not rewritten."""
    if schema_editor.connection.vendor != "postgresql":
        return
    table = schema_editor.quote_name(apps.get_model("crm_merge", "Merge")._meta.db_table)
    with schema_editor.connection.cursor() as cursor:
        cursor.execute(HAS_LZ4)
        if cursor.fetchone():
            cursor.execute(f"ALTER TABLE {table} ALTER COLUMN snapshot SET COMPRESSION lz4")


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
    dependencies = [("crm_merge", "0004_drop_replaced_fields")]

    operations = [
        migrations.RunPython(compress_with_lz4, migrations.RunPython.noop),
        migrations.RunPython(tune_storage, migrations.RunPython.noop),
    ]
