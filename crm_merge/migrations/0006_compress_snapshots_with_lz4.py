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


class Migration(migrations.Migration):
    dependencies = [("crm_merge", "0005_search_text")]

    operations = [migrations.RunPython(compress_with_lz4, migrations.RunPython.noop)]
