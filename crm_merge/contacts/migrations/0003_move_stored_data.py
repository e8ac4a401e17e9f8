"""Bring what release 0.1.0 stored into the new tables and fields. The steps are in `_0003`."""

from typing import Any

from django.db import migrations

from crm_merge.contacts.migrations._0003.imports import move_imports
from crm_merge.contacts.migrations._0003.other_phone import make_way
from crm_merge.contacts.migrations._0003.tags import split_tags


def move(apps: Any, schema_editor: Any) -> None:
    make_way(apps, schema_editor)
    move_imports(apps, schema_editor)
    split_tags(lambda label: apps.get_model(label).objects.using(schema_editor.connection.alias))


class Migration(migrations.Migration):
    dependencies = [
        ("contacts", "0002_accounts_and_leads"),
        ("crm_merge", "0004_drop_replaced_fields"),
    ]

    operations = [migrations.RunPython(move, migrations.RunPython.noop)]
